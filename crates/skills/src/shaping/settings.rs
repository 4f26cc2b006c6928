//! The methods of [`SkillSettings`] that shape a skill, and the transform behind each.

use std::sync::Arc;

use duta_schema::{FieldNames, upgrade};
use duta_trust::CallExpression;
use duta_types::{ExactJson, Json, clip};
use serde_json::{Value, json};

use super::filter::ALL;
use super::input_schema::{self, PathStep};
use super::path::ANYWHERE;
use super::preset::{self, PresetField, PresetFields, PresetValue};
use super::{ShapingError, check_path, output_schema};
use crate::key_value::examples;
use crate::publish::{SkillSettings, Transform, TransformError};
use crate::router::advertise_fields;
use crate::schema::{Schema, sample};
use crate::{Skill, SkillDefinition, SkillHandler};

const MAX_ID_BYTES: usize = 128;
/// The start of the names of Duta's own skills and inputs.
const RESERVED: &str = "duta_";
/// The field that holds an operation's body, where the body's fields do not stand beside the others.
const BODY: &str = "body";

type Shaped = Result<SkillDefinition, ShapingError>;

impl SkillSettings {
    /// Publishes the skill under this id. A call under its source's id is told the new one.
    pub fn id(self, id: impl Into<String>) -> Self {
        let id = id.into();
        self.shaped("id", move |skill| rename(skill, &id))
    }

    /// Fills the input's field at `path` with the value of `expression`, for each call.
    ///
    /// The field leaves the skill's schema, a caller who sends it is refused, and rules see its value.
    /// An expression that reads the caller makes the skill need a signed-in one. Under a selector, a
    /// skill that takes other fields but not this one is withheld, unless the path ends with `?`.
    pub fn set(self, path: impl Into<String>, expression: CallExpression) -> Self {
        let (path, value) = (path.into(), PresetValue::Expression(expression));
        self.shaped("set", move |skill| set(skill, &path, &value))
    }

    /// Like [`set`](Self::set), with the same value for every call.
    pub fn set_value(self, path: impl Into<String>, value: impl Into<Value>) -> Self {
        let (path, value) = (path.into(), PresetValue::Constant(value.into()));
        self.shaped("set", move |skill| set(skill, &path, &value))
    }

    /// Removes the fields at these paths from every result before it is stored, beside those that
    /// are hidden already. A path that starts with `**.` starts at any depth. A call whose reply is not JSON then fails.
    pub fn hide(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        paths.into_iter().map(Into::into).fold(self, |settings, path: String| {
            settings.shaped("hide", move |skill| hide(skill, &path))
        })
    }

    /// Shows only the fields at these paths, unless the caller asks for others with `duta_fields`.
    pub fn fields(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let paths = Vec::from_iter(paths.into_iter().map(Into::into));
        self.shaped("fields", move |skill| choose_fields(skill, &paths))
    }

    fn shaped(
        self,
        setting: &'static str,
        change: impl Fn(SkillDefinition) -> Shaped + Send + Sync + 'static,
    ) -> Self {
        let change = move |Skill(skill), _| match change(skill) {
            Ok(skill) => Ok(Skill(skill)),
            Err(ShapingError::NoSuchField(missing)) => Err(TransformError::NoSuchField(missing)),
            Err(ShapingError::Invalid(why)) => Err(TransformError::Invalid(why)),
        };
        match (Transform::selective(setting, change), setting) {
            (transform, "id") => transform.renaming(),
            (transform, "set" | "hide") => transform.restricting(),
            (transform, _) => transform,
        }
        .add_to(self)
    }
}

impl SkillDefinition {
    /// Lets its result lack any field, since a caller may choose some with `duta_fields`.
    pub(crate) fn allow_chosen_fields(&mut self) {
        if self.schema().is_some() {
            change_output_schema(self, |schema| output_schema::relax(schema, |_| true));
        }
    }
}

fn rename(mut skill: SkillDefinition, id: &str) -> Shaped {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let is_valid = id.len() <= MAX_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && id.chars().all(is_plain);
    if !is_valid || id.starts_with(RESERVED) {
        return Err(ShapingError::Invalid(format!(
            "{:?} cannot be a skill's `id`; write 1 to {MAX_ID_BYTES} letters, digits, `_`, `-` or \
             `.`, such as `list_issues`, and do not start with `-`, `.` or `{RESERVED}`",
            clip(id, 60)
        )));
    }
    let input = example_input(&skill);
    let card = &mut skill.profile.card;
    if card.name == card.id {
        id.clone_into(&mut card.name);
    }
    id.clone_into(&mut card.id);
    card.examples = examples(id, &input);
    Ok(skill)
}

fn set(mut skill: SkillDefinition, path: &str, value: &PresetValue) -> Shaped {
    let places = places_of(&skill, path.strip_suffix('?').unwrap_or(path));
    let (SkillHandler::Fields(schema, _), false) = (&skill.handler, places.is_empty()) else {
        return Err(ShapingError::no_such_field("set", path, skill));
    };
    let mut presets =
        skill.presets.take().map(Arc::unwrap_or_clone).unwrap_or_else(|| PresetFields {
            fields: Vec::new(),
            schema: Arc::clone(schema),
            was_public: skill.profile.policy.is_public(),
        });
    for steps in places {
        if let PresetValue::Constant(constant) = value {
            check_constant(&presets.schema, &steps, constant).map_err(|why| {
                let id = skill.id();
                ShapingError::Invalid(format!(
                    "`set` gives `{id}` a value that it does not take: {why}"
                ))
            })?;
        }
        withdraw(&mut skill, &steps);
        let names = |steps: &[PathStep]| Vec::from_iter(steps.iter().map(|it| it.name.clone()));
        presets.fields.retain(|earlier| !names(&earlier.steps).starts_with(&names(&steps)));
        presets.fields.push(PresetField { steps, value: value.clone() });
    }
    let is_public = presets.was_public && !presets.depend_on_caller();
    skill.profile.policy = skill.profile.policy.public(is_public);
    skill.presets = Some(Arc::new(presets));
    Ok(skill)
}

/// The fields that `path` stands for.
///
/// An operation may have one name in its path, its query and its body. Many servers merge those, so
/// a caller who kept one of them could override the others.
fn places_of(skill: &SkillDefinition, path: &str) -> Vec<Vec<PathStep>> {
    // Most of the skills that a selector matches are ruled out without parsing their schemas.
    let first = Value::from(path.split('.').next()).to_string();
    let is_mentioned =
        |schema: &&Schema| schema.json().as_str().contains(first.trim_end_matches('"'));
    let Some(schema) = skill.full_schema().filter(is_mentioned) else { return Vec::new() };
    let fields = FieldNames::of(&upgrade(tree_of(schema.json())));
    let renamed = skill.renamed_fields.iter().filter(|(name, _)| name == path);
    let named = [path].into_iter().chain(renamed.map(|(_, field)| field.as_str()));
    let in_body = input_schema::find(&fields, &format!("{BODY}.{path}"))
        .filter(|steps| skill.route.is_some() && !steps[1].siblings.is_empty());
    named.filter_map(|path| input_schema::find(&fields, path)).chain(in_body).collect()
}

fn check_constant(schema: &Schema, steps: &[PathStep], constant: &Value) -> Result<(), String> {
    let mut relaxed = schema.tree().clone();
    output_schema::relax(&mut relaxed, |_| true);
    let mut input = json!({});
    preset::put(&mut input, steps, constant);
    Schema::new(&relaxed).check(&mut ExactJson::from(input)).map_err(|errors| errors.to_string())
}

/// Takes the field at `steps` out of all that callers are shown of the skill's input.
fn withdraw(skill: &mut SkillDefinition, steps: &[PathStep]) {
    let without = |schema: &Json| {
        let mut schema = upgrade(tree_of(schema));
        input_schema::remove(&mut schema, steps);
        schema
    };
    if let SkillHandler::Fields(schema, _) = &mut skill.handler {
        *schema = Arc::new(Schema::new(&without(schema.json())));
    }
    // The profile has its own copy, which is redacted and has Duta's own inputs.
    let Some(shown) = skill.profile.input_schema.as_ref().map(without) else { return };
    let mut input = example_input(skill);
    preset::take(&mut input, steps);
    let mut required = shown["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if required.any(|name| input.get(name).is_none()) {
        input = sample(&shown);
    }
    skill.profile.card.examples = examples(skill.id(), &input);
    skill.profile.input_schema = Some(shown.into());
}

fn hide(mut skill: SkillDefinition, written: &str) -> Shaped {
    let (path, is_known) = match written.strip_prefix(ANYWHERE) {
        Some(inner) => read_path(&skill, "hide", inner)
            .map(|(inner, _)| (&written[..ANYWHERE.len() + inner.len()], true))?,
        None => read_path(&skill, "hide", written)?,
    };
    let earlier = skill.filter.hidden.iter().flat_map(|paths| paths.iter().cloned());
    skill.filter.hidden = Some(earlier.chain([path.to_owned()]).collect());
    change_output_schema(&mut skill, |schema| output_schema::hide(schema, path));
    if is_known { Ok(skill) } else { Err(ShapingError::no_such_field("hide", path, skill)) }
}

fn choose_fields(mut skill: SkillDefinition, written: &[String]) -> Shaped {
    if written.is_empty() {
        let why = "`fields` is empty; name the fields to show, or write [\"*\"] for all";
        return Err(ShapingError::Invalid(why.to_owned()));
    }
    let (mut paths, mut unknown) = (Vec::new(), None);
    for path in written {
        match if path == ALL { (ALL, true) } else { read_path(&skill, "fields", path)? } {
            (path, true) => paths.push(path.to_owned()),
            (path, false) => unknown = unknown.or(Some(path)),
        }
    }
    if !paths.is_empty() {
        skill.filter.usual = Some(paths.into());
        skill.filter.takes_fields = skill.schema().is_some();
        advertise_fields(&mut skill.profile);
    }
    match unknown {
        Some(path) => Err(ShapingError::no_such_field("fields", path, skill)),
        None => Ok(skill),
    }
}

/// The path in `written`, and whether the result may have it. A `?` at its end says that it may.
fn read_path<'a>(
    skill: &SkillDefinition,
    setting: &str,
    written: &'a str,
) -> Result<(&'a str, bool), ShapingError> {
    let path = written.strip_suffix('?').unwrap_or(written);
    check_path(path).map_err(|why| ShapingError::Invalid(format!("in `{setting}`, {why}")))?;
    Ok((path, path != written || skill.may_return(path)))
}

fn change_output_schema(skill: &mut SkillDefinition, change: impl FnOnce(&mut Value)) {
    if let Some(schema) = &mut skill.profile.output_schema {
        let mut tree = upgrade(tree_of(schema));
        change(&mut tree);
        *schema = tree.into();
    }
}

/// The input of the skill's first example, which is a call in JSON.
fn example_input(skill: &SkillDefinition) -> Value {
    let call = skill.profile.card.examples.first().and_then(|call| call.parse::<Value>().ok());
    call.and_then(|mut call| call.get_mut("input").map(Value::take)).unwrap_or(json!({}))
}

fn tree_of(schema: &Json) -> Value {
    schema.to().unwrap_or_default()
}
