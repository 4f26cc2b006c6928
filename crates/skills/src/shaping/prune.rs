//! Removes members from the text of compact JSON. No tree is built, so numbers stay as they were
//! written, and a key that comes twice is treated alike both times.

use duta_types::json_text::{JsonMember, members, next_key, next_value};
use duta_types::{Json, MAX_DEPTH};

use super::path::{ANYWHERE, inside, is_wrapper, is_wrapper_name};

/// What is left of a path, with the path's position among those that were given.
type Rest<'a> = (usize, &'a str);

/// The result of [`select`].
pub(super) struct Selected {
    pub(super) text: String,
    /// For each path, whether any value was found there.
    pub(super) found: Vec<bool>,
    /// Whether the result is a list without rows, in which no path could have been found.
    pub(super) is_empty_list: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Hide,
    /// The paths start at every object, and not only at the top.
    HideAnywhere,
    Select,
}

struct Pruner<'a> {
    /// The text that is yet to be read.
    unread: &'a str,
    out: String,
    mode: Mode,
    paths: &'a [Rest<'a>],
    found: Vec<bool>,
    is_empty_list: bool,
    depth: usize,
}

/// `json` without what is at `paths`.
pub(super) fn hide(json: &Json, paths: &[String]) -> String {
    let text = run(json.as_str(), paths, Mode::Hide).text;
    let deep = Vec::from_iter(paths.iter().filter(|path| path.starts_with(ANYWHERE)).cloned());
    if deep.is_empty() { text } else { run(&text, &deep, Mode::HideAnywhere).text }
}

/// `json` without what is at `paths`, wherever they start. It is for JSON whose shape is not the
/// result's, such as an error's.
pub(super) fn hide_anywhere(json: &Json, paths: &[String]) -> String {
    run(json.as_str(), paths, Mode::HideAnywhere).text
}

/// Only what is at `paths` in `json`, and the envelope around that.
pub(super) fn select(json: &Json, paths: &[String]) -> Selected {
    run(json.as_str(), paths, Mode::Select)
}

fn run(json: &str, paths: &[String], mode: Mode) -> Selected {
    let paths = Vec::from_iter(paths.iter().map(|it| it.trim_start_matches(ANYWHERE)).enumerate());
    let mut pruner = Pruner {
        unread: json,
        out: String::new(),
        mode,
        paths: &paths,
        found: vec![false; paths.len()],
        is_empty_list: false,
        depth: 0,
    };
    pruner.value(&[], if mode == Mode::HideAnywhere { &[] } else { &paths });
    Selected { text: pruner.out, found: pruner.found, is_empty_list: pruner.is_empty_list }
}

impl<'a> Pruner<'a> {
    /// Writes the next value. The paths in `rests` go on here. Those in `starts` start here, or
    /// further in if this is an envelope.
    fn value(&mut self, rests: &[Rest<'a>], starts: &[Rest<'a>]) {
        let has_paths = !rests.is_empty() || !starts.is_empty() || self.mode == Mode::HideAnywhere;
        self.depth += 1;
        match self.unread.as_bytes().first() {
            _ if !has_paths => self.copy(),
            Some(b'[' | b'{') if self.depth > MAX_DEPTH => {
                self.skip();
                self.out.push_str(r#""[left out: it is nested too deep]""#);
            }
            Some(b'[') => {
                self.is_empty_list |= !starts.is_empty() && self.unread.starts_with("[]");
                self.list(&[rests, starts].concat());
            }
            Some(b'{') if starts.is_empty() => self.object(rests, None),
            Some(b'{') => {
                let envelope = Envelope::read(self.unread, starts, self.mode);
                self.object(&[rests, starts].concat(), envelope.as_ref());
            }
            _ => self.copy(),
        }
        self.depth -= 1;
    }

    fn list(&mut self, rests: &[Rest<'a>]) {
        self.copy_byte();
        while !self.unread.starts_with(']') {
            self.value(rests, &[]);
            if self.unread.starts_with(',') {
                self.copy_byte();
            }
        }
        self.copy_byte();
    }

    fn object(&mut self, rests: &[Rest<'a>], envelope: Option<&Envelope<'a>>) {
        self.copy_byte();
        let (start, mut inner) = (self.out.len(), Vec::new());
        while let Some((key, name)) = next_key(&mut self.unread) {
            let anywhere = if self.mode == Mode::HideAnywhere { self.paths } else { &[] };
            let rests = rests.iter().chain(anywhere);
            inner.clear();
            inner.extend(rests.filter_map(|(path, rest)| Some((*path, inside(rest, &name)?))));
            let mut is_named = false;
            for (path, _) in inner.iter().filter(|(_, rest)| rest.is_empty()) {
                (self.found[*path], is_named) = (true, true);
            }
            let is_kept = match self.mode {
                Mode::Select => !inner.is_empty() || envelope.is_some(),
                Mode::Hide | Mode::HideAnywhere => !is_named,
            };
            if !is_kept {
                self.skip();
                continue;
            }
            self.out.extend([if self.out.len() > start { "," } else { "" }, key, ":"]);
            match envelope.map_or(&[][..], |it| it.paths_into(&name, self.unread, self.mode)) {
                _ if is_named => self.copy(),
                [] => self.value(&inner, &[]),
                starts if self.mode == Mode::Select => self.select_or_copy(&inner, starts),
                starts => self.value(&inner, starts),
            }
        }
        self.copy_byte();
    }

    /// A member of an envelope in which no path is found does not hold the rows, and is kept whole.
    fn select_or_copy(&mut self, rests: &[Rest<'a>], starts: &[Rest<'a>]) {
        let (unread, length) = (self.unread, self.out.len());
        let earlier = std::mem::replace(&mut self.found, vec![false; self.paths.len()]);
        self.value(rests, starts);
        if !self.found.contains(&true) {
            self.unread = unread;
            self.out.truncate(length);
            self.copy();
        }
        self.found.iter_mut().zip(earlier).for_each(|(found, earlier)| *found |= earlier);
    }

    fn copy(&mut self) {
        self.out.push_str(next_value(&mut self.unread));
    }

    fn skip(&mut self) {
        next_value(&mut self.unread);
    }

    fn copy_byte(&mut self) {
        let (byte, unread) = self.unread.split_at(1);
        self.out.push_str(byte);
        self.unread = unread;
    }
}

/// An object at the top of a result, which may hold what the paths are about and not be it.
struct Envelope<'a> {
    members: usize,
    all: Vec<Rest<'a>>,
    /// The paths that name none of the object's own members.
    foreign: Vec<Rest<'a>>,
}

impl<'a> Envelope<'a> {
    /// Reads the object at the start of `text`. `None` if that is the record to select from.
    fn read(text: &str, paths: &[Rest<'a>], mode: Mode) -> Option<Self> {
        let own = members(text);
        let is_in = |members: &[JsonMember<'_>], (_, path): &Rest<'_>| {
            members.iter().any(|member| inside(path, &member.name).is_some())
        };
        let foreign = Vec::from_iter(paths.iter().copied().filter(|path| !is_in(&own, path)));
        // A page may have a `number` or an `id` of its own, as its rows have.
        let has_rows = |JsonMember { name, value, .. }: &JsonMember<'_>| {
            let Some(rows) = value.strip_prefix('[').filter(|_| is_wrapper_name(name)) else {
                return false;
            };
            let first = members(rows);
            foreign.iter().any(|path| rows == "]" || is_in(&first, path))
        };
        let is_envelope =
            mode != Mode::Select || foreign.len() == paths.len() || own.iter().any(has_rows);
        is_envelope.then(|| Self { members: own.len(), all: paths.to_vec(), foreign })
    }

    /// The paths that start again in the member `name`, whose value is at the start of `text`.
    fn paths_into(&self, name: &str, text: &str, mode: Mode) -> &[Rest<'a>] {
        match text.starts_with('[') {
            _ if is_wrapper_name(name) => &self.all,
            // Any list may be the rows and any object the record, and it is safer to hide too much.
            true if mode == Mode::Hide => &self.all,
            false if mode == Mode::Hide => &self.foreign,
            is_list if is_list || is_wrapper(name, self.members) => &self.foreign,
            _ => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn pruned(text: &str, paths: &str, mode: Mode) -> String {
        let paths = Vec::from_iter(paths.split(' ').map(str::to_owned));
        run(text, &paths, mode).text
    }

    #[test]
    fn what_is_too_deep_to_search_is_left_out_with_a_word() {
        let deep = "[".repeat(200) + r#"{"a":1}"# + &"]".repeat(200);
        let left = pruned(&deep, "a", Mode::HideAnywhere);
        assert!(left.contains("nested too deep") && !left.contains('1'), "{left}");
    }

    #[test]
    fn a_hidden_key_goes_however_it_is_written() {
        for (text, paths, left) in [
            (r#"{"a":1,"b":"\"}","\u0061":2,"a":[{}]}"#, "a", r#"{"b":"\"}"}"#),
            (r#"{"a.b":1,"a":{"b":2,"bc":1.10},"ab":3}"#, "a.b", r#"{"a":{"bc":1.10},"ab":3}"#),
            (r#"[[{"a":[{"b":1},7]}],null]"#, "a.b", r#"[[{"a":[{},7]}],null]"#),
            (r#"{"n":1,"bugs":[{"a":1}]}"#, "a", r#"{"n":1,"bugs":[{}]}"#),
            (r#"{"a":1,"data":{"items":[{"a":1}]}}"#, "a", r#"{"data":{"items":[{}]}}"#),
            (r#"{"id":1,"tags":[{"id":2}],"u":{"id":3}}"#, "id", r#"{"tags":[{}],"u":{"id":3}}"#),
            (
                r#"{"u":{"n":1},"rows":[{"u":{"a":1}}]}"#,
                "u.a",
                r#"{"u":{"n":1},"rows":[{"u":{}}]}"#,
            ),
            (r#"{"ok":1,"p":{"q":[{"a":1}],"a":2}}"#, "a", r#"{"ok":1,"p":{"q":[{}]}}"#),
        ] {
            assert_eq!(pruned(text, paths, Mode::Hide), left);
        }
    }

    #[test]
    fn a_path_may_start_at_any_depth() {
        let json = Json::parse(r#"[{"a":1,"b":2,"u":{"a":3,"b":4,"v":[{"a":5}]}}]"#).unwrap();
        assert_eq!(hide(&json, &["**.a".into(), "b".into()]), r#"[{"u":{"b":4,"v":[{}]}}]"#);
    }

    #[test]
    fn fields_are_selected_from_the_rows_of_an_envelope() {
        for (text, paths, left) in [
            (r#"{"a":1,"b":2,"items":[{"a":3}]}"#, "a", r#"{"a":1}"#),
            (
                r#"{"n":1,"bugs":[{"a":1,"b":2}],"e":[{"c":3}]}"#,
                "a",
                r#"{"n":1,"bugs":[{"a":1}],"e":[{"c":3}]}"#,
            ),
            (
                r#"{"a":0,"content":[{"a":1,"b":2,"c":3}]}"#,
                "a b",
                r#"{"a":0,"content":[{"a":1,"b":2}]}"#,
            ),
            (r#"{"n":1,"items":[{"a":1,"b":2}]}"#, "items.a", r#"{"items":[{"a":1}]}"#),
            (r#"[{"u":null,"b":1},{"u":{"a":1,"b":2}}]"#, "u.a", r#"[{"u":null},{"u":{"a":1}}]"#),
        ] {
            assert_eq!(pruned(text, paths, Mode::Select), left);
        }
    }

    fn json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<i64>().prop_map(Value::from),
            r#"[é"\\{\],:]{0,4}"#.prop_map(Value::from)
        ];
        leaf.prop_recursive(5, 40, 4, |inner| {
            let members = prop::collection::vec((r#"a|b|a\.b|data|"|"#, inner.clone()), 0..4);
            prop_oneof![
                prop::collection::vec(inner, 0..4).prop_map(Value::from),
                members.prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #[test]
        fn what_is_left_of_any_json_is_json(value in json()) {
            let text = value.to_string();
            for mode in [Mode::Hide, Mode::Select] {
                prop_assert!(Json::parse(&pruned(&text, "a.b b", mode)).is_ok());
            }
            prop_assert_eq!(pruned(&text, "absent", Mode::HideAnywhere), text.clone());
            let left = pruned(&text, "b", Mode::HideAnywhere);
            prop_assert!(Json::parse(&left).is_ok() && !left.contains(r#""b":"#));
        }
    }
}
