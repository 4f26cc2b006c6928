//! What Duta's card takes from an upstream's. Addresses, sign-in and capabilities are Duta's own.

use std::collections::HashSet;

use duta_engine::ext::*;
use duta_engine::{Policy, Profile, SkillProfile};
use duta_trust::secrets::Redactor;
use duta_types::grpc::resume;
use duta_types::{AgentCard, AgentExtension, AgentSkill, Json, is_extension_uri};

use super::address_redactor::AddressRedactor;

pub(super) fn profile(
    card: &AgentCard,
    addresses: &AddressRedactor,
    redactor: &Redactor,
    policy: &Policy,
) -> Profile {
    let redacted = Json::of(card).and_then(|mut json| {
        redactor.json(&mut json);
        json.to::<AgentCard>()
    });
    let card = &redacted.unwrap_or_default();
    let mut profile =
        Profile::new(addresses.redact(&card.name), addresses.redact(&card.description));
    for (own, stated) in [
        (&mut profile.input_modes, &card.default_input_modes),
        (&mut profile.output_modes, &card.default_output_modes),
    ] {
        if !stated.is_empty() {
            own.clone_from(stated);
        }
    }
    if !card.version.is_empty() {
        profile.version.clone_from(&card.version);
    }
    profile.provider = card.provider.clone().filter(|provider| !addresses.is_in(&provider.url));
    profile.documentation_url = card.documentation_url.clone().filter(|url| !addresses.is_in(url));

    let (mut uris, mut ids) = (HashSet::new(), HashSet::new());
    let extensions =
        card.capabilities.extensions.iter().filter(|one| can_be_relayed(one, addresses));
    profile.extensions = extensions.filter(|one| uris.insert(&one.uri)).cloned().collect();
    let skills = card.skills.iter().filter(|one| !one.id.is_empty() && ids.insert(&one.id));
    profile.skills = skills.map(|one| skill(one, addresses, policy)).collect();
    with_a_skill(profile, policy)
}

/// The profile of an upstream whose card has yet to be read.
pub(super) fn placeholder(name: &str, policy: &Policy) -> Profile {
    with_a_skill(Profile::new(name, "This agent is not answering yet."), policy)
}

fn with_a_skill(profile: Profile, policy: &Policy) -> Profile {
    if !profile.skills.is_empty() {
        return profile;
    }
    let whole = SkillProfile::whole(&profile.name, &profile.description, policy.clone());
    profile.with_skill(whole)
}

fn skill(stated: &AgentSkill, addresses: &AddressRedactor, policy: &Policy) -> SkillProfile {
    let mut skill =
        SkillProfile::new(&stated.id, addresses.redact(&stated.description), policy.clone());
    if !stated.name.is_empty() {
        skill.card.name = addresses.redact(&stated.name);
    }
    skill.card.tags = stated.tags.iter().map(|tag| addresses.redact(tag)).collect();
    skill.card.examples = stated.examples.iter().map(|text| addresses.redact(text)).collect();
    skill.card.input_modes.clone_from(&stated.input_modes);
    skill.card.output_modes.clone_from(&stated.output_modes);
    skill
}

/// The extension for resuming streams is left out, because it covers one hop and Duta offers its own.
fn can_be_relayed(extension: &AgentExtension, addresses: &AddressRedactor) -> bool {
    let whole = serde_json::to_string(extension).unwrap_or_default();
    is_extension_uri(&extension.uri) && extension.uri != resume::URI && !addresses.is_in(&whole)
}
