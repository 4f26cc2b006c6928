//! The fields of an input that the operator sets, and the caller cannot.

use std::sync::Arc;

use duta_engine::Caller;
use duta_engine::ext::*;
use duta_trust::{CallExpression, CallExpressionExt, check_spelling};
use duta_types::{Error, ErrorKind, ExactJson, clip};
use serde_json::{Value, json};

use super::input_schema::PathStep;
use crate::schema::Schema;

/// The fields of one skill that `set` fills in.
#[derive(Clone)]
pub struct PresetFields {
    pub(super) fields: Vec<PresetField>,
    /// The schema of the whole input, with these fields.
    pub(crate) schema: Arc<Schema>,
    /// Whether anonymous callers could call the skill before any field was set.
    pub(super) was_public: bool,
}

#[derive(Clone)]
pub(super) struct PresetField {
    pub(super) steps: Vec<PathStep>,
    pub(super) value: PresetValue,
}

#[derive(Clone)]
pub(super) enum PresetValue {
    Constant(Value),
    Expression(CallExpression),
}

impl PresetFields {
    /// Refuses an `input` that has one of the fields, under any name that could be taken for it.
    pub(crate) fn refuse_given(&self, skill: &str, input: &Value) -> Result<(), Error> {
        let Some(key) = self.fields.iter().find_map(|field| given(input, &field.steps)) else {
            return Ok(());
        };
        let problem = format!(
            "has `{}`, which this server sets for `{skill}`; leave it out. Nothing was run",
            clip(&key, 80)
        );
        Err(Error::field("input", problem))
    }

    /// Adds the fields to the valid `input` of `caller`, and checks the whole.
    pub(crate) fn fill(
        &self,
        skill: &str,
        input: &mut ExactJson,
        caller: &Caller,
    ) -> Result<(), Error> {
        // The cause may quote a value, which is the operator's own.
        let refuse = |cause: String| {
            tracing::warn!(skill, cause = ?clip(&cause, 300), "`set` failed, so a call was refused");
            let message = format!(
                "The skill `{skill}` was not run: a field that this server sets has no valid value \
                 for this caller with this input"
            );
            Error::new(ErrorKind::PermissionDenied, message)
        };
        let values = self.values(skill, &input.value, caller).map_err(refuse)?;
        for (field, value) in self.fields.iter().zip(values) {
            let value = input.import_tree(value.into()).map_err(|it| refuse(it.to_string()))?;
            if !put(&mut input.value, &field.steps, &value) {
                let problem = format!("must have an object around `{}`", field.path());
                return Err(Error::field("input", problem));
            }
        }
        self.schema.check(input).map_err(|errors| refuse(errors.to_string()))
    }

    /// Whether `caller` would get the values that `input` has for these fields, where it has any.
    pub fn agree_with(&self, skill: &str, input: &Value, caller: &Caller) -> bool {
        let mut own = input.clone();
        self.remove_from(&mut own);
        let Ok(values) = self.values(skill, &own, caller) else { return false };
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.fields.iter().zip(values).all(|(field, value)| {
            field.value_in(input).is_none_or(|given| text(given) == text(&value))
        })
    }

    /// Takes the fields out of `input`, which leaves what a caller would send.
    pub fn remove_from(&self, input: &mut Value) {
        self.fields.iter().for_each(|field| take(input, &field.steps));
    }

    /// The fields at the top of an input that are set, or that hold one which is.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.steps[0].name.as_str())
    }

    pub(super) fn depend_on_caller(&self) -> bool {
        self.fields.iter().any(|field| match &field.value {
            PresetValue::Expression(it) => it.reads("caller") || it.reads("actors"),
            PresetValue::Constant(_) => false,
        })
    }

    /// The value of each field. Every expression sees the input as the caller gave it.
    fn values(&self, skill: &str, input: &Value, caller: &Caller) -> Result<Vec<Value>, String> {
        let mut variables = None;
        let value = |field: &PresetField| match &field.value {
            PresetValue::Constant(value) => Ok(value.clone()),
            PresetValue::Expression(expression) => {
                let variables =
                    variables.get_or_insert_with(|| caller.rule_variables(skill, input.clone()));
                match expression.value(variables) {
                    Ok(Value::Null) => Err(format!("`{}` is null", field.path())),
                    other => other.map_err(|error| format!("`{}`: {error}", field.path())),
                }
            }
        };
        self.fields.iter().map(value).collect()
    }
}

impl PresetField {
    pub(super) fn path(&self) -> String {
        path_of(&self.steps)
    }

    fn value_in<'a>(&self, input: &'a Value) -> Option<&'a Value> {
        self.steps.iter().try_fold(input, |value, step| value.get(&step.name))
    }
}

fn path_of(steps: &[PathStep]) -> String {
    Vec::from_iter(steps.iter().map(|step| step.name.as_str())).join(".")
}

/// The key in `value` that is the field at `steps`, or that an API could take for it.
fn given(value: &Value, steps: &[PathStep]) -> Option<String> {
    let [step, rest @ ..] = steps else { return None };
    if let Value::Array(rows) = value {
        return rows.iter().find_map(|row| given(row, steps));
    }
    // Some servers read a flat key such as `body.owner` as a nested one.
    let spellings = [step.name.clone(), path_of(steps)];
    let resembles = |key: &String| {
        spellings.contains(key) || check_spelling(&json!({ key: 0 }), &&spellings[..], &[]).is_err()
    };
    value.as_object()?.iter().find_map(|(key, inner)| match *key == step.name {
        true if rest.is_empty() => Some(key.clone()),
        true => given(inner, rest).map(|inner| format!("{key}.{inner}")),
        false => (!step.siblings.contains(key) && resembles(key)).then(|| key.clone()),
    })
}

/// Sets the field at `steps`, in each row of a list. Returns false if it has no object to go in.
pub(super) fn put(place: &mut Value, steps: &[PathStep], value: &Value) -> bool {
    match (place, steps) {
        (place, []) => {
            place.clone_from(value);
            true
        }
        (Value::Array(rows), _) => rows.iter_mut().all(|row| put(row, steps, value)),
        (Value::Object(fields), [step, rest @ ..]) => {
            let is_absent = fields.get(&step.name).is_none_or(Value::is_null);
            if is_absent && step.is_list && !rest.is_empty() {
                return true;
            }
            if is_absent {
                fields.insert(step.name.clone(), json!({}));
            }
            put(&mut fields[&step.name], rest, value)
        }
        _ => false,
    }
}

pub(super) fn take(place: &mut Value, steps: &[PathStep]) {
    match (place, steps) {
        (Value::Array(rows), _) => rows.iter_mut().for_each(|row| take(row, steps)),
        (Value::Object(fields), [last]) => fields.retain(|name, _| *name != last.name),
        (Value::Object(fields), [step, rest @ ..]) => {
            fields.get_mut(&step.name).into_iter().for_each(|inner| take(inner, rest));
        }
        _ => {}
    }
}
