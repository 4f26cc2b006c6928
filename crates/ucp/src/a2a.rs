//! UCP's A2A binding: a message with an `action`, and the header that names its platform.

use std::collections::BTreeMap;

use duta_types::{Error, Json, JsonExt, Message, Part, SKILL_ID};
use serde::Serialize;
use serde_json::json;
use sfv::{Dictionary, ListEntry, Parser};
use url::Url;

use crate::Operation;

/// The header that has the URL of a platform's profile.
pub const AGENT_HEADER: &str = "ucp-agent";
/// The key of a checkout in a data part.
pub const CHECKOUT_KEY: &str = "a2a.ucp.checkout";

type Members = BTreeMap<String, Json>;

#[derive(Serialize)]
struct Call {
    skill: &'static str,
    input: Input,
}

#[derive(Serialize)]
struct Input {
    meta: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Json>,
    #[serde(skip_serializing_if = "Members::is_empty")]
    checkout: Members,
}

/// The value of [`AGENT_HEADER`] for the platform whose profile is at `profile`.
pub fn agent_header(profile: &Url) -> String {
    format!("profile=\"{}\"", profile.as_str().replace('\\', "%5C").replace('"', "%22"))
}

/// If a data part of `message` has an `action` that is an operation on a checkout, this puts a call of
/// that skill in place of all its data parts. `header` is the request's [`AGENT_HEADER`].
pub fn read_action(message: &mut Message, header: Option<&str>) -> Result<(), Error> {
    let objects = message.parts.iter().filter_map(Part::as_data);
    let objects = Vec::from_iter(objects.map(|data| (data, data.to::<Members>().ok())));
    // A part that has `skill` is an ordinary call, whatever else it has.
    let named = objects.iter().filter_map(|(_, members)| members.as_ref());
    let mut actions =
        named.filter(|it| !it.contains_key("skill")).filter_map(|it| it.get("action"));
    let Some(action) = actions.next().filter(|_| !message.metadata.contains_key(SKILL_ID)) else {
        return Ok(());
    };
    let action = action.to::<String>().unwrap_or_default();
    let operation = match Operation::ALL.into_iter().find(|it| it.name() == action) {
        Some(operation) => operation,
        None if header.is_none() => return Ok(()),
        None => {
            let known = Operation::ALL.map(Operation::name).join(", ");
            return Err(Error::field("action", format!("must be one of {known}")));
        }
    };
    let mut fields = Members::new();
    for (data, members) in objects {
        let members = members.filter(|_| !data.repeats_a_key());
        add_fields(
            &mut fields,
            members.ok_or_else(|| unclear("each must be an object, with no key twice"))?,
        )?;
    }
    fields.remove("action");
    let meta = json!({ "ucp-agent": { "profile": profile_in(header)? }, "idempotency-key": message.message_id });
    let input = Input { meta: meta.into(), id: fields.remove("id"), checkout: fields };
    let call = Json::of(&Call { skill: operation.name(), input });
    message.parts.retain(|part| part.as_data().is_none());
    message.parts.push(Part::data(call.map_err(|error| unclear(&error.to_string()))?));
    Ok(())
}

/// Adds the fields of a checkout that `members` has, under the binding's keys or their own.
fn add_fields(fields: &mut Members, members: Members) -> Result<(), Error> {
    for (key, value) in members {
        let (name, value) = match key.strip_prefix(CHECKOUT_KEY).unwrap_or(&key) {
            "" | "checkout" => {
                let inner = value.to().map_err(|_| unclear("a checkout must be an object"))?;
                add_each(fields, inner)?;
                continue;
            }
            ".payment" => ("payment", as_payment(value)?),
            ".signals" => ("signals", value),
            _ => (key.as_str(), value),
        };
        add_each(fields, [(name.to_owned(), value)].into())?;
    }
    Ok(())
}

fn add_each(fields: &mut Members, members: Members) -> Result<(), Error> {
    for (name, value) in members {
        if fields.get(&name).is_some_and(|earlier| *earlier != value) {
            return Err(unclear(&format!("they give two values for `{name:.100}`")));
        }
        fields.insert(name, value);
    }
    Ok(())
}

/// The binding's own example has one instrument in place of a payment.
fn as_payment(value: Json) -> Result<Json, Error> {
    match value.to::<Members>().is_ok_and(|members| members.contains_key("handler_id")) {
        true => Json::of(&BTreeMap::from([("instruments", [value])]))
            .map_err(|error| unclear(&error.to_string())),
        false => Ok(value),
    }
}

fn profile_in(header: Option<&str>) -> Result<String, Error> {
    let read = || match Parser::new(header?).parse::<Dictionary>().ok()?.get("profile")? {
        ListEntry::Item(item) => Some(item.bare_item.as_string()?.as_str().to_owned()),
        ListEntry::InnerList(_) => None,
    };
    let why = r#"must name your profile, like profile="https://platform.example/.well-known/ucp" (invalid_profile_url)"#;
    read().ok_or_else(|| Error::field("UCP-Agent", why))
}

fn unclear(why: &str) -> Error {
    Error::field("message.parts", format!("the data parts of an action cannot be read: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(parts: &[&str], header: &str) -> Result<String, Error> {
        let mut message =
            Message::user(parts.iter().map(|it| Part::data(Json::parse(it).unwrap())));
        message.message_id = "m".to_owned();
        read_action(&mut message, Some(header))?;
        Ok(String::from_iter(message.parts.iter().map(|it| it.as_data().unwrap().as_str())))
    }

    #[test]
    fn the_parts_of_an_action_become_one_call_whose_numbers_are_as_they_were_written() {
        let payment = r#"{"a2a.ucp.checkout.payment":{"handler_id":"h"},"a2a.ucp.checkout.signals":{"n":1.50}}"#;
        let call = read(
            &[r#"{"action":"complete_checkout","id":"c"}"#, payment],
            r#"v=1, profile="https://p/";x"#,
        );
        let (call, rest) = call.as_ref().unwrap().split_once(r#","id":"c","#).unwrap();
        assert_eq!(
            rest,
            r#""checkout":{"payment":{"instruments":[{"handler_id":"h"}]},"signals":{"n":1.50}}}}"#
        );
        for piece in [
            r#"{"skill":"complete_checkout""#,
            r#""profile":"https://p/""#,
            r#""idempotency-key":"m""#,
        ] {
            assert!(call.contains(piece), "{call}");
        }
        let ordinary = r#"{"skill":"other","action":"dance"}"#;
        assert_eq!(read(&[ordinary], "").unwrap(), ordinary);
        let unknown = read(&[r#"{"action":"dance"}"#], "").unwrap_err();
        assert!(unknown.message().contains("one of create_checkout"), "{unknown}");
    }

    #[test]
    fn an_action_that_is_unclear_or_names_no_platform_is_refused() {
        let (get, header) = (r#"{"action":"get_checkout","id":"a"}"#, r#"profile="https://p/""#);
        for (second, header, cause) in [
            (r#"{"action":"cancel_checkout"}"#, header, "two values for `action`"),
            (r#"{"checkout":{"id":"b"}}"#, header, "two values for `id`"),
            (r#"{"x":1,"x":2}"#, header, "no key twice"),
            ("{}", "https://p/", "invalid_profile_url"),
        ] {
            assert!(
                read(&[get, second], header).unwrap_err().message().contains(cause),
                "{second}"
            );
        }
    }
}
