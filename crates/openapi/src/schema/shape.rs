//! A schema with its `$ref`s and `allOf`s flattened, so that keywords can be looked up directly.

use std::collections::{HashMap, HashSet};

use duta_schema::spelling::type_name;
use serde_json::Value;

use crate::document::DocNode;
use crate::error::Reason;

/// How many schemas one shape may be made of. This also bounds the recursion that collects them.
const MAX_PARTS: usize = 512;

/// How many alternatives are told apart. With more, the choice is left to the API.
pub(super) const MAX_VARIANTS: usize = 128;

/// Keywords that lead to other schemas and say nothing themselves.
const LINKS: [&str; 3] = ["$ref", "allOf", "discriminator"];

/// Keywords by which a schema without a `type` is known to mean an object.
const OBJECT_KEYWORDS: [&str; 4] =
    ["properties", "patternProperties", "additionalProperties", "discriminator"];

/// Keywords that describe a value without restricting it.
pub(super) const ANNOTATIONS: [&str; 6] =
    ["title", "description", "default", "example", "examples", "deprecated"];

/// The schemas that all apply to one value, the most general first.
///
/// Where two give the same keyword the later wins. Forgetting a rule can only let more through, and
/// the API still checks what it is sent.
#[derive(Clone, Default)]
pub(crate) struct Shape<'a> {
    pub(super) parts: Vec<DocNode<'a>>,
    /// The last word of the first `$ref` that led here.
    pub(super) name: Option<&'a str>,
}

/// Equal for shapes that are made of the same schemas.
pub(crate) type ShapeIdentity = Vec<*const Value>;

/// The fields that a request may have.
pub(crate) struct ShapeFields<'a> {
    pub(crate) offered: Vec<(&'a str, Shape<'a>)>,
    pub(crate) required: Vec<&'a str>,
}

impl<'a> Shape<'a> {
    /// The shape that meets all of `schemas`. With none, it is any value.
    pub(crate) fn of(schemas: impl IntoIterator<Item = DocNode<'a>>) -> Result<Self, Reason> {
        Self::default().and(schemas)
    }

    fn and(mut self, schemas: impl IntoIterator<Item = DocNode<'a>>) -> Result<Self, Reason> {
        let mut seen = self.parts.clone();
        self.name = None;
        for schema in schemas {
            self.collect(schema, &mut seen)?;
        }
        Ok(self)
    }

    fn collect(&mut self, schema: DocNode<'a>, seen: &mut Vec<DocNode<'a>>) -> Result<(), Reason> {
        if seen.iter().any(|part| part.is(schema)) {
            return Ok(());
        }
        if seen.len() == MAX_PARTS {
            return Err(format!("one schema is composed of more than {MAX_PARTS} others"));
        }
        seen.push(schema);
        self.name = self.name.or_else(|| schema.text("$ref")?.rsplit('/').next());
        for part in schema.target()?.into_iter().chain(schema.items("allOf")) {
            self.collect(part, seen)?;
        }
        self.parts.push(schema);
        Ok(())
    }

    pub(crate) fn identity(&self) -> ShapeIdentity {
        let significant =
            self.parts.iter().filter(|part| !has_only(part, |key| LINKS.contains(&key)));
        // A parent and a subtype that adds nothing differ in what may extend them.
        let parent = self.parent().filter(|parent| parent.subtypes().next().is_some());
        significant.copied().chain(parent).map(|part| std::ptr::from_ref(part.value)).collect()
    }

    /// The most specific part that has `keyword`, and so decides its value.
    pub(super) fn part_with(&self, keyword: &str) -> Option<DocNode<'a>> {
        self.parts.iter().rev().find(|part| part.value.get(keyword).is_some()).copied()
    }

    pub(crate) fn get(&self, keyword: &str) -> Option<DocNode<'a>> {
        self.parts.iter().rev().find_map(|part| part.get(keyword))
    }

    pub(crate) fn text(&self, keyword: &str) -> Option<&'a str> {
        self.get(keyword)?.value.as_str()
    }

    pub(super) fn flag(&self, keyword: &str) -> bool {
        self.parts.iter().rev().find_map(|part| part.flag(keyword)).unwrap_or(false)
    }

    /// The shape of a keyword's schema, such as that of `items`.
    pub(crate) fn child(&self, keyword: &str) -> Result<Self, Reason> {
        Self::of(self.parts.iter().filter_map(|part| part.get(keyword)))
    }

    /// The JSON types that it names. With a word that names no type, it may be of any.
    pub(crate) fn types(&self) -> Vec<&'static str> {
        const TYPES: [&str; 7] =
            ["string", "integer", "number", "boolean", "array", "object", "null"];
        let named = match self.get("type").map(|node| node.value) {
            Some(Value::Array(names)) => names.as_slice(),
            Some(name) if name == "file" => return vec!["string"],
            Some(name) => std::slice::from_ref(name),
            None => &[],
        };
        let named = named.iter().map(type_name).collect::<Option<Vec<_>>>().unwrap_or_default();
        TYPES.into_iter().filter(|kind| named.contains(kind)).collect()
    }

    pub(crate) fn is_nullable(&self) -> bool {
        self.flag("nullable") || self.flag("x-nullable")
    }

    pub(super) fn is_impossible(&self) -> bool {
        self.parts.iter().any(|part| part.value == false)
    }

    pub(crate) fn is_object(&self) -> bool {
        match self.types()[..] {
            [] => OBJECT_KEYWORDS.iter().any(|key| self.get(key).is_some()),
            ["object"] | ["object", "null"] => true,
            _ => false,
        }
    }

    /// Whether it stands for raw bytes, in the words of 2.0, 3.0 or 3.1.
    pub(crate) fn is_file(&self) -> bool {
        let unencoded =
            self.get("contentEncoding").is_none() && self.text("format") != Some("byte");
        self.text("type") == Some("file")
            || self.text("format") == Some("binary")
            || (self.get("contentMediaType").is_some() && unencoded && !self.is_object())
    }

    /// Its properties, without those that only the API may write.
    pub(crate) fn fields(&self) -> Result<ShapeFields<'a>, Reason> {
        let mut names = Vec::new();
        let mut schemas = HashMap::<&str, Vec<DocNode>>::new();
        for (name, schema) in self.parts.iter().flat_map(|part| part.entries("properties")) {
            schemas
                .entry(name)
                .or_insert_with(|| {
                    names.push(name);
                    Vec::new()
                })
                .push(schema);
        }
        let mut offered = Vec::new();
        let mut settled = HashSet::new();
        let mut marked = Vec::new();
        let discriminator = self.discriminator();
        for name in names {
            let shape = Self::of(schemas[name].iter().copied())?;
            // Without its discriminator, the API cannot tell which subtype it is sent.
            if shape.flag("readOnly") && discriminator != Some(name) {
                settled.insert(name);
            } else {
                // Draft 3 has `required: true` on the property, and many authors still write it.
                marked.extend(shape.flag("required").then_some(name));
                offered.push((name, shape));
            }
        }
        let required = self.parts.iter().flat_map(|part| part.texts("required")).chain(marked);
        Ok(ShapeFields {
            offered,
            required: required.filter(|name| settled.insert(name)).collect(),
        })
    }

    /// Whether a `oneOf` or `anyOf` is still open.
    pub(crate) fn has_choice(&self) -> bool {
        self.open_choice().is_some()
    }

    /// One shape for each way to settle its choices, or `None` if there are too many ways.
    pub(crate) fn variants(&self) -> Result<Option<Vec<Self>>, Reason> {
        let mut settled = Vec::new();
        let mut open = vec![self.clone()];
        while let Some(shape) = open.pop() {
            let Some(alternatives) = shape.open_choice() else {
                settled.push(shape);
                continue;
            };
            if settled.len() + open.len() + alternatives.len() > MAX_VARIANTS {
                return Ok(None);
            }
            for alternative in alternatives.into_iter().rev() {
                open.push(shape.clone().and([alternative])?);
            }
        }
        Ok(Some(settled))
    }

    /// A choice is settled once one of its alternatives is a part. That is also what ends the usual
    /// circle, where `Pet` is one of `Cat` and `Dog`, and `Cat` is all of `Pet` and more.
    fn open_choice(&self) -> Option<Vec<DocNode<'a>>> {
        let is_part = |node: DocNode| self.parts.iter().any(|part| part.is(node));
        let taken = |node: &DocNode<'a>| is_part(*node) || node.follow().is_ok_and(is_part);
        let choices =
            self.parts.iter().flat_map(|part| ["oneOf", "anyOf"].map(|key| part.items(key)));
        choices.map(Vec::from_iter).find(|choice| !choice.is_empty() && !choice.iter().any(taken))
    }

    /// This variant of `whole`, without the parts that only introduce the choice.
    pub(super) fn apart_from(mut self, whole: &Self) -> Self {
        let introduces = |key: &str| {
            matches!(key, "oneOf" | "anyOf" | "nullable")
                || key.starts_with("x-")
                || LINKS.contains(&key)
                || ANNOTATIONS.contains(&key)
        };
        let inherited = |part: &DocNode| whole.parts.iter().any(|other| other.is(*part));
        self.parts.retain(|part| !(inherited(part) && has_only(part, introduces)));
        self
    }
}

fn has_only(schema: &DocNode, allowed: impl Fn(&str) -> bool) -> bool {
    schema.value.as_object().is_some_and(|keywords| keywords.keys().all(|key| allowed(key)))
}
