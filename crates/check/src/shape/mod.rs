//! Holding JSON to the specification's schemas, with none of the leniency of Duta's own reader.
//!
//! Unknown fields are allowed, as §5.7 asks, and a null is the same as no field.

/// Declares objects. A field is `name [Presence]: shape`, and may be absent unless it says otherwise.
macro_rules! objects {
    ($($vis:vis $name:ident { $($field:ident $([$presence:ident])?: $of:expr),* $(,)? })*) => {$(
        $vis static $name: Shape = Object(&[$(Field {
            name: stringify!($field),
            presence: [$($presence,)? Optional][0],
            of: &$of,
        }),*]);
    )*};
}

pub(crate) mod v03;
pub(crate) mod v03_proto;
pub(crate) mod v1;

use std::sync::LazyLock;

use duta_types::{Binding, Operation, Version};
use regex::Regex;
use serde_json::{Map as Members, Value};

use crate::verdict::{Verdict, none_of, quote};

/// A document may have as many faults as it has bytes.
const MAX_FLAWS: usize = 200;

static UTC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?Z$")
        .expect("the pattern is valid")
});

pub(crate) enum Shape {
    Anything,
    Bool,
    /// ProtoJSON may write one as a string.
    Integer,
    Text,
    Timestamp,
    Enum(&'static [&'static str]),
    List(&'static Shape),
    Map(&'static Shape),
    Object(&'static [Field]),
    /// An object whose shape is chosen by the text in one of its fields.
    Tagged(&'static str, &'static [(&'static str, &'static Shape)]),
}

pub(crate) struct Field {
    name: &'static str,
    presence: Presence,
    of: &'static Shape,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Optional,
    /// It must be there, and may be empty.
    Present,
    /// It must be there, with something in it.
    Filled,
    /// Exactly one of an object's fields of this kind must be there.
    OneOf,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flaw {
    Shape,
    Empty,
    Name,
    Timestamp,
}

/// What is wrong with one document.
#[derive(Default)]
pub(crate) struct Flaws {
    found: Vec<(Flaw, String)>,
    pub(crate) has_timestamps: bool,
}

/// The shape of an operation's result, or of each event of its stream.
pub(crate) fn of_result(
    operation: Operation,
    binding: Binding,
    version: Version,
) -> Option<&'static Shape> {
    use Operation::*;
    let [sent, event, task] = match (version, binding) {
        (Version::V0_3, Binding::JsonRpc) => [&v03::SENT, &v03::EVENT, &v03::TASK],
        (Version::V0_3, _) => [&v03_proto::SENT, &v03_proto::EVENT, &v03_proto::TASK],
        _ => [&v1::SENT, &v1::EVENT, &v1::TASK],
    };
    match operation {
        SendMessage => Some(sent),
        SendStreamingMessage | SubscribeToTask => Some(event),
        GetTask | CancelTask => Some(task),
        ListTasks => Some(&v1::PAGE),
        _ => None,
    }
}

impl Flaws {
    pub(crate) fn of(value: &Value, shape: &Shape) -> Self {
        let mut flaws = Self::default();
        flaws.look(value, shape, "");
        flaws
    }

    pub(crate) fn verdict(&self, kinds: &[Flaw]) -> Verdict {
        let wanted = self.found.iter().filter(|(kind, _)| kinds.contains(kind));
        none_of(wanted.map(|(_, text)| text.clone()))
    }

    fn look(&mut self, value: &Value, shape: &Shape, path: &str) {
        match (shape, value) {
            (Shape::Anything, _)
            | (Shape::Bool, Value::Bool(_))
            | (Shape::Text, Value::String(_)) => {}
            (Shape::Integer, Value::Number(number)) if number.is_i64() => {}
            (Shape::Integer, Value::String(text)) if text.parse::<i64>().is_ok() => {}
            (Shape::Timestamp, _) => {
                self.has_timestamps = true;
                if !value.as_str().is_some_and(|text| UTC.is_match(text)) {
                    self.add(Flaw::Timestamp, path, &format!("is {}", shown(value)));
                }
            }
            (Shape::Enum(names), _) => {
                if !value.as_str().is_some_and(|name| names.contains(&name)) {
                    let why = format!("is {}, and no name such as {}", shown(value), names[0]);
                    self.add(Flaw::Name, path, &why);
                }
            }
            (Shape::List(of), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.look(item, of, &format!("{path}[{index}]"));
                }
            }
            (Shape::Map(of), Value::Object(members)) => {
                for (name, member) in members {
                    self.look(member, of, &format!("{path}[{}]", quote(name)));
                }
            }
            (Shape::Object(fields), Value::Object(members)) => self.object(members, fields, path),
            (Shape::Tagged(tag, cases), Value::Object(_)) => {
                match cases.iter().find(|(name, _)| value[tag] == *name) {
                    Some((_, of)) => self.look(value, of, path),
                    None => {
                        let names = Vec::from_iter(cases.iter().map(|(name, _)| *name));
                        let why = format!("must be {}", names.join(" or "));
                        self.add(Flaw::Shape, &under(path, tag), &why);
                    }
                }
            }
            _ => self.add(Flaw::Shape, path, &format!("must be {}", shape.name())),
        }
    }

    fn object(&mut self, members: &Members<String, Value>, fields: &[Field], path: &str) {
        let mut chosen = 0;
        for Field { name, presence, of } in fields {
            let (place, snake) = (under(path, name), snake_case(name));
            // In a part, null is a value that `data` can have.
            let is_given = |it: &&Value| !it.is_null() || matches!(of, Shape::Anything);
            let misspelt = members.get(&snake).filter(|_| !members.contains_key(*name));
            if misspelt.is_some() {
                self.add(Flaw::Name, &under(path, &snake), &format!("must be {name}"));
            }
            let Some(value) = members.get(*name).or(misspelt).filter(is_given) else {
                if matches!(presence, Presence::Present | Presence::Filled) {
                    self.add(Flaw::Shape, &place, "is missing");
                }
                continue;
            };
            chosen += usize::from(*presence == Presence::OneOf);
            let is_empty = value == "" || value.as_array().is_some_and(Vec::is_empty);
            if *presence == Presence::Filled && is_empty {
                self.add(Flaw::Empty, &place, "is empty");
            }
            self.look(value, of, &place);
        }
        let choice = fields.iter().filter(|field| field.presence == Presence::OneOf);
        let choice = Vec::from_iter(choice.map(|field| field.name));
        if !choice.is_empty() && chosen != 1 {
            self.add(Flaw::Shape, path, &format!("must have exactly one of {}", choice.join(", ")));
        }
    }

    fn add(&mut self, flaw: Flaw, path: &str, what: &str) {
        if self.found.len() < MAX_FLAWS || self.found.iter().all(|(kind, _)| *kind != flaw) {
            self.found
                .push((flaw, format!("{} {what}", if path.is_empty() { "it" } else { path })));
        }
    }
}

impl Shape {
    fn name(&self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Integer => "a whole number",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Object(_) | Self::Tagged(..) => "an object",
            _ => "a string",
        }
    }
}

fn under(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

fn snake_case(name: &str) -> String {
    let letters = name.chars().flat_map(|letter| {
        letter.is_ascii_uppercase().then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
    });
    letters.collect()
}

fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Array(_) | Value::Object(_) => "no string".to_owned(),
        scalar => scalar.to_string(),
    }
}
