//! Validates JSON against the specification's schemas, without the leniency of Duta's own reader.
//!
//! Unknown fields are allowed, as §5.7 asks, and a null is the same as no field.

/// Declares objects. A field is `name [Presence]: shape`, and may be absent unless it says otherwise.
macro_rules! objects {
    ($($vis:vis $name:ident { $($field:ident $([$presence:ident])?: $of:expr),* $(,)? })*) => {$(
        $vis static $name: JsonShape = Object(&[$(ShapeField {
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

use crate::result::{CheckResult, none_of, quote};

/// Bounds memory, since a document may have as many violations as it has bytes.
const MAX_VIOLATIONS: usize = 200;

static UTC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?Z$")
        .expect("the pattern is valid")
});

pub(crate) enum JsonShape {
    Anything,
    Bool,
    /// ProtoJSON may write an integer as a string.
    Integer,
    Text,
    Timestamp,
    Enum(&'static [&'static str]),
    List(&'static JsonShape),
    Map(&'static JsonShape),
    Object(&'static [ShapeField]),
    /// An object whose shape is chosen by the text in one of its fields.
    Tagged(&'static str, &'static [(&'static str, &'static JsonShape)]),
}

pub(crate) struct ShapeField {
    name: &'static str,
    presence: FieldPresence,
    of: &'static JsonShape,
}

#[derive(Clone, Copy, PartialEq)]
enum FieldPresence {
    Optional,
    /// The field is required, and may be empty.
    Present,
    /// The field is required, and must not be empty.
    Filled,
    /// Exactly one of an object's fields of this kind must be there.
    OneOf,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ViolationKind {
    Shape,
    Empty,
    Name,
    Timestamp,
}

/// What is wrong with one document.
#[derive(Default)]
pub(crate) struct Violations {
    found: Vec<(ViolationKind, String)>,
    pub(crate) has_timestamps: bool,
}

/// The shape of an operation's result, or of each event of its stream.
pub(crate) fn of_result(
    operation: Operation,
    binding: Binding,
    version: Version,
) -> Option<&'static JsonShape> {
    use Operation::*;
    let [sent, event, task] = match (version, binding) {
        (Version::V0_3, Binding::JsonRpc) => [&v03::SENT, &v03::EVENT, &v03::TASK],
        (Version::V0_3, _) => [&v03_proto::SENT, &v03_proto::EVENT, &v03_proto::TASK],
        _ => [&v1::SENT, v1::event(version), &v1::TASK],
    };
    match operation {
        SendMessage => Some(sent),
        SendStreamingMessage | SubscribeToTask => Some(event),
        GetTask | CancelTask => Some(task),
        ListTasks => Some(&v1::PAGE),
        _ => None,
    }
}

impl Violations {
    pub(crate) fn of(value: &Value, shape: &JsonShape) -> Self {
        let mut violations = Self::default();
        violations.validate(value, shape, "");
        violations
    }

    pub(crate) fn result(&self, kinds: &[ViolationKind]) -> CheckResult {
        let wanted = self.found.iter().filter(|(kind, _)| kinds.contains(kind));
        none_of(wanted.map(|(_, text)| text.clone()))
    }

    fn validate(&mut self, value: &Value, shape: &JsonShape, path: &str) {
        match (shape, value) {
            (JsonShape::Anything, _)
            | (JsonShape::Bool, Value::Bool(_))
            | (JsonShape::Text, Value::String(_)) => {}
            (JsonShape::Integer, Value::Number(number)) if number.is_i64() => {}
            (JsonShape::Integer, Value::String(text)) if text.parse::<i64>().is_ok() => {}
            (JsonShape::Timestamp, _) => {
                self.has_timestamps = true;
                if !value.as_str().is_some_and(|text| UTC.is_match(text)) {
                    self.add(ViolationKind::Timestamp, path, &format!("is {}", shown(value)));
                }
            }
            (JsonShape::Enum(names), _) => {
                if !value.as_str().is_some_and(|name| names.contains(&name)) {
                    let why = format!("is {}, and no name such as {}", shown(value), names[0]);
                    self.add(ViolationKind::Name, path, &why);
                }
            }
            (JsonShape::List(of), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.validate(item, of, &format!("{path}[{index}]"));
                }
            }
            (JsonShape::Map(of), Value::Object(members)) => {
                for (name, member) in members {
                    self.validate(member, of, &format!("{path}[{}]", quote(name)));
                }
            }
            (JsonShape::Object(fields), Value::Object(members)) => {
                self.object(members, fields, path)
            }
            (JsonShape::Tagged(tag, cases), Value::Object(_)) => {
                match cases.iter().find(|(name, _)| value[tag] == *name) {
                    Some((_, of)) => self.validate(value, of, path),
                    None => {
                        let names = Vec::from_iter(cases.iter().map(|(name, _)| *name));
                        let why = format!("must be {}", names.join(" or "));
                        self.add(ViolationKind::Shape, &under(path, tag), &why);
                    }
                }
            }
            _ => self.add(ViolationKind::Shape, path, &format!("must be {}", shape.name())),
        }
    }

    fn object(&mut self, members: &Members<String, Value>, fields: &[ShapeField], path: &str) {
        let mut chosen = 0;
        for ShapeField { name, presence, of } in fields {
            let (place, snake) = (under(path, name), snake_case(name));
            // In a part, null is a value that `data` can have.
            let is_given = |it: &&Value| !it.is_null() || matches!(of, JsonShape::Anything);
            let misspelt = members.get(&snake).filter(|_| !members.contains_key(*name));
            if misspelt.is_some() {
                self.add(ViolationKind::Name, &under(path, &snake), &format!("must be {name}"));
            }
            let Some(value) = members.get(*name).or(misspelt).filter(is_given) else {
                if matches!(presence, FieldPresence::Present | FieldPresence::Filled) {
                    self.add(ViolationKind::Shape, &place, "is missing");
                }
                continue;
            };
            chosen += usize::from(*presence == FieldPresence::OneOf);
            let is_empty = value == "" || value.as_array().is_some_and(Vec::is_empty);
            if *presence == FieldPresence::Filled && is_empty {
                self.add(ViolationKind::Empty, &place, "is empty");
            }
            self.validate(value, of, &place);
        }
        let choice = fields.iter().filter(|field| field.presence == FieldPresence::OneOf);
        let choice = Vec::from_iter(choice.map(|field| field.name));
        if !choice.is_empty() && chosen != 1 {
            let why = format!("must have exactly one of {}", choice.join(", "));
            self.add(ViolationKind::Shape, path, &why);
        }
    }

    fn add(&mut self, kind: ViolationKind, path: &str, what: &str) {
        if self.found.len() < MAX_VIOLATIONS || self.found.iter().all(|(known, _)| *known != kind) {
            self.found
                .push((kind, format!("{} {what}", if path.is_empty() { "it" } else { path })));
        }
    }
}

impl JsonShape {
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
