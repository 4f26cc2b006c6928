//! The text for a result that is too large to show whole: a part of it, and how to read on.

use std::collections::HashSet;

use duta_types::json_text::members;
use duta_types::listing::RESULT;
use duta_types::{EXCERPT_NOTICE, clip};
use serde_json::{Value, json};

use super::outline::Outline;
use crate::router::FIELDS;
use crate::wording::list;

/// What a call's own result shows. It is enough to choose fields by, and costs little to read.
pub(crate) const PREVIEW_BYTES: usize = 4 << 10;
/// The most rows in one text. It leaves room for their envelope and the notice.
pub(crate) const ROWS_BYTES: usize = 27 << 10;
const MAX_NAMES: usize = 60;
const NAME_CHARS: usize = 60;
/// The rows whose fields are listed.
const SAMPLED_ROWS: usize = 50;
/// The fields that an example asks for, where a row has them.
const USUAL_FIELDS: [&str; 6] = ["id", "number", "key", "name", "title", "state"];

/// A place in a result.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Position {
    /// How many rows come before it.
    pub(crate) from: usize,
    /// How many bytes of its row come before it. A result that has no rows counts as one row.
    pub(crate) offset: usize,
}

/// A stored result, as one call reads it.
pub(crate) struct StoredResult<'a> {
    task: &'a str,
    /// The fields that the result has been narrowed to.
    fields: Option<&'a [String]>,
    whole: &'a str,
    outline: Outline<'a>,
}

/// A part of a result.
struct Excerpt {
    /// Says which part it is.
    about: String,
    text: String,
    next: Option<Position>,
}

/// The text that stands for the `whole` result of `task` in that task's own artifact.
pub(super) fn preview(whole: &str, task: &str) -> String {
    let result = StoredResult::new(whole, task, None);
    let Outline { before, rows, after, .. } = &result.outline;
    let next = Some(Position::default());
    // Secrets are redacted later, and one that was cut in two would not be found. So this text has
    // only whole values.
    let excerpt = match rows.first() {
        Some(row) if row.len() <= ROWS_BYTES => result.excerpt(Position::default(), PREVIEW_BYTES),
        None if !before.is_empty() => {
            let about = "It shows the smaller fields.".to_owned() + &result.left_out();
            Excerpt { about, text: format!("{before}{after}"), next }
        }
        _ => {
            let about = "Its first value alone is too large to show here.".to_owned();
            Excerpt { about, text: "…".to_owned(), next }
        }
    };
    result.render(excerpt, true)
}

impl<'a> StoredResult<'a> {
    pub(crate) fn new(whole: &'a str, task: &'a str, fields: Option<&'a [String]>) -> Self {
        Self { task, fields, whole, outline: Outline::of(whole) }
    }

    /// The text from `start` on, with about `bytes` of rows, and whether it reaches the end.
    pub(crate) fn read(&self, start: Position, bytes: usize) -> Result<(String, bool), String> {
        let rows = self.rows();
        if rows.get(start.from).is_none_or(|row| start.offset >= row.len()) {
            return Err(format!(
                "The result ends before that place: it has {} rows and {} bytes. Leave out `from` \
                 and `offset` to read it from its start.",
                self.outline.rows.len(),
                self.whole.len()
            ));
        }
        let excerpt = self.excerpt(start, bytes);
        let is_last = excerpt.next.is_none();
        Ok((self.render(excerpt, start == Position::default()), is_last))
    }

    fn rows(&self) -> &[&'a str] {
        match &self.outline.rows[..] {
            [] => std::slice::from_ref(&self.whole),
            rows => rows,
        }
    }

    fn excerpt(&self, start: Position, bytes: usize) -> Excerpt {
        let Outline { before, after, path, .. } = &self.outline;
        let (rows, Position { from, offset }) = (self.rows(), start);
        let place = match path.strip_suffix('.') {
            Some(path) => format!("of {} in `{}`", rows.len(), clip(path, NAME_CHARS)),
            None => format!("of {}", rows.len()),
        };
        let next_row = |from| (from < rows.len()).then_some(Position { from, offset: 0 });
        let (row, has_rows) = (rows[from], !self.outline.rows.is_empty());
        if offset > 0 || row.len() > ROWS_BYTES || !has_rows {
            let start = row.floor_char_boundary(offset);
            let end = row.floor_char_boundary(start + bytes);
            let of = if has_rows { format!("row {} {place}", from + 1) } else { "it".to_owned() };
            let within = (end < row.len()).then_some(Position { from, offset: end });
            return Excerpt {
                about: format!(
                    "It shows bytes {} to {end} of the {} of {of}.",
                    start + 1,
                    row.len()
                ),
                text: row[start..end].to_owned(),
                next: within.or_else(|| next_row(from + 1)),
            };
        }
        let mut size = 0;
        let fitting = rows[from..].iter().take_while(|row| {
            size += row.len() + 1;
            size <= bytes
        });
        let end = from + fitting.count().max(1);
        Excerpt {
            about: format!("It shows rows {} to {end} {place}.{}", from + 1, self.left_out()),
            text: format!("{before}{}{after}", rows[from..end].join(",")),
            next: next_row(end),
        }
    }

    fn left_out(&self) -> String {
        let sized =
            |(path, bytes): &(String, usize)| format!("{} ({bytes} bytes)", clip(path, NAME_CHARS));
        match &self.outline.left_out[..] {
            [] => String::new(),
            all => format!(" It leaves out {}.", list(all.iter().map(sized), 12)),
        }
    }

    fn render(&self, Excerpt { about, text, next }: Excerpt, offers_fields: bool) -> String {
        let size = self.whole.len().div_ceil(1000);
        let mut notice = format!("{EXCERPT_NOTICE} The whole is {size} KB. {about}");
        let names = if offers_fields { self.field_names() } else { Vec::new() };
        if !names.is_empty() {
            let shown = list(names.iter().map(|name| clip(name, NAME_CHARS)), MAX_NAMES);
            let call = self.call(Position::default(), Some(&example_fields(&names)));
            notice += &format!(
                "\nIts fields include {shown}. To get all of it with only the fields that you need, \
                 name them here, with a dot before a field's own field:\n{call}"
            );
        }
        notice += &match next {
            Some(next) => format!(
                "\nTo read on in the stored result, with no new call to its source, send:\n{}",
                self.call(next, self.fields)
            ),
            None => " The stored result ends here.".to_owned(),
        };
        // A name may have line breaks, and an empty line would end the notice.
        notice.replace("\n\n", " ") + "\n\n" + &text
    }

    /// The fields of the rows, or else of the result, in the order in which they come.
    fn field_names(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let all = self.rows().iter().take(SAMPLED_ROWS).flat_map(|row| members(row));
        all.map(|member| member.name.into_owned()).filter(|it| seen.insert(it.clone())).collect()
    }

    fn call(&self, Position { from, offset }: Position, fields: Option<&[String]>) -> Value {
        let mut input = json!({ "task": self.task });
        for (name, number) in [("from", from), ("offset", offset)] {
            if number > 0 {
                input[name] = number.into();
            }
        }
        fields.into_iter().for_each(|paths| input[FIELDS] = paths.into());
        json!({ "skill": RESULT, "input": input })
    }
}

fn example_fields(names: &[String]) -> Vec<String> {
    let usual = names.iter().filter(|name| USUAL_FIELDS.contains(&name.as_str()));
    match Vec::from_iter(usual.take(3).cloned()) {
        usual if usual.is_empty() => names[..1].to_vec(),
        usual => usual,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::result::TEXT_BYTES;

    fn rows(count: usize, bytes: usize) -> Value {
        (0..count).map(|id| json!({ "id": id, "body": "é".repeat(bytes / 2) })).collect()
    }

    fn shown(text: &str) -> &str {
        text.split_once("\n\n").unwrap().1
    }

    /// Each text that a reader gets who follows the last call in the one before.
    fn read_through(whole: &str) -> Vec<String> {
        let (result, mut texts) = (StoredResult::new(whole, "t", None), vec![preview(whole, "t")]);
        loop {
            let notice = texts.last().unwrap().split("\n\n").next().unwrap();
            if notice.ends_with("ends here.") {
                return texts;
            }
            let call: Value = notice.lines().last().unwrap().parse().unwrap();
            let number = |name| call["input"][name].as_u64().unwrap_or(0) as usize;
            let start = Position { from: number("from"), offset: number("offset") };
            texts.push(result.read(start, ROWS_BYTES).unwrap().0);
        }
    }

    #[test]
    fn the_rows_of_an_envelope_come_whole_and_once_each() {
        let whole = json!({
            "ok": true,
            "page": { "rows": rows(100, 1000), "next": "abc" },
            "included": rows(20, 1000),
        });
        let texts = read_through(&whole.to_string());
        assert!(texts[0].contains("rows 1 to 4 of 100 in `page.rows`. It leaves out included (20"));
        assert!(texts[0].contains("Its fields include id, body."), "{}", texts[0]);
        let mut all = Vec::new();
        for text in &texts {
            let part: Value = shown(text).parse().unwrap();
            assert_eq!((&part["ok"], &part["page"]["next"]), (&json!(true), &json!("abc")));
            all.extend(part["page"]["rows"].as_array().unwrap().clone());
        }
        assert_eq!((texts.len(), Value::from(all)), (5, rows(100, 1000)));
    }

    #[test]
    fn a_record_with_a_long_string_shows_its_other_fields_first() {
        let whole =
            json!({ "name": "a.txt", "content": "é".repeat(30_000), "sha": "1" }).to_string();
        let texts = read_through(&whole);
        assert_eq!(shown(&texts[0]), r#"{"name":"a.txt","sha":"1"}"#);
        assert!(texts[0].contains("It leaves out content (60002 bytes)."));
        assert_eq!(String::from_iter(texts[1..].iter().map(|it| shown(it))), whole);
    }

    #[test]
    fn a_row_that_is_too_large_comes_in_pieces() {
        let whole = json!([rows(1, 10)[0], rows(1, 60_000)[0], 7]);
        let texts = read_through(&whole.to_string());
        let shown = Vec::from_iter(texts.iter().map(|it| shown(it)));
        assert_eq!((shown[0], shown[4]), (&*rows(1, 10).to_string(), "[7]"));
        assert_eq!(shown[1..4].concat(), whole[1].to_string());
        assert!(texts[1].contains("bytes 1 to 27648 of the 60018 of row 2 of 3."), "{}", texts[1]);
    }

    #[test]
    fn the_entries_of_a_map_are_its_rows() {
        let whole = Value::from_iter((0..5000).map(|id| (format!("k{id}"), json!({ "n": id }))));
        let parts = read_through(&whole.to_string()).into_iter().map(|it| shown(&it).parse());
        let entries = parts.flat_map(|part: Result<Value, _>| part.unwrap().as_object().cloned());
        assert_eq!(Value::from_iter(entries.flatten()), whole);
    }

    #[test]
    fn a_place_past_the_end_is_refused() {
        let whole = rows(50, 1000).to_string();
        for (from, offset) in [(50, 0), (0, 2000), (usize::MAX, usize::MAX)] {
            let read = StoredResult::new(&whole, "t", None).read(Position { from, offset }, 100);
            assert!(read.unwrap_err().contains("it has 50 rows"));
        }
    }

    fn json() -> impl Strategy<Value = Value> {
        let text = (r#"[é"\\{\],:\n]{0,4}"#, prop_oneof![0..10_usize, 0..20_000_usize]);
        let leaf = text.prop_map(|(text, times)| Value::from(text.repeat(times)));
        leaf.prop_recursive(8, 30, 5, |inner| {
            let members = prop::collection::vec((r"[ab\n]{0,3}", inner.clone()), 0..6);
            prop_oneof![
                prop::collection::vec(inner, 0..6).prop_map(Value::from),
                members.prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn any_json_is_read_to_its_end_in_small_texts(value in json()) {
            let whole = json!([value, "x".repeat(TEXT_BYTES)]);
            for whole in [&whole[0], &whole].map(Value::to_string) {
                for text in read_through(&whole).iter().filter(|_| whole.len() > TEXT_BYTES) {
                    prop_assert!(text.len() <= TEXT_BYTES);
                    let is_json = shown(text).parse::<Value>().is_ok();
                    prop_assert!(is_json || shown(text) == "…" || text.contains("It shows bytes"), "{text}");
                }
            }
        }
    }
}
