//! Finds the calls in a text, which may be a sentence or a whole transcript.

use duta_types::ExactJson;
use serde_json::json;

use super::call::{ParsedCall, RouteError};
use crate::key_value;

/// Each false start may read to the end of the text, so only a few are followed.
const MAX_FALSE_STARTS: usize = 8;

/// Finds up to two calls. One that cannot be read is an error even beside one that can, which may be older.
pub(super) fn calls(
    text: &str,
    is_skill: impl Fn(&str) -> bool,
) -> Result<Vec<ParsedCall>, RouteError> {
    let text = unfenced(text);
    if text.starts_with('{')
        && let Ok(json) = ExactJson::parse(text)
    {
        return Ok(vec![ParsedCall::from_json(json)]);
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
                calls.push(ParsedCall { is_whole_part: at == 0 && rest.is_empty(), ..call });
                at = text.len() - rest.len();
                continue;
            }
            Ok(None) => {}
            Err(RouteError::NoCall) if false_starts < MAX_FALSE_STARTS => false_starts += 1,
            Err(error) => return Err(error),
        }
        at += step(here);
    }
    Ok(calls)
}

/// `text` without the code fence or backticks that are around all of it.
pub(super) fn unfenced(text: &str) -> &str {
    // This is a message and not a file. A caller who pastes a file into it brings the mark along.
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

/// The first word of `text`, if it is all of the text or `key=value` follows it.
pub(super) fn leading_name(text: &str) -> Option<&str> {
    let text = unfenced(text);
    let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (rest.is_empty() || key_value::starts(rest.trim_start())).then_some(name)
}

type Attempt<'a> = Result<Option<(ParsedCall, &'a str)>, RouteError>;

fn opens_envelope(text: &str) -> bool {
    let first_key = text.strip_prefix('{').map(str::trim_start);
    first_key.is_some_and(|key| key.starts_with("\"skill\"") || key.starts_with("\"input\""))
}

fn envelope(text: &str) -> Attempt<'_> {
    match key_value::json_prefix(text).map(|(json, rest)| (ParsedCall::from_json(json), rest)) {
        Ok((call, rest)) if call.skill.is_some() => Ok(Some((call, rest))),
        Ok((call, _)) => Err(call.misplaced_fields().unwrap_or(RouteError::NoCall)),
        Err(error) if text.contains("\"skill\"") => Err(error.into()),
        Err(_) => Err(RouteError::NoCall),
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
    let call = |input| ParsedCall { skill: Some(name.to_owned()), input, is_whole_part: false };
    let unreadable = |why| RouteError::Unreadable(Some(name.to_owned()), why);
    if key_value::starts(arguments.trim_start()) {
        let (input, rest) = key_value::read(arguments).map_err(unreadable)?;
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
