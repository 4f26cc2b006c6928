//! The compact card, which lists the built-in skills in place of the agent's own, and which fits a
//! registry whatever the agent's names and settings are.

use duta_types::listing::SEARCH;
use duta_types::{AgentCard, AgentSkill, SecurityScheme, clip, v03};

use super::normalize::flow_scopes;
use crate::listing::{self, COMPACT_BYTES};

/// Two signatures by each of two keys, so that a rotation changes nothing else.
const SIGNATURES: usize = 4;
const SIGNATURE_BYTES: usize = 375;
/// The length of a URL for which that size holds. Each signature names the keys' URL in base64.
const USUAL_URL_BYTES: usize = 60;
const GROUPS_BYTES: usize = 1_000;

/// The ways to make a card smaller, from the least loss to the greatest.
const REDUCTIONS: [fn(&mut AgentCard); 6] = [
    |card| shorten(card, 2_000),
    drop_tables,
    drop_scopes,
    |card| card.skills.iter_mut().for_each(|skill| skill.examples.truncate(1)),
    |card| shorten(card, 400),
    drop_optional,
];

/// How large the unsigned card of the agent at `url` may be.
pub(super) fn room(url: &str) -> usize {
    let longer = url.len().saturating_sub(USUAL_URL_BYTES).div_ceil(3) * 4;
    COMPACT_BYTES.saturating_sub(SIGNATURES * (SIGNATURE_BYTES + longer))
}

/// Makes the compact form of `card`, which has the built-in skills. `own` are the skills that it
/// stands for, and `complete` adds what depends on the agent's `url`.
pub(super) fn card<'a>(
    mut card: AgentCard,
    own: impl Iterator<Item = &'a AgentSkill>,
    url: &str,
    complete: impl Fn(AgentCard) -> AgentCard,
) -> AgentCard {
    if let Some(search) = card.skills.iter_mut().find(|skill| skill.id == SEARCH) {
        let overview = listing::overview(own, GROUPS_BYTES);
        search.description += &format!("\n\nThe agent has {overview} Call each by its id.");
    }
    for reduce in REDUCTIONS {
        let whole = complete(card.clone());
        if v03::card_for_both(&whole).to_string().len() <= room(url) {
            return whole;
        }
        reduce(&mut card);
    }
    complete(card)
}

/// Cuts the agent's own texts. The last paragraph of the description says how to call, so it stays.
fn shorten(card: &mut AgentCard, bytes: usize) {
    let cut =
        |text: &str, bytes| clip(text, text[..text.floor_char_boundary(bytes)].chars().count());
    card.description = match card.description.rsplit_once("\n\n") {
        Some((purpose, usage)) => format!("{}\n\n{}", cut(purpose, bytes), cut(usage, 2 * bytes)),
        None => cut(&card.description, 2 * bytes),
    };
    card.name = cut(&card.name, bytes / 4);
    card.version = cut(&card.version, bytes / 4);
}

/// Drops the parameters of extensions that have an entry for each skill, such as prices.
fn drop_tables(card: &mut AgentCard) {
    for extension in &mut card.capabilities.extensions {
        extension.params.retain(|_, value| value.as_str().len() <= 500);
    }
}

/// Only the scopes that the card itself requires are put back when it is completed.
fn drop_scopes(card: &mut AgentCard) {
    for scheme in card.security_schemes.values_mut() {
        if let SecurityScheme::OAuth2(oauth) = scheme {
            flow_scopes(&mut oauth.flows).for_each(|scopes| scopes.clear());
        }
    }
}

fn drop_optional(card: &mut AgentCard) {
    (card.provider, card.documentation_url) = (None, None);
    card.capabilities.extensions.retain(|extension| extension.required);
    card.default_input_modes.truncate(8);
    card.default_output_modes.truncate(8);
    // The requirements of the card as a whole still hold for these skills.
    card.skills.iter_mut().for_each(|skill| skill.security_requirements.clear());
}
