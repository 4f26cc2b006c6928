//! The card's fields: their shape, their version, and whether they agree.

use std::collections::HashSet;

use duta_trust::card::{CardError, SignedCard};
use duta_types::{AgentCard, Version};
use serde_json::Value;
use url::Url;

use super::{Cards, Document};
use crate::catalog::card::*;
use crate::guest::Guest;
use crate::notebook::Page;
use crate::shape::{Flaw, Flaws, v1, v03};
use crate::verdict::{Verdict, fail, none_of, quote, skip};

const REGISTRY_BYTES: usize = 10 << 10;
const BINDINGS: [&str; 3] = ["JSONRPC", "HTTP+JSON", "GRPC"];

/// Fields that say the same thing in 1.0 and in 0.3.
const TWINS: [[&str; 2]; 2] = [
    ["/securityRequirements", "/security"],
    ["/capabilities/extendedAgentCard", "/supportsAuthenticatedExtendedCard"],
];

type Judgement = fn(&AgentCard) -> Verdict;

pub(super) fn judge(guest: &Guest<'_>, page: &Page<'_>, document: &Document) {
    let Document { bytes, json, evidence, .. } = document;
    page.judge(&CARD_PLAIN_JSON, evidence, || {
        ensure!(!bytes.starts_with("\u{feff}".as_bytes()), "it starts with a byte-order mark");
        match SignedCard::parse(bytes) {
            Err(CardError::Malformed(why)) => fail(why),
            _ => Ok(()),
        }
    });
    for version in document.versions() {
        let flaws = Flaws::of(json, if version == Version::V0_3 { &v03::CARD } else { &v1::CARD });
        let page = guest.notebook.page(&page.place, version);
        page.note(&CARD_SHAPE, evidence, flaws.verdict(&[Flaw::Shape]));
        page.note(&CARD_NAMES, evidence, flaws.verdict(&[Flaw::Name]));
        page.note(&CARD_FILLED, evidence, flaws.verdict(&[Flaw::Empty]));
    }
    page.note(&CARD_MIXED, evidence, none_of(mixed(document)));
    page.judge(&CARD_SIZE, evidence, || {
        ensure!(bytes.len() <= REGISTRY_BYTES, "it has {} bytes", bytes.len());
        Ok(())
    });
    let of_model: [(_, Judgement); _] = [
        (&CARD_VERSIONS, versions),
        (&CARD_SKILLS, skills),
        (&CARD_MODES, modes),
        (&CARD_SCHEMES, schemes),
    ];
    let card = document.model().or_else(|why| skip(format!("the card cannot be read: {why}")));
    for (check, judgement) in of_model {
        page.note(check, evidence, card.as_ref().map_err(Clone::clone).and_then(judgement));
    }
}

/// Clients of 0.3 state no version.
pub(super) fn judge_old_readers(page: &Page<'_>, Cards { new, plain, .. }: &Cards) {
    page.judge(&CARD_OLD_READERS, &plain.evidence, || {
        let is_old =
            |it: &duta_types::AgentInterface| it.protocol_version.parse() == Ok(Version::V0_3);
        let lists_old = new.model().is_ok_and(|card| card.supported_interfaces.iter().any(is_old));
        assume!(lists_old, "the card lists no interface for 0.3");
        ensure!(
            plain.versions().contains(&Version::V0_3),
            "the card has no url and protocolVersion"
        );
        Ok(())
    });
}

fn mixed(document: &Document) -> Vec<String> {
    let (json, versions) = (&document.json, document.versions());
    let says = |json: &Value, pointer: &str| {
        json.pointer(pointer)
            .is_some_and(|it| it == true || it.as_array().is_some_and(|it| !it.is_empty()))
    };
    let mut faults = Vec::new();
    let mut compare = |json: &Value, owner: &str, [new, old]: [&str; 2]| {
        for (version, own, other) in [(Version::V1_0, new, old), (Version::V0_3, old, new)] {
            if versions.contains(&version) && says(json, other) && !says(json, own) {
                let [own, other] = [own, other].map(|pointer| pointer[1..].replace('/', "."));
                faults.push(format!(
                    "{owner} has {other}, where readers of {version} look for {own}"
                ));
            }
        }
    };
    TWINS.into_iter().for_each(|twins| compare(json, "it", twins));
    for (index, skill) in json["skills"].as_array().into_iter().flatten().enumerate() {
        compare(skill, &format!("skills[{index}]"), TWINS[0]);
    }
    if versions == [Version::V1_0] {
        let old = ["url", "preferredTransport", "additionalInterfaces", "protocolVersion"];
        let stray = old.into_iter().filter(|name| !json[name].is_null());
        faults.extend(stray.map(|name| format!("it is a card of 1.0, with {name} from 0.3")));
    }
    let stated = json["protocolVersion"].as_str().unwrap_or_default();
    if versions == [Version::V0_3] && stated.starts_with("1.") {
        faults.push(format!("it says {}, but has url for supportedInterfaces", quote(stated)));
    }
    faults
}

fn versions(card: &AgentCard) -> Verdict {
    assume!(!card.supported_interfaces.is_empty(), "the card has no interface");
    none_of(card.supported_interfaces.iter().flat_map(|interface| {
        let (binding, version) = (&interface.protocol_binding, &interface.protocol_version);
        let is_binding = BINDINGS.contains(&&**binding) || Url::parse(binding).is_ok();
        let numbers = Vec::from_iter(version.split('.').map(str::parse::<u16>));
        // 0.3 itself writes 0.3.0.
        let is_version =
            matches!(numbers[..], [Ok(1..), Ok(_)] | [Ok(0), Ok(3)] | [Ok(0), Ok(3), Ok(_)]);
        let binding = (!is_binding).then(|| format!("{} is no binding", quote(binding)));
        binding
            .into_iter()
            .chain((!is_version).then(|| format!("{} is no current version", quote(version))))
    }))
}

fn skills(card: &AgentCard) -> Verdict {
    assume!(!card.skills.is_empty(), "the card has no skill");
    let mut ids = HashSet::new();
    let repeated = card.skills.iter().filter(|skill| !ids.insert(&skill.id));
    none_of(repeated.map(|skill| format!("{} is there twice", quote(&skill.id))))
}

fn modes(card: &AgentCard) -> Verdict {
    let of_skills = card.skills.iter().flat_map(|it| [&it.input_modes, &it.output_modes]);
    let lists =
        [&card.default_input_modes, &card.default_output_modes].into_iter().chain(of_skills);
    let mut seen = HashSet::new();
    let odd =
        lists.flatten().filter(|mode| seen.insert(*mode) && mode.parse::<mime::Mime>().is_err());
    none_of(odd.map(|mode| format!("{} is no media type", quote(mode))))?;
    assume!(!seen.is_empty(), "the card has no modes");
    Ok(())
}

fn schemes(card: &AgentCard) -> Verdict {
    let of_skills = card.skills.iter().flat_map(|skill| &skill.security_requirements);
    let named = card.security_requirements.iter().chain(of_skills).flat_map(|it| it.schemes.keys());
    let named = std::collections::BTreeSet::from_iter(named);
    assume!(!named.is_empty(), "the card asks for no sign-in");
    let unknown = named.into_iter().filter(|name| !card.security_schemes.contains_key(*name));
    none_of(unknown.map(|name| format!("{} is required, and not declared", quote(name))))
}
