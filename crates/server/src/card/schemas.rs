//! Skills' input schemas, published through the media-type-schemas extension.

use std::cmp::Reverse;
use std::collections::HashSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use duta_engine::SkillProfile;
use duta_types::{AgentCard, AgentExtension, Json, v03};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::normalize::is_normalized;
use super::{CachedDocument, compact};

const EXTENSION: &str = "https://a2a-protocol.org/extensions/media-type-schemas/v1";

pub(super) struct InputSchemas(Vec<InputSchema>);

struct InputSchema {
    skill: String,
    media_type: String,
    /// The last segment of the schema's URL.
    file: String,
    json: Json,
    is_normalized: bool,
    document: CachedDocument,
    digest: String,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum SchemaReference<'a> {
    Inline { media_type: &'a str, schema: &'a Json },
    Linked { media_type: &'a str, url: String, digest: &'a str },
}

impl InputSchemas {
    pub(super) fn new(skills: &[SkillProfile]) -> Self {
        let schemas = skills.iter().filter_map(|skill| {
            let json = skill.input_schema.clone()?;
            let media_type = skill.media_type();
            Some(InputSchema {
                skill: skill.card.id.clone(),
                file: media_type.trim_start_matches("application/vnd.duta.").replace('+', "."),
                media_type,
                document: CachedDocument::new(json.to_string()),
                digest: format!("sha256-{}", STANDARD.encode(Sha256::digest(json.as_str()))),
                is_normalized: is_normalized(&json),
                json,
            })
        });
        Self(schemas.collect())
    }

    /// The URI of the extension, if there is a schema to publish.
    pub(super) fn extension(&self) -> Option<&'static str> {
        (!self.0.is_empty()).then_some(EXTENSION)
    }

    pub(super) fn document(&self, file: &str) -> Option<&CachedDocument> {
        self.0.iter().find(|schema| schema.file == file).map(|schema| &schema.document)
    }

    /// Adds the extension to the otherwise complete card of the agent at `url`. Schemas are linked by
    /// URL, in place of being inlined, when that helps the card to fit a registry.
    pub(super) fn publish(&self, card: &mut AgentCard, url: &str) {
        let listed: HashSet<_> = card.skills.iter().map(|skill| &skill.id).collect();
        let schemas: Vec<_> = self.0.iter().filter(|one| listed.contains(&one.skill)).collect();
        if schemas.is_empty() {
            return;
        }
        let mut extension = AgentExtension::new(EXTENSION);
        let mode = |one: &&InputSchema| json!({ "skillId": one.skill, "canonicalInputMode": one.media_type });
        let modes: Value = schemas.iter().map(mode).collect();
        extension.params.insert("skills".to_owned(), modes.into());

        // A schema with empty values is linked. Removing them could change its meaning, and a
        // link's digest covers the whole schema.
        let entry = schemas
            .iter()
            .map(|one| if one.is_normalized { one.inline() } else { one.linked(url) });
        let mut entries: Vec<_> = entry.collect();
        let punctuation = r#","schemas":,"extensions":[]"#.len();
        let mut size =
            length(&v03::card_for_both(card)) + length(&extension) + length(&entries) + punctuation;
        let mut largest_first: Vec<_> = schemas.iter().zip(&mut entries).collect();
        largest_first.sort_by_key(|(schema, _)| Reverse(schema.json.as_str().len()));
        for (schema, entry) in largest_first {
            let linked = schema.linked(url);
            let saved = length(entry).saturating_sub(length(&linked));
            if size > compact::room(url) && saved > 0 {
                (*entry, size) = (linked, size - saved);
            }
        }
        let entries = Json::of(&entries).expect("a schema that nests deeply is linked");
        extension.params.insert("schemas".to_owned(), entries);
        card.capabilities.extensions.insert(0, extension);
    }
}

impl InputSchema {
    fn inline(&self) -> SchemaReference<'_> {
        SchemaReference::Inline { media_type: &self.media_type, schema: &self.json }
    }

    fn linked(&self, agent_url: &str) -> SchemaReference<'_> {
        let url = format!("{}/schemas/{}", agent_url.trim_end_matches('/'), self.file);
        SchemaReference::Linked { media_type: &self.media_type, url, digest: &self.digest }
    }
}

fn length(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
