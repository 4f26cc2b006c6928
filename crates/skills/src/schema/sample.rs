//! An input to show as an example: the required fields, with the schema's own values where it has any.

use serde_json::{Value, json};

use super::pattern;
use super::view::{SchemaView, type_of};

/// How many values an example may have. A schema can require itself.
const BUDGET: usize = 64;

pub(crate) fn sample(schema: &Value) -> Value {
    Some(value(&SchemaView::narrow(schema), "", 0, &mut { BUDGET }))
        .filter(Value::is_object)
        .unwrap_or(json!({}))
}

/// A value for the place `name`. `nth` tells apart the items of an array that must all differ.
fn value(view: &SchemaView<'_>, name: &str, nth: usize, budget: &mut usize) -> Value {
    let examples = view.keyword("examples").and_then(Value::as_array).into_iter().flatten();
    let given = examples.chain(view.keyword("default")).filter(|given| fits(view, given));
    // A listed value may also be the example, so the items of such an array take only listed ones.
    let given = given.take(if nth == 0 { 1 } else { 0 });
    let choice = view.choices().filter(|choice| !choice.is_null()).nth(nth.saturating_sub(1));
    if let Some(given) = given.chain(choice).next() {
        return given.clone();
    }
    *budget = budget.saturating_sub(1);
    let kind = view.types().into_iter().find(|kind| *kind != "null");
    match kind.or(view.keyword("properties").map(|_| "object")) {
        Some("object" | "array") if *budget == 0 => Value::Null,
        Some("object") => {
            let mut names = view.required();
            let lacking = count(view, "minProperties").unwrap_or(0).saturating_sub(names.len());
            if lacking > 0 {
                let optional = view.field_names().into_iter().chain(["name"]);
                names.extend(Vec::from_iter(
                    optional.filter(|it| !names.contains(it)).take(lacking),
                ));
            }
            let field = |name: &str| (name.to_owned(), value(&view.field(name), name, nth, budget));
            names.into_iter().map(field).collect()
        }
        Some("array") => {
            let length = count(view, "minItems").unwrap_or(1).max(1);
            let differ = length > 1 && view.keyword("uniqueItems").is_some_and(|it| it == true);
            let item = |index| {
                let nth = if differ { index + 1 } else { nth };
                value(&view.position(index).unwrap_or_else(|| view.items()), name, nth, budget)
            };
            (0..length.min(count(view, "maxItems").unwrap_or(length))).map(item).collect()
        }
        Some("integer") => number(view, true, nth),
        Some("number") => number(view, false, nth),
        Some("boolean") => (nth < 2).into(),
        _ => string(view, name, nth).into(),
    }
}

/// Whether a value that the schema itself offers is valid there, which in many documents it is not.
fn fits(view: &SchemaView<'_>, given: &Value) -> bool {
    let (types, kind) = (view.types(), type_of(given));
    let has_size = |size: usize, least, most| {
        let bound = |keyword| view.keyword(keyword).and_then(Value::as_u64);
        (bound(least).unwrap_or(0)..=bound(most).unwrap_or(u64::MAX)).contains(&(size as u64))
    };
    let is_whole = given.as_f64().is_some_and(|number| number.fract() == 0.0);
    let has_type = types.is_empty()
        || types.contains(&kind)
        || (given.is_number() && types.contains(&"number"))
        || (is_whole && types.contains(&"integer"));
    has_type
        && (view.choices().next().is_none() || view.choices().any(|choice| choice == given))
        && match given {
            Value::Null => false,
            Value::Bool(_) => true,
            Value::Number(number) => number.as_f64().is_some_and(|it| is_in_bounds(view, it)),
            Value::String(text) => {
                let pattern = view.keyword("pattern").and_then(Value::as_str);
                has_size(text.chars().count(), "minLength", "maxLength")
                    && pattern.is_none_or(|pattern| pattern::matches(pattern, text))
            }
            Value::Array(items) => {
                let place = |index| view.position(index).unwrap_or_else(|| view.items());
                has_size(items.len(), "minItems", "maxItems")
                    && items.iter().enumerate().all(|(index, item)| fits(&place(index), item))
            }
            Value::Object(fields) => {
                has_size(fields.len(), "minProperties", "maxProperties")
                    && view.required().iter().all(|name| fields.contains_key(*name))
                    && fields.iter().all(|(name, it)| it.is_null() || fits(&view.field(name), it))
            }
        }
}

fn count(view: &SchemaView<'_>, keyword: &'static str) -> Option<usize> {
    view.keyword(keyword).and_then(Value::as_u64).map(|count| count.min(256) as usize)
}

fn is_in_bounds(view: &SchemaView<'_>, n: f64) -> bool {
    let bound = |keyword| view.keyword(keyword).and_then(Value::as_f64);
    bound("minimum").is_none_or(|min| n >= min)
        && bound("exclusiveMinimum").is_none_or(|above| n > above)
        && bound("maximum").is_none_or(|max| n <= max)
        && bound("exclusiveMaximum").is_none_or(|below| n < below)
}

/// One, or else the nearest simple number that the bounds allow.
fn number(view: &SchemaView<'_>, whole: bool, nth: usize) -> Value {
    let bound = |keyword| view.keyword(keyword).and_then(Value::as_f64);
    let (min, above, max, below) =
        (bound("minimum"), bound("exclusiveMinimum"), bound("maximum"), bound("exclusiveMaximum"));
    let step = bound("multipleOf").filter(|step| *step > 1.0).unwrap_or(1.0);
    let (low, high) = (min.or(above).unwrap_or(0.0), max.or(below).unwrap_or(0.0));
    let (up, down) = ((low / step).ceil() * step, (high / step).floor() * step);
    let further = nth.saturating_sub(1) as f64 * step;
    let n =
        [step + further, up + further, up + step + further, down - further, down - step - further]
            .into_iter()
            .find(|n| is_in_bounds(view, *n))
            .unwrap_or(low.midpoint(high));
    if whole || n.fract() == 0.0 { (n as i64).into() } else { n.into() }
}

/// Text of the right format, or else the field's name, unless the pattern needs something else.
fn string(view: &SchemaView<'_>, name: &str, nth: usize) -> String {
    let text = match of_format(view.format()) {
        Some(text) => text.to_owned(),
        None if name.is_empty() => "text".to_owned(),
        None if nth > 1 => format!("{name}{nth}"),
        None => name.to_owned(),
    };
    let width = count(view, "minLength").unwrap_or_default();
    let plain = format!("{text:x<width$.most$}", most = count(view, "maxLength").unwrap_or(256));
    let Some(pattern) = view.keyword("pattern").and_then(Value::as_str) else { return plain };
    let is_valid = |text: &String| fits(view, &text.as_str().into());
    match is_valid(&plain) {
        true => plain,
        false => {
            pattern::candidates(pattern, width.max(1)).into_iter().find(is_valid).unwrap_or(plain)
        }
    }
}

fn of_format(format: Option<&str>) -> Option<&'static str> {
    Some(match format? {
        "date" => "2030-01-31",
        "date-time" => "2030-01-31T09:30:00Z",
        "time" => "09:30:00Z",
        "duration" => "P1D",
        "email" => "name@example.com",
        "hostname" => "example.com",
        "uri" | "url" => "https://example.com/",
        "uuid" => "00000000-0000-4000-8000-000000000000",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "base64" => "aGVsbG8=",
        _ => return None,
    })
}
