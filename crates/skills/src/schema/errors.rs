//! What is wrong with an input, in words that let its sender fix it.

use std::fmt;

use duta_types::{ExactJson, clip};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::{Value, json};

use super::{OR_BEYOND_ASCII, Schema};
use crate::nearest;

const MAX_SHOWN: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct InputErrors {
    sentences: Vec<String>,
    /// The same errors, as units of JSON Schema's basic output format.
    pub(crate) units: Vec<Value>,
    /// The top-level fields that the schema does not have.
    pub(crate) unknown: Vec<String>,
}

impl InputErrors {
    pub(super) fn new<'a>(
        errors: impl Iterator<Item = ValidationError<'a>>,
        input: &ExactJson,
        schema: &Schema,
    ) -> Self {
        let mut found = Self::default();
        for error in errors.take(MAX_SHOWN) {
            let first = found.sentences.len();
            found.add(&error, input, schema);
            found.units.push(json!({
                "keywordLocation": error.evaluation_path().as_str(),
                "instanceLocation": error.instance_path().as_str(),
                "error": found.sentences[first..].join("; "),
            }));
        }
        found.sentences.dedup();
        found
    }

    pub(super) fn unusable(why: &str) -> Self {
        tracing::error!("a skill's schema cannot be used: {why}");
        Self {
            sentences: vec!["its schema cannot be used, which the operator must mend".to_owned()],
            ..Self::default()
        }
    }

    /// Each error without the value that it quotes, so that those of many inputs can be counted.
    pub(crate) fn problems(&self) -> Vec<String> {
        let problem = |sentence: &String| match sentence.split_once(" is wrong: ") {
            Some((subject, _)) => format!("{subject} is wrong"),
            None => sentence.clone(),
        };
        self.sentences.iter().map(problem).collect()
    }

    fn add(&mut self, error: &ValidationError<'_>, input: &ExactJson, schema: &Schema) {
        let place = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
        let inside = |name: &str| clip(format!("{place}.{name}").trim_start_matches('.'), 80);
        match error.kind() {
            Kind::Required { property } => {
                self.sentences.push(format!(
                    "`{}` is missing",
                    inside(property.as_str().unwrap_or_default())
                ));
            }
            Kind::AdditionalProperties { unexpected }
            | Kind::UnevaluatedProperties { unexpected } => {
                for name in unexpected.iter().take(MAX_SHOWN) {
                    let right = nearest(name, schema.field_names()).filter(|_| place.is_empty());
                    let hint = right
                        .map(|right| format!(" (did you mean `{right}`?)"))
                        .unwrap_or_default();
                    self.sentences.push(format!("there is no field `{}`{hint}", inside(name)));
                }
                self.unknown.extend(unexpected.iter().filter(|_| place.is_empty()).cloned());
            }
            Kind::AnyOf { context } if let Some(names) = missing_alternatives(context) => {
                let names: Vec<_> =
                    names.iter().map(|name| format!("`{}`", inside(name))).collect();
                self.sentences.push(format!("{} is missing", names.join(" or ")));
            }
            _ => {
                let problem = error.masked_with(clip(&input.render(error.instance()), 60));
                let problem = clip(&problem.to_string().replace(OR_BEYOND_ASCII, ""), 300);
                let subject = if place.is_empty() {
                    "the input".to_owned()
                } else {
                    format!("`{}`", clip(&place, 80))
                };
                self.sentences.push(format!("{subject} is wrong: {problem}"));
            }
        }
    }
}

/// The first field that each alternative lacks, if lacking fields is all that is wrong with them.
fn missing_alternatives<'a>(alternatives: &'a [Vec<ValidationError<'_>>]) -> Option<Vec<&'a str>> {
    let lacked = |error: &'a ValidationError<'_>| match error.kind() {
        Kind::Required { property } => property.as_str(),
        _ => None,
    };
    let first = |errors: &'a Vec<_>| {
        errors.iter().map(lacked).collect::<Option<Vec<_>>>()?.first().copied()
    };
    alternatives.iter().map(first).collect()
}

impl fmt::Display for InputErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentences.join("; "))
    }
}
