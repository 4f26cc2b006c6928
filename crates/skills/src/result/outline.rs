//! Finds the list that makes a result large, and what stands around it.

use duta_types::json_text::{JsonMember, items, members};

/// The most that is kept of the members around the list.
const ENVELOPE_BYTES: usize = 2 << 10;
const MAX_LEVELS: usize = 6;

/// Compact JSON as rows with an envelope. `before`, any run of `rows` and `after` make valid JSON.
#[derive(Default)]
pub(super) struct Outline<'a> {
    pub(super) before: String,
    /// The items of an array, or the members of an object that is a map. It is empty if the size
    /// is in no list, but in a long string, say.
    pub(super) rows: Vec<&'a str>,
    pub(super) after: String,
    /// Where the rows are, as the start of a path: each name has a dot after it.
    pub(super) path: String,
    /// The path and the size of each member that the envelope has no room for.
    pub(super) left_out: Vec<(String, usize)>,
}

impl<'a> Outline<'a> {
    pub(super) fn of(mut text: &'a str) -> Self {
        let mut outline = Self::default();
        for level in 1..=MAX_LEVELS {
            match outline.enter(text, level < MAX_LEVELS) {
                Some(inner) => text = inner,
                None => break,
            }
        }
        outline
    }

    /// Adds the outermost level of `text`, and returns the value in it that may hold the rows.
    fn enter(&mut self, text: &'a str, may_go_on: bool) -> Option<&'a str> {
        let (open, close) = match text.as_bytes().first()? {
            b'[' => ('[', ']'),
            b'{' => ('{', '}'),
            _ => return None,
        };
        self.before.push(open);
        self.after.insert(0, close);
        let leads_on = |value: &str| may_go_on && value.starts_with(['[', '{']);
        if open == '[' {
            match &items(text)[..] {
                [only] if leads_on(only) => return Some(only),
                rows => self.rows = rows.to_vec(),
            }
            return None;
        }
        let all = members(text);
        let (place, largest) = all.iter().enumerate().max_by_key(|(_, it)| it.text.len())?;
        if largest.text.len() < text.len() / 4 {
            self.rows = all.iter().map(|member| member.text).collect();
            return None;
        } else if !leads_on(largest.value) {
            let kept = self.keep(&all).join(",");
            self.before += &kept;
            return None;
        }
        for member in self.keep(&all[..place]) {
            self.before.extend([member, ","]);
        }
        let later = String::from_iter(self.keep(&all[place + 1..]).iter().flat_map(|it| [",", it]));
        self.after.insert_str(0, &later);
        self.before += &largest.text[..largest.text.len() - largest.value.len()];
        self.path.extend([&*largest.name, "."]);
        Some(largest.value)
    }

    /// Those of `members` that the envelope has room for.
    fn keep(&mut self, members: &[JsonMember<'a>]) -> Vec<&'a str> {
        let mut room = ENVELOPE_BYTES.saturating_sub(self.before.len() + self.after.len());
        let mut kept = Vec::new();
        for JsonMember { name, value, text } in members {
            if let Some(rest) = room.checked_sub(text.len() + 1) {
                room = rest;
                kept.push(*text);
            } else {
                self.left_out.push((format!("{}{name}", self.path), value.len()));
            }
        }
        kept
    }
}
