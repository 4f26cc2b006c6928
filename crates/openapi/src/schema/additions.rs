//! The fields that an object may have beyond its own: those of its subtypes, and those that it
//! describes only under a condition.

use std::collections::HashSet;

use super::Shape;
use crate::document::DocNode;

pub(crate) struct Additions<'a> {
    /// The added fields, which are all optional. A name comes once for each schema that it has.
    pub(crate) fields: Vec<(&'a str, Shape<'a>)>,
    /// Whether the object can have no fields but its own and these.
    pub(crate) is_complete: bool,
    /// The name of the discriminator, and sentences on its values and the fields that each adds.
    pub(crate) discriminator: Option<(&'a str, String)>,
}

/// Gathers the fields that other schemas add to one shape.
struct AdditionsCollector<'s, 'a> {
    base: &'s Shape<'a>,
    fields: Vec<(&'a str, Shape<'a>)>,
    /// The names that the base has, which a subtype can only narrow.
    own: HashSet<&'a str>,
    room: usize,
    takes_any: bool,
}

impl<'a> Shape<'a> {
    /// The fields that may be added to those `offered`. They are listed only if the subtypes and
    /// their fields number no more than `most` together.
    pub(crate) fn additions(&self, offered: &[(&'a str, Self)], most: usize) -> Additions<'a> {
        let discriminator = self.discriminator();
        let mut additions =
            Additions { fields: Vec::new(), is_complete: true, discriminator: None };
        if discriminator.is_none() && self.conditionals().next().is_none() {
            return additions;
        }
        let own = self.parts.iter().flat_map(|part| part.entries("properties"));
        let own = own.map(|(name, _)| name).chain(discriminator).collect();
        let mut collector = AdditionsCollector {
            base: self,
            fields: Vec::new(),
            own,
            room: most,
            takes_any: false,
        };
        match collector.all() {
            Some(values) => {
                let note = Some(values.join(" ")).filter(|note| !note.is_empty());
                additions.discriminator = discriminator.zip(note);
                additions.fields = collector.fields;
                additions.is_complete = !collector.takes_any;
            }
            None => additions.is_complete = false,
        }
        // Authors often name the discriminator and do not describe it.
        let is_offered = |name: &&str| offered.iter().any(|(known, _)| known == name);
        let undescribed = discriminator.filter(|name| !is_offered(name));
        additions.fields.extend(undescribed.map(|name| (name, Self::default())));
        additions
    }

    /// The name of the property that tells its subtypes apart.
    pub(super) fn discriminator(&self) -> Option<&'a str> {
        let discriminator = self.get("discriminator")?;
        // In Swagger 2.0 it is the name alone.
        discriminator.value.as_str().or_else(|| discriminator.text("propertyName"))
    }

    /// The most specific of its parts that belongs to a family of types with a discriminator.
    pub(super) fn parent(&self) -> Option<DocNode<'a>> {
        self.parts.iter().rev().find(|part| part.is_in_family()).copied()
    }

    /// The schemas that apply to this shape only for some values.
    fn conditionals(&self) -> impl Iterator<Item = DocNode<'a>> {
        self.parts.iter().flat_map(|&part| {
            let branches = ["then", "else"].into_iter().filter_map(move |key| part.get(key));
            let dependent = ["dependentSchemas", "dependencies"].map(|key| part.entries(key));
            let dependent = dependent.into_iter().flatten().map(|(_, schema)| schema);
            branches.chain(dependent).filter(|schema| schema.value.is_object())
        })
    }
}

impl<'a> AdditionsCollector<'_, 'a> {
    /// Collects every added field, and returns a sentence for each subtype. Returns `None` if there
    /// are too many, or a schema cannot be read.
    fn all(&mut self) -> Option<Vec<String>> {
        let base = self.base;
        for schema in base.conditionals() {
            self.add(schema)?;
        }
        let mut sentences = Vec::new();
        let mut family = Vec::from_iter(base.parent());
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            for (value, subtype) in parent.subtypes() {
                let subtype = subtype?;
                if family.iter().any(|known| known.is(subtype)) {
                    continue;
                }
                family.push(subtype);
                let names = self.add(subtype)?;
                sentences.extend(value.map(|value| match names.is_empty() {
                    true => format!("`{value}` adds no field."),
                    false => format!("`{value}` adds `{}`.", names.join("`, `")),
                }));
            }
            next += 1;
        }
        Some(sentences)
    }

    /// Takes the fields that `schema` has and the base lacks, and returns their names.
    fn add(&mut self, schema: DocNode<'a>) -> Option<Vec<&'a str>> {
        let mut names = Vec::new();
        for mut variant in Shape::of([schema]).ok()?.variants().ok()?? {
            self.room = self.room.checked_sub(1)?;
            variant.parts.retain(|part| !self.base.parts.iter().any(|known| known.is(*part)));
            self.takes_any |= variant.get("patternProperties").is_some()
                || variant.get("additionalProperties").is_some_and(|more| more.value != false)
                || variant.conditionals().next().is_some();
            for (name, shape) in variant.fields().ok()?.offered {
                if self.own.contains(name) {
                    continue;
                }
                if !names.contains(&name) {
                    names.push(name);
                }
                let mut same_name = self.fields.iter().filter(|(known, _)| *known == name);
                if !same_name.any(|(_, known)| known.identity() == shape.identity()) {
                    self.room = self.room.checked_sub(1)?;
                    self.fields.push((name, shape));
                }
            }
        }
        Some(names)
    }
}
