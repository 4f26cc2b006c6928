//! From an agent's profile and the server's settings to what its card says.

use duta_engine::{Policy, Profile, SkillProfile};
use duta_types::{AgentCard, AgentSkill, SecurityRequirement, SecurityScheme};

use crate::admission::KEY_HEADER;
use crate::{Auth, Settings};

const SCHEMES: [&str; 2] = ["apiKey", "bearer"];

/// The card, less its interfaces and schemas.
pub(super) fn template(mut profile: Profile, settings: &Settings) -> AgentCard {
    let auth = &settings.auth;
    if profile.skills.is_empty() {
        // The protocol wants at least one. Nothing is known of its policy, so it claims the least.
        let mut whole = SkillProfile::new("default", &profile.description, Policy::effects());
        whole.card.name.clone_from(&profile.name);
        profile.skills.push(whole);
    }
    let mut card = AgentCard::default();
    card.skills =
        profile.skills.into_iter().map(|one| skill(one, &profile.input_modes, auth)).collect();
    card.name = profile.name;
    card.description = profile.description;
    card.version = profile.version;
    card.provider = profile.provider;
    card.documentation_url = profile.documentation_url;
    card.default_input_modes = profile.input_modes;
    card.default_output_modes = profile.output_modes;
    card.capabilities.streaming = Some(true);
    card.capabilities.push_notifications = Some(settings.webhooks);
    // It must be behind a sign-in (§13.3), so there is none where nobody can sign in.
    card.capabilities.extended_agent_card = auth.has_keys().then_some(true);
    card.capabilities.extensions = profile.extensions;
    if auth.has_keys() || card.skills.iter().any(|skill| !skill.security_requirements.is_empty()) {
        let schemes = [SecurityScheme::api_key_header(KEY_HEADER), SecurityScheme::bearer()];
        card.security_schemes = SCHEMES.map(str::to_owned).into_iter().zip(schemes).collect();
    }
    if auth.is_configured() && !auth.is_public() {
        card.security_requirements = requirements(&[]);
    }
    card
}

fn skill(profile: SkillProfile, input_modes: &[String], auth: &Auth) -> AgentSkill {
    let typed = profile.input_schema.as_ref().map(|_| profile.media_type());
    let SkillProfile { mut card, policy, .. } = profile;
    if let Some(typed) = typed {
        if card.input_modes.is_empty() {
            card.input_modes = input_modes.to_vec();
        }
        card.input_modes.push(typed);
    }
    if auth.is_configured() && !(auth.is_public() && policy.is_public()) {
        card.security_requirements = requirements(policy.required_scopes());
    }
    card
}

/// Either scheme will do.
fn requirements(scopes: &[String]) -> Vec<SecurityRequirement> {
    SCHEMES.map(|scheme| SecurityRequirement::new(scheme, scopes.to_vec())).into()
}
