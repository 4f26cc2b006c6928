//! Builds a card from an agent's profile and the server's settings.

use duta_engine::ext::*;
use duta_engine::{Policy, Profile, SkillProfile};
use duta_types::{AgentCard, AgentSkill};

use super::security::CardSecurity;
use crate::Settings;
use crate::admission::AuthConfig;

/// The card without its interfaces and schemas.
pub(super) fn template(
    mut profile: Profile,
    settings: &Settings,
    auth_config: &AuthConfig,
) -> AgentCard {
    let security = CardSecurity::new(auth_config, &profile.skills);
    if profile.skills.is_empty() {
        // The agent's policy is not known, so the stand-in skill is marked as having effects.
        let whole = SkillProfile::whole(&profile.name, &profile.description, Policy::effects());
        profile.skills.push(whole);
    }
    let mut card = AgentCard::default();
    card.skills =
        profile.skills.into_iter().map(|one| skill(one, &profile.input_modes, &security)).collect();
    card.name = profile.name;
    card.description = profile.description;
    card.version = profile.version;
    card.provider = profile.provider;
    card.documentation_url = profile.documentation_url;
    card.default_input_modes = profile.input_modes;
    card.default_output_modes = profile.output_modes;
    card.capabilities.streaming = Some(true);
    card.capabilities.push_notifications = Some(settings.webhooks);
    // The extended card must be behind a sign-in (§13.3), so there is none where nobody can sign
    // in.
    card.capabilities.extended_agent_card = auth_config.has_sign_in().then_some(true);
    card.capabilities.extensions = profile.extensions;
    card.security_requirements = security.requirements(&Policy::read_only());
    let needs_sign_in = card.skills.iter().any(|skill| !skill.security_requirements.is_empty());
    if auth_config.has_sign_in() || needs_sign_in {
        card.security_schemes = security.schemes.into_iter().collect();
    }
    card
}

fn skill(profile: SkillProfile, input_modes: &[String], security: &CardSecurity) -> AgentSkill {
    let typed = profile.input_schema.as_ref().map(|_| profile.media_type());
    let SkillProfile { mut card, policy, .. } = profile;
    if let Some(typed) = typed {
        if card.input_modes.is_empty() {
            card.input_modes = input_modes.to_vec();
        }
        card.input_modes.push(typed);
    }
    // These tags state the policy that the server enforces, whatever an upstream or a document has
    // said.
    card.tags.retain(|tag| tag != AgentSkill::READ_ONLY && tag != AgentSkill::EFFECTS);
    card.tags.push(
        if policy.is_read_only() { AgentSkill::READ_ONLY } else { AgentSkill::EFFECTS }.into(),
    );
    card.security_requirements = security.requirements(&policy);
    card
}
