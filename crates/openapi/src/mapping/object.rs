//! A body that is an object, as a list of fields that can stand beside the parameters.

use std::collections::HashMap;

use serde_json::Value;

use super::field::{FieldKind, FieldSpec};
use crate::error::Reason;
use crate::schema::{Additions, Shape, ShapeFields};

/// Where the body is one of several objects, it has the fields of them all.
#[derive(Default)]
pub(super) struct BodyObject<'a> {
    pub(super) fields: Vec<FieldSpec<'a>>,
    /// The shape of fields that it does not name, if it takes any.
    pub(super) others: Option<Shape<'a>>,
    /// If the body is one of several objects, what each requires beyond what all require.
    pub(super) alternatives: Vec<Vec<&'a str>>,
    is_nullable: bool,
}

impl<'a> BodyObject<'a> {
    /// An object with any fields.
    pub(super) fn any() -> Self {
        Self { others: Some(Shape::default()), ..Self::default() }
    }

    /// The fields of `shape`, unless it may be something else than an object or null.
    pub(super) fn of(
        shape: &Shape<'a>,
        example: Option<&'a Value>,
        max_additions: usize,
    ) -> Result<Option<Self>, Reason> {
        let Some(variants) = shape.variants()? else { return Ok(None) };
        let (nulls, variants): (Vec<_>, Vec<_>) =
            variants.into_iter().partition(|one| one.types() == ["null"]);
        if variants.is_empty() || !variants.iter().all(Shape::is_object) {
            return Ok(None);
        }
        let is_nullable =
            !nulls.is_empty() || shape.is_nullable() || shape.types().contains(&"null");
        let mut object = Self { is_nullable, ..Self::default() };
        let mut places = HashMap::new();
        for variant in &variants {
            let ShapeFields { offered, required } = variant.fields()?;
            let Additions { fields: added, is_complete, discriminator } =
                variant.additions(&offered, max_additions);
            if !is_complete {
                object.others = Some(Shape::default());
            } else if let Some(others) = others(variant)? {
                object.others = Some(if variants.len() == 1 { others } else { Shape::default() });
            }
            // A field may be required without being described.
            let described = || offered.iter().chain(&added);
            let bare = required.iter().filter(|name| described().all(|(known, _)| known != *name));
            let bare: Vec<_> = bare.map(|&name| (name, Shape::default())).collect();
            for (name, shape) in offered.into_iter().chain(added).chain(bare) {
                object.include(&mut places, name, shape);
            }
            if let Some((name, note)) = discriminator
                && let Some(&place) = places.get(name)
            {
                object.fields[place].note.get_or_insert(note);
            }
            object.alternatives.push(required);
        }
        for field in &mut object.fields {
            field.example = example.and_then(|example| example.get(&field.name));
            field.is_required =
                object.alternatives.iter().all(|names| names.contains(&field.name.as_str()));
        }
        for names in &mut object.alternatives {
            names.retain(|name| !object.fields[places[name]].is_required);
        }
        if object.alternatives.iter().any(Vec::is_empty) {
            object.alternatives.clear();
        }
        Ok(Some(object))
    }

    /// Whether a request without this body is unlikely to be what the author meant.
    pub(super) fn is_needed(&self) -> bool {
        let has_required = self.fields.iter().any(|field| field.is_required);
        !self.is_nullable && (has_required || !self.alternatives.is_empty())
    }

    pub(super) fn has_uploads(&self) -> bool {
        self.fields.iter().any(|field| field.kind != FieldKind::Value)
    }

    fn include(&mut self, places: &mut HashMap<&'a str, usize>, name: &'a str, shape: Shape<'a>) {
        let place = *places.entry(name).or_insert(self.fields.len());
        match self.fields.get_mut(place) {
            None => self.fields.push(FieldSpec::new(name, shape)),
            Some(field)
                if field.shapes.iter().any(|known| known.identity() == shape.identity()) => {}
            Some(field) => field.shapes.push(shape),
        }
    }
}

/// The shape of the fields that `shape` does not name, if it takes any. JSON Schema allows them by
/// default. But at the top of an input they are nearly always misspellings, which an API would
/// silently ignore, so an object that names some fields must allow more explicitly.
fn others<'a>(shape: &Shape<'a>) -> Result<Option<Shape<'a>>, Reason> {
    let names_fields =
        shape.get("properties").and_then(|names| names.value.as_object()?.keys().next()).is_some();
    match shape.get("additionalProperties").or_else(|| shape.get("unevaluatedProperties")) {
        _ if shape.get("patternProperties").is_some() => Ok(Some(Shape::default())),
        Some(others) if others.value == false => Ok(None),
        Some(others) => Shape::of([others]).map(Some),
        None => Ok((!names_fields).then(Shape::default)),
    }
}
