//! Random A2A documents, and the ways to spell one. Nothing here uses the codecs under test.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

const STATES: [&str; 9] = [
    "TASK_STATE_UNSPECIFIED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_COMPLETED",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELED",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_REJECTED",
    "TASK_STATE_AUTH_REQUIRED",
];

#[derive(Clone, Debug)]
pub(crate) enum Node {
    /// A proto message, with its unset fields too.
    Message(Vec<(&'static str, Option<Node>)>),
    List(Vec<Node>),
    Enum(&'static str, usize),
    Bytes(Vec<u8>),
    Int(i32),
    /// JSON that has one spelling only.
    Literal(String),
}

/// The liberties that ProtoJSON allows a writer. The default takes none, and is the canonical form.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spelling {
    proto_names: bool,
    enum_numbers: bool,
    url_safe: bool,
    quoted_ints: bool,
    nulls: bool,
    unknown_fields: bool,
    reversed: bool,
    spaced: bool,
}

impl Node {
    pub(crate) fn canonical(&self) -> String {
        self.spell(Spelling::default())
    }

    pub(crate) fn spell(&self, how: Spelling) -> String {
        let comma = if how.spaced { " ,\r\n\t" } else { "," };
        match self {
            Self::Message(fields) => {
                let mut members: Vec<_> =
                    fields.iter().filter_map(|(name, value)| member(name, value, how)).collect();
                members.extend(how.unknown_fields.then(|| r#""x":{"text":[1e999]}"#.to_owned()));
                if how.reversed {
                    members.reverse();
                }
                format!("{{{}}}", members.join(comma))
            }
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(|item| item.spell(how)).collect();
                format!("[{}]", items.join(comma))
            }
            Self::Enum(_, number) if how.enum_numbers => number.to_string(),
            Self::Enum(name, _) => quoted(name),
            Self::Bytes(bytes) if how.url_safe => quoted(&URL_SAFE_NO_PAD.encode(bytes)),
            Self::Bytes(bytes) => quoted(&STANDARD.encode(bytes)),
            Self::Int(number) if how.quoted_ints => quoted(&number.to_string()),
            Self::Int(number) => number.to_string(),
            Self::Literal(json) => json.clone(),
        }
    }
}

fn member(name: &str, value: &Option<Node>, how: Spelling) -> Option<String> {
    let value = value.as_ref().map(|it| it.spell(how)).or(how.nulls.then(|| "null".to_owned()))?;
    let letter = |it: char| match it.is_uppercase() && how.proto_names {
        true => format!("_{}", it.to_lowercase()),
        false => it.to_string(),
    };
    Some(format!("\"{}\":{value}", name.chars().map(letter).collect::<String>()))
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

pub(crate) fn spelling() -> impl Strategy<Value = Spelling> {
    any::<[bool; 8]>().prop_map(|on| Spelling {
        proto_names: on[0],
        enum_numbers: on[1],
        url_safe: on[2],
        quoted_ints: on[3],
        nulls: on[4],
        unknown_fields: on[5],
        reversed: on[6],
        spaced: on[7],
    })
}

/// Text that is rich in what a scanner could mistake for structure.
fn text() -> impl Strategy<Value = String> {
    r#"([ -~]|[\[\]{}",:\\ ]|[\x00\n\t\u{7f}é\u{2028}😀]){1,8}"#
}

pub(crate) fn number() -> impl Strategy<Value = String> {
    prop_oneof![
        any::<i64>().prop_map(|number| number.to_string()),
        r"-?[1-9][0-9]{0,40}",
        r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?([eE][+-]?[0-9]{1,2})?",
    ]
}

/// Any JSON value, in compact form.
pub(crate) fn json() -> BoxedStrategy<String> {
    let leaf = prop_oneof!["null|true|false", number(), text().prop_map(|it| quoted(&it))];
    let nested = |inner: BoxedStrategy<String>| {
        let list = vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(",")));
        prop_oneof![list, object(inner, 0)]
    };
    leaf.prop_recursive(3, 8, 3, nested).boxed()
}

fn object(values: BoxedStrategy<String>, least: usize) -> impl Strategy<Value = String> {
    btree_map(text(), values, least..3).prop_map(|members| {
        let members = members.iter().map(|(key, value)| format!("{}:{value}", quoted(key)));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    })
}

type Nodes = BoxedStrategy<Node>;
type Field = (&'static str, BoxedStrategy<Option<Node>>);

fn set(name: &'static str, value: Nodes) -> Field {
    (name, value.prop_map(Some).boxed())
}

fn maybe(name: &'static str, value: Nodes) -> Field {
    (name, proptest::option::of(value).boxed())
}

fn of(fields: impl IntoIterator<Item = Field>) -> Nodes {
    let named = |(name, value): Field| value.prop_map(move |value| (name, value));
    fields.into_iter().map(named).collect::<Vec<_>>().prop_map(Node::Message).boxed()
}

fn literal(json: impl Strategy<Value = String> + 'static) -> Nodes {
    json.prop_map(Node::Literal).boxed()
}

fn string() -> Nodes {
    literal(text().prop_map(|it| quoted(&it)))
}

fn list(item: Nodes) -> Nodes {
    vec(item, 1..3).prop_map(Node::List).boxed()
}

fn metadata() -> Field {
    maybe("metadata", literal(object(json(), 1)))
}

/// With `old`, only what 0.3 can say as well.
fn part(old: bool) -> Nodes {
    let part = |content: Field, named: bool| {
        let names = [maybe("filename", string()), maybe("mediaType", string())];
        of([content, metadata()].into_iter().chain(names.into_iter().filter(|_| named)))
    };
    prop_oneof![
        part(set("text", literal(".{0,5}".prop_map(|it| quoted(&it)))), !old),
        part(set("raw", vec(any::<u8>(), 0..9).prop_map(Node::Bytes).boxed()), true),
        part(set("url", string()), true),
        part(set("data", literal(json())), !old),
    ]
    .boxed()
}

fn message(old: bool) -> Nodes {
    let role = prop_oneof![Just(Node::Enum("ROLE_USER", 1)), Just(Node::Enum("ROLE_AGENT", 2))];
    of([
        set("messageId", string()),
        maybe("contextId", string()),
        maybe("taskId", string()),
        set("role", role.boxed()),
        set("parts", list(part(old))),
        metadata(),
        maybe("extensions", list(string())),
        maybe("referenceTaskIds", list(string())),
    ])
}

fn artifact(old: bool) -> Nodes {
    of([
        set("artifactId", string()),
        maybe("name", string()),
        maybe("description", string()),
        set("parts", list(part(old))),
        metadata(),
        maybe("extensions", list(string())),
    ])
}

fn status(old: bool) -> Nodes {
    let state = (0..STATES.len()).prop_map(|number| Node::Enum(STATES[number], number));
    let time = r#""[12][0-9]{3}-0[1-9]-2[0-8]T2[0-3]:59:5[0-9]\.([0-9]{3}){0,2}[0-9]{2}[1-9]Z""#;
    of([
        set("state", state.boxed()),
        maybe("message", message(old)),
        maybe("timestamp", literal(time)),
    ])
}

/// A `StreamResponse`.
pub(crate) fn event(old: bool) -> Nodes {
    let ids = || [set("taskId", string()), set("contextId", string())].into_iter();
    let task = of([
        set("id", string()),
        maybe("contextId", string()),
        set("status", status(old)),
        maybe("artifacts", list(artifact(old))),
        maybe("history", list(message(old))),
        metadata(),
    ]);
    let flags = [maybe("append", literal("true")), maybe("lastChunk", literal("true"))];
    let chunk = ids().chain([set("artifact", artifact(old))]).chain(flags).chain([metadata()]);
    prop_oneof![
        of([set("task", task)]),
        of([set("message", message(old))]),
        of([set("statusUpdate", of(ids().chain([set("status", status(old)), metadata()])))]),
        of([set("artifactUpdate", of(chunk))]),
    ]
    .boxed()
}

/// A `SendMessageRequest`.
pub(crate) fn send(old: bool) -> Nodes {
    let authentication = of([set("scheme", string()), maybe("credentials", string())]);
    let webhook = of([
        maybe("id", string()),
        set("url", string()),
        maybe("token", string()),
        maybe("authentication", authentication),
    ]);
    let configuration = of([
        maybe("acceptedOutputModes", list(string())),
        maybe("taskPushNotificationConfig", webhook),
        set("historyLength", prop_oneof![Just(0), any::<i32>()].prop_map(Node::Int).boxed()),
        maybe("returnImmediately", literal("true")),
    ]);
    let rest = [set("message", message(old)), maybe("configuration", configuration), metadata()];
    of((!old).then(|| maybe("tenant", string())).into_iter().chain(rest))
}
