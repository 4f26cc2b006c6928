//! Reads JSON that came from outside, within the limit on depth, and says which field is wrong.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::UTF_8;
use serde::Deserialize;
use serde_json::de::{IoRead, Read, StrRead};
use serde_json::value::RawValue;

use super::{MAX_DEPTH, MAX_REPLY_DEPTH, replace_lone_surrogates, scan};
use crate::{Error, ErrorKind};

/// Reads a document that came from outside.
///
/// Text that is not JSON, or nests too deeply, is [`ErrorKind::Parse`]. JSON of the wrong shape is
/// [`ErrorKind::InvalidParams`], and names the field. Half a surrogate pair is read as U+FFFD.
pub fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    decode_within(body, MAX_DEPTH)
}

/// Reads a peer's reply, as [`decode`] does, but with room for what is around its data.
pub fn decode_reply<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    decode_within(body, MAX_REPLY_DEPTH)
}

fn decode_within<'a, T: Deserialize<'a>>(body: &'a [u8], depth: usize) -> Result<T, Error> {
    scan::check_depth_within(body, depth)
        .map_err(|error| Error::new(ErrorKind::Parse, error.to_string()))?;
    let (Cow::Borrowed(text), false) = UTF_8.decode_with_bom_removal(body) else {
        return Err(not_json("it is not UTF-8"));
    };
    serde_json::from_str(text).or_else(|error| repair_or_explain(text, &error))
}

/// Handles a text that failed to decode. Half a surrogate pair always makes a string fail, so only
/// such a text needs to be searched for one.
#[cold]
fn repair_or_explain<'a, T: Deserialize<'a>>(
    text: &'a str,
    error: &serde_json::Error,
) -> Result<T, Error> {
    if let Err(error) = serde_json::from_str::<&RawValue>(text) {
        return Err(not_json(error));
    }
    let Cow::Owned(replaced) = replace_lone_surrogates(text) else {
        return Err(explain::<T>(StrRead::new(text), error));
    };
    // A value that is read from an `IoRead` borrows nothing, so it may outlive the replaced text.
    let reader = || IoRead::new(replaced.as_bytes());
    T::deserialize(&mut serde_json::Deserializer::new(reader()))
        .map_err(|error| explain::<T>(reader(), &error))
}

/// Reads `body` again to find where it is wrong. Tracking the path costs too much to do every time.
fn explain<'a, T: Deserialize<'a>>(body: impl Read<'a>, error: &serde_json::Error) -> Error {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::new(body)) {
        Err(found) if found.path().iter().len() > 0 => {
            Error::field(found.path().to_string(), cause)
        }
        _ => Error::new(ErrorKind::InvalidParams, cause),
    }
}

fn not_json(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Parse, format!("the body is not valid JSON: {why}"))
}
