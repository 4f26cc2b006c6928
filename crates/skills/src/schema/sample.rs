//! An input to show as an example: the required fields, with the schema's own values where it has any.

use serde_json::{Value, json};

use super::view::SchemaView;

/// How many values an example may have. A schema can require itself.
const BUDGET: usize = 64;

pub(crate) fn sample(schema: &Value) -> Value {
    Some(value(&SchemaView::narrow(schema), "", &mut { BUDGET }))
        .filter(Value::is_object)
        .unwrap_or(json!({}))
}

fn value(view: &SchemaView<'_>, name: &str, budget: &mut usize) -> Value {
    let example = view.keyword("examples").and_then(|examples| examples.get(0));
    let mut given = example.into_iter().chain(view.keyword("default")).chain(view.choices());
    if let Some(given) = given.find(|given| !given.is_null()) {
        return given.clone();
    }
    *budget = budget.saturating_sub(1);
    let count = |keyword| {
        view.keyword(keyword).and_then(Value::as_u64).map(|count| count.min(256) as usize)
    };
    let kind = view.types().into_iter().find(|kind| *kind != "null");
    match kind.or(view.keyword("properties").map(|_| "object")) {
        Some("object" | "array") if *budget == 0 => Value::Null,
        Some("object") => {
            let field = |name: &str| (name.to_owned(), value(&view.field(name), name, budget));
            view.required().into_iter().map(field).collect()
        }
        Some("array") => {
            let item =
                |index| value(&view.position(index).unwrap_or_else(|| view.items()), name, budget);
            (0..count("minItems").unwrap_or(1).max(1)).map(item).collect()
        }
        Some("integer") => number(view, true),
        Some("number") => number(view, false),
        Some("boolean") => true.into(),
        _ => {
            let text = string(view.keyword("format").and_then(Value::as_str), name);
            let width = count("minLength").unwrap_or_default();
            format!("{text:x<width$.most$}", most = count("maxLength").unwrap_or(256)).into()
        }
    }
}

/// One, or else the nearest simple number that the bounds allow.
fn number(view: &SchemaView<'_>, whole: bool) -> Value {
    let bound = |keyword| view.keyword(keyword).and_then(Value::as_f64);
    let (min, above, max, below) =
        (bound("minimum"), bound("exclusiveMinimum"), bound("maximum"), bound("exclusiveMaximum"));
    let step = bound("multipleOf").filter(|step| *step > 1.0).unwrap_or(1.0);
    let (low, high) = (min.or(above).unwrap_or(0.0), max.or(below).unwrap_or(0.0));
    let (up, down) = ((low / step).ceil() * step, (high / step).floor() * step);
    let fits = |n: &f64| {
        min.is_none_or(|min| *n >= min)
            && above.is_none_or(|above| *n > above)
            && max.is_none_or(|max| *n <= max)
            && below.is_none_or(|below| *n < below)
    };
    let n = [step, up, up + step, down, down - step]
        .into_iter()
        .find(fits)
        .unwrap_or(low.midpoint(high));
    if whole || n.fract() == 0.0 { (n as i64).into() } else { n.into() }
}

fn string<'a>(format: Option<&str>, name: &'a str) -> &'a str {
    match format {
        Some("date") => "2030-01-31",
        Some("date-time") => "2030-01-31T09:30:00Z",
        Some("time") => "09:30:00Z",
        Some("duration") => "P1D",
        Some("email") => "name@example.com",
        Some("hostname") => "example.com",
        Some("uri" | "url") => "https://example.com/",
        Some("uuid") => "00000000-0000-4000-8000-000000000000",
        Some("ipv4") => "192.0.2.1",
        Some("ipv6") => "2001:db8::1",
        Some("byte") => "aGVsbG8=",
        _ if name.is_empty() => "text",
        _ => name,
    }
}
