//! Parses one file's bytes, in JSON or YAML, into a tree.

use std::cell::Cell;
use std::io::Read;
use std::thread;

use duta_trust::text_file;
use duta_types::MAX_DEPTH;
use serde::de::DeserializeSeed;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::tree::ValueSeed;
use crate::error::DocumentError;

/// How many YAML events aliases may repeat, which is what stops an alias bomb.
const MAX_REPEATED_EVENTS: usize = 1_000_000;

/// The YAML parser's frames are large. An ordinary stack does not hold [`MAX_DEPTH`] of them.
const YAML_STACK: usize = 32 << 20;

/// Parses the file at `path`, and subtracts its number of values from `values_left`.
///
/// JSON is YAML too, but its own parser is many times quicker.
pub(super) fn parse(
    bytes: &[u8],
    path: &str,
    values_left: &mut usize,
) -> Result<Value, DocumentError> {
    let text = text_of(bytes)?;
    if text.trim_start().starts_with('<') {
        let fix = "give the JSON or YAML document itself, often at /openapi.json or /swagger.json";
        return Err(DocumentError::new("this is a web page or XML, not an OpenAPI document", fix));
    }
    let named_yaml = path.ends_with(".yaml") || path.ends_with(".yml");
    if path.ends_with(".json") || (text.trim_start().starts_with('{') && !named_yaml) {
        return with_value_limit(values_left, |seed| json(&text, seed));
    }
    thread::scope(|scope| {
        let read = || with_value_limit(values_left, |seed| yaml(&text, seed));
        let parser = thread::Builder::new().stack_size(YAML_STACK).spawn_scoped(scope, read);
        let parser = parser.map_err(|error| {
            DocumentError::new(format!("cannot start a thread: {error}"), "try again")
        })?;
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn text_of(bytes: &[u8]) -> Result<String, DocumentError> {
    let invalid = || DocumentError::new("the text is not UTF-8", "save the file as UTF-8");
    let mut decoded = Vec::with_capacity(bytes.len());
    text_file::decode(bytes).read_to_end(&mut decoded).map_err(|_| invalid())?;
    String::from_utf8(decoded).map_err(|error| {
        let before = error.as_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        invalid().at(before.split('\n').count(), column)
    })
}

fn with_value_limit(
    values_left: &mut usize,
    read: impl FnOnce(ValueSeed<'_>) -> Result<Value, DocumentError>,
) -> Result<Value, DocumentError> {
    let left = Cell::new(Some(*values_left));
    let root = read(ValueSeed { values_left: &left });
    *values_left = left.get().ok_or_else(|| {
        let fix = "raise limits.max_document, or publish a part of it";
        DocumentError::new("the document has too many values for the limit on its size", fix)
    })?;
    root
}

fn json(text: &str, seed: ValueSeed<'_>) -> Result<Value, DocumentError> {
    let mut reader = serde_json::Deserializer::from_str(text);
    seed.deserialize(&mut reader)
        .and_then(|root| reader.end().map(|()| root))
        .map_err(|error| invalid("JSON", &error.to_string()).at(error.line(), error.column()))
}

fn yaml(text: &str, seed: ValueSeed<'_>) -> Result<Value, DocumentError> {
    // What is written out is bounded by the file's size. Only repetition needs limits of its own.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
            max_recorded_anchor_events: text.len() + MAX_REPEATED_EVENTS,
            max_total_scalar_bytes: text.len() + (64 << 20),
            max_depth: MAX_DEPTH,
        },
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: text.len() + MAX_REPEATED_EVENTS,
        },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        null_as_string: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    };
    let root = serde_saphyr::with_deserializer_from_str_with_options(text, options, |reader| {
        seed.deserialize(reader)
    });
    root.map_err(|error| {
        let problem = match error.original_error() {
            serde_saphyr::Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
                invalid("YAML", &format!("it nests deeper than {MAX_DEPTH} levels"))
            }
            serde_saphyr::Error::Budget { .. }
            | serde_saphyr::Error::AliasReplayLimitExceeded { .. } => {
                DocumentError::new("its aliases repeat too much", "use $ref for what is repeated")
            }
            _ => invalid("YAML", &error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
        };
        match error.location() {
            Some(place) => problem.at(place.line() as usize, place.column() as usize),
            None => problem,
        }
    })
}

fn invalid(syntax: &str, message: &str) -> DocumentError {
    let cause = message.split(" at line ").next().unwrap_or(message);
    DocumentError::new(format!("not valid {syntax}: {cause}"), "correct the document at that place")
}
