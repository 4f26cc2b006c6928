//! What the index is told of a skill.

use std::collections::BTreeMap;

use duta_search::Document;
use serde::Deserialize;
use serde_json::Value;

use crate::definition::SkillDefinition;
use crate::wording::{first_sentence, plain_text};

/// A longer list of values, such as that of all currencies, says nothing of what a skill does.
const MAX_CHOICES: usize = 12;

/// The top of a schema. Reading just this builds no tree, which matters with thousands of schemas.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Outline {
    properties: BTreeMap<String, FieldOutline>,
    pub(super) required: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FieldOutline {
    #[serde(rename = "enum")]
    choices: Vec<Value>,
}

impl Outline {
    pub(super) fn of(skill: &SkillDefinition) -> Self {
        let Some(schema) = &skill.profile.input_schema else { return Self::default() };
        // A field's schema may be `true`, which is rare enough to be read the slow way.
        schema.to().unwrap_or_else(|_| {
            let mut tree: Value = schema.to().unwrap_or_default();
            let fields = tree.get_mut("properties").and_then(Value::as_object_mut);
            let values = fields.into_iter().flat_map(|fields| fields.values_mut());
            values.for_each(|field| *field = Value::Object(Default::default()));
            serde_json::from_value(tree).unwrap_or_default()
        })
    }
}

pub(super) fn document(skill: &SkillDefinition) -> Document<'_> {
    let card = &skill.profile.card;
    let (title, description) = (title(skill), plain_text(&card.description));
    let fields = Outline::of(skill).properties.into_iter();
    let fields = fields.filter(|(name, _)| !name.starts_with("duta_")).flat_map(|(name, field)| {
        let choices = Some(field.choices).filter(|choices| choices.len() <= MAX_CHOICES);
        let choices = choices.into_iter().flatten().filter_map(|it| it.as_str().map(str::to_owned));
        [name].into_iter().chain(choices)
    });
    Document {
        id: &card.id,
        description: description.strip_prefix(&title).unwrap_or(&description).to_owned(),
        title,
        tags: &card.tags,
        keywords: &skill.keywords,
        method: skill.route.as_ref().map_or("", |route| &route.method),
        path: skill.route.as_ref().map_or("", |route| &route.path),
        fields: fields.collect(),
        is_read_only: skill.policy().is_read_only(),
        is_deprecated: skill.is_deprecated,
    }
}

/// What a skill does: its name, or the start of its description if its source gave it no name.
pub(super) fn title(skill: &SkillDefinition) -> String {
    let card = &skill.profile.card;
    let is_route = |route: &crate::HttpRoute| {
        card.name.strip_prefix(&route.method).is_some_and(|rest| rest.starts_with(" /"))
    };
    match card.name == card.id || skill.route.as_ref().is_some_and(is_route) {
        true => first_sentence(&plain_text(&card.description)).to_owned(),
        false => plain_text(&card.name),
    }
}
