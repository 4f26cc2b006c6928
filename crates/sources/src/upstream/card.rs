//! What Duta's card takes from an upstream's. Addresses, sign-in and capabilities are Duta's own.

use std::collections::HashSet;

use duta_engine::ext::*;
use duta_engine::{Policy, Profile, SkillProfile};
use duta_trust::secrets::Redactor;
use duta_types::grpc::resume;
use duta_types::{AgentCard, AgentExtension, AgentSkill, Json};

use super::veil::Veil;

pub(super) fn profile(
    card: &AgentCard,
    veil: &Veil,
    redactor: &Redactor,
    policy: &Policy,
) -> Profile {
    let redacted = Json::of(card).and_then(|mut json| {
        redactor.json(&mut json);
        json.to::<AgentCard>()
    });
    let card = &redacted.unwrap_or_default();
    let mut profile = Profile::new(veil.draw_over(&card.name), veil.draw_over(&card.description));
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
    profile.provider = card.provider.clone().filter(|provider| !veil.is_in(&provider.url));
    profile.documentation_url = card.documentation_url.clone().filter(|url| !veil.is_in(url));

    let (mut uris, mut ids) = (HashSet::new(), HashSet::new());
    let extensions = card.capabilities.extensions.iter().filter(|one| can_be_relayed(one, veil));
    profile.extensions = extensions.filter(|one| uris.insert(&one.uri)).cloned().collect();
    let skills = card.skills.iter().filter(|one| !one.id.is_empty() && ids.insert(&one.id));
    profile.skills = skills.map(|one| skill(one, veil, policy)).collect();
    with_a_skill(profile, policy)
}

/// For an upstream whose card has yet to be read.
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

fn skill(stated: &AgentSkill, veil: &Veil, policy: &Policy) -> SkillProfile {
    let mut skill =
        SkillProfile::new(&stated.id, veil.draw_over(&stated.description), policy.clone());
    if !stated.name.is_empty() {
        skill.card.name = veil.draw_over(&stated.name);
    }
    skill.card.tags = stated.tags.iter().map(|tag| veil.draw_over(tag)).collect();
    skill.card.examples = stated.examples.iter().map(|text| veil.draw_over(text)).collect();
    skill.card.input_modes.clone_from(&stated.input_modes);
    skill.card.output_modes.clone_from(&stated.output_modes);
    skill
}

/// Resuming is a matter of one hop, and Duta offers its own.
fn can_be_relayed(extension: &AgentExtension, veil: &Veil) -> bool {
    let whole = serde_json::to_string(extension).unwrap_or_default();
    extension.fits_header() && extension.uri != resume::URI && !veil.is_in(&whole)
}
