//! Finding the calls in a text, which may be a sentence or a whole transcript.

use duta_types::ExactJson;
use serde_json::json;

use super::call::{Call, Doubt};
use super::pairs;

/// Each false start may read to the end of the text, so only a few are followed.
const MAX_FALSE_STARTS: usize = 8;

/// Finds up to two calls. One that cannot be read is an error even beside one that can, which may be older.
pub(super) fn calls(text: &str, is_skill: impl Fn(&str) -> bool) -> Result<Vec<Call>, Doubt> {
    let text = unfenced(text);
    if text.starts_with('{')
        && let Ok(json) = ExactJson::parse(text)
    {
        return Ok(vec![Call::from_json(json)]);
    }
    let (mut calls, mut false_starts) = (Vec::new(), 0);
    let mut at = 0;
    while at < text.len() && calls.len() < 2 {
        let (before, here) = text.split_at(at);
        let attempt = if opens_envelope(here) {
            envelope(here)
        } else {
            named_pairs(before, here, &is_skill)
        };
        match attempt {
            Ok(Some((call, rest))) => {
                calls.push(Call { whole: at == 0 && rest.is_empty(), ..call });
                at = text.len() - rest.len();
                continue;
            }
            Ok(None) => {}
            Err(Doubt::NoCall) if false_starts < MAX_FALSE_STARTS => false_starts += 1,
            Err(doubt) => return Err(doubt),
        }
        at += step(here);
    }
    Ok(calls)
}

/// `text` without the code fence or backticks that are around all of it.
pub(super) fn unfenced(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let ticks = &text[..text.len() - text.trim_start_matches('`').len()];
    let inner = text[ticks.len()..]
        .strip_suffix(ticks)
        .filter(|inner| !ticks.is_empty() && !inner.contains(ticks));
    let Some(inner) = inner else { return text };
    let is_language = |word: &str| word.trim().chars().all(|c| c.is_ascii_alphanumeric());
    match inner.split_once('\n') {
        Some((first, body))
            if ticks.len() >= 3 && is_language(first) && !body.trim().is_empty() =>
        {
            body.trim()
        }
        _ => inner.trim(),
    }
}

type Attempt<'a> = Result<Option<(Call, &'a str)>, Doubt>;

fn opens_envelope(text: &str) -> bool {
    let first_key = text.strip_prefix('{').map(str::trim_start);
    first_key.is_some_and(|key| key.starts_with("\"skill\"") || key.starts_with("\"input\""))
}

fn envelope(text: &str) -> Attempt<'_> {
    match pairs::json_prefix(text).map(|(json, rest)| (Call::from_json(json), rest)) {
        Ok((call, rest)) if call.skill.is_some() => Ok(Some((call, rest))),
        Ok((call, _)) => Err(call.misshapen().unwrap_or(Doubt::NoCall)),
        Err(error) if text.contains("\"skill\"") => Err(error.into()),
        Err(_) => Err(Doubt::NoCall),
    }
}

/// Reads `skill key=value ...`, or a skill's name that is alone on the last line.
fn named_pairs<'a>(before: &str, text: &'a str, is_skill: impl Fn(&str) -> bool) -> Attempt<'a> {
    let name = &text[..text.find(is_boundary).unwrap_or(text.len())];
    if !is_skill(name) {
        return Ok(None);
    }
    // Inline code ends at its backtick, as a line does at its end.
    let code_end = before.ends_with('`').then(|| text.find('`')).flatten();
    let end = code_end.unwrap_or(text.len());
    let arguments = &text[name.len()..end];
    let call = |input| Call { skill: Some(name.to_owned()), input, whole: false };
    let unreadable = |why| Doubt::Unreadable(Some(name.to_owned()), why);
    if pairs::starts(arguments.trim_start()) {
        let (input, rest) = pairs::read(arguments).map_err(unreadable)?;
        let in_sentence = code_end.is_none() && !starts_line(before);
        if in_sentence && arguments[..arguments.len() - rest.len()].ends_with(['.', '!', '?']) {
            return Err(unreadable(
                "its last value may end with the sentence's own mark; put it in double quotes"
                    .to_owned(),
            ));
        }
        return Ok(Some((call(input), &text[end - rest.len()..])));
    }
    Ok((text == name && starts_line(before)).then(|| (call(json!({}).into()), "")))
}

fn starts_line(before: &str) -> bool {
    matches!(before.trim_end_matches([' ', '\t']).chars().next_back(), None | Some('\n'))
}

/// The length of the word or the one boundary character that `text` begins with.
fn step(text: &str) -> usize {
    match text.find(is_boundary) {
        Some(0) => text.ceil_char_boundary(1),
        length => length.unwrap_or(text.len()),
    }
}

fn is_boundary(c: char) -> bool {
    c.is_whitespace() || matches!(c, '`' | '{')
}
