//! Checks the card's fields: their shape, their version, and whether they agree.

use std::collections::HashSet;

use duta_trust::card::{CardError, SignedCard};
use duta_types::{AgentCard, Version};
use serde_json::Value;
use url::Url;

use super::{CardDocument, PublicCards};
use crate::catalog::card::*;
use crate::findings::FindingRecorder;
use crate::result::{CheckResult, fail, none_of, quote, skip};
use crate::session::CheckSession;
use crate::shape::{ViolationKind, Violations, v1, v03};

const REGISTRY_BYTES: usize = 10 << 10;
const BINDINGS: [&str; 3] = ["JSONRPC", "HTTP+JSON", "GRPC"];

/// Fields that say the same thing in 1.0 and in 0.3.
const EQUIVALENT_FIELDS: [[&str; 2]; 2] = [
    ["/securityRequirements", "/security"],
    ["/capabilities/extendedAgentCard", "/supportsAuthenticatedExtendedCard"],
];

type CardRule = fn(&AgentCard) -> CheckResult;

pub(super) fn check(
    session: &CheckSession<'_>,
    recorder: &FindingRecorder<'_>,
    document: &CardDocument,
) {
    let CardDocument { bytes, json, evidence, .. } = document;
    recorder.evaluate(&CARD_PLAIN_JSON, evidence, || {
        ensure!(!bytes.starts_with("\u{feff}".as_bytes()), "it starts with a byte-order mark");
        match SignedCard::parse(bytes) {
            Err(CardError::Malformed(why)) => fail(why),
            _ => Ok(()),
        }
    });
    for version in document.versions() {
        let violations =
            Violations::of(json, if version == Version::V0_3 { &v03::CARD } else { &v1::CARD });
        let recorder = session.findings.recorder(&recorder.place, version);
        recorder.record(&CARD_SHAPE, evidence, violations.result(&[ViolationKind::Shape]));
        recorder.record(&CARD_NAMES, evidence, violations.result(&[ViolationKind::Name]));
        recorder.record(&CARD_FILLED, evidence, violations.result(&[ViolationKind::Empty]));
    }
    recorder.record(&CARD_MIXED, evidence, none_of(mixed(document)));
    let why = format!("it has {} bytes", bytes.len());
    recorder.require(&CARD_SIZE, evidence, bytes.len() <= REGISTRY_BYTES, &why);
    let of_model: [(_, CardRule); _] = [
        (&CARD_VERSIONS, versions),
        (&CARD_SKILLS, skills),
        (&CARD_MODES, modes),
        (&CARD_SCHEMES, schemes),
    ];
    let card = document.model().or_else(|why| skip(format!("the card cannot be read: {why}")));
    for (check, rule) in of_model {
        recorder.record(check, evidence, card.as_ref().map_err(Clone::clone).and_then(rule));
    }
}

/// Checks that clients of 0.3, which send no version header, get a card that they can read.
pub(super) fn check_v03_readers(
    recorder: &FindingRecorder<'_>,
    PublicCards { versioned, unversioned, .. }: &PublicCards,
) {
    recorder.evaluate(&CARD_OLD_READERS, &unversioned.evidence, || {
        let is_old =
            |it: &duta_types::AgentInterface| it.protocol_version.parse() == Ok(Version::V0_3);
        let lists_old =
            versioned.model().is_ok_and(|card| card.supported_interfaces.iter().any(is_old));
        assume!(lists_old, "the card lists no interface for 0.3");
        ensure!(
            unversioned.versions().contains(&Version::V0_3),
            "the card has no url and protocolVersion"
        );
        Ok(())
    });
}

/// Describes each place where the card mixes the fields of 1.0 and 0.3.
fn mixed(document: &CardDocument) -> Vec<String> {
    let (json, versions) = (&document.json, document.versions());
    let says = |json: &Value, pointer: &str| {
        json.pointer(pointer)
            .is_some_and(|it| it == true || it.as_array().is_some_and(|it| !it.is_empty()))
    };
    let mut problems = Vec::new();
    let mut compare = |json: &Value, owner: &str, [new, old]: [&str; 2]| {
        for (version, own, other) in [(Version::V1_0, new, old), (Version::V0_3, old, new)] {
            if versions.contains(&version) && says(json, other) && !says(json, own) {
                let [own, other] = [own, other].map(|pointer| pointer[1..].replace('/', "."));
                problems.push(format!(
                    "{owner} has {other}, where readers of {version} look for {own}"
                ));
            }
        }
    };
    EQUIVALENT_FIELDS.into_iter().for_each(|pair| compare(json, "it", pair));
    for (index, skill) in json["skills"].as_array().into_iter().flatten().enumerate() {
        compare(skill, &format!("skills[{index}]"), EQUIVALENT_FIELDS[0]);
    }
    if versions == [Version::V1_0] {
        let old = ["url", "preferredTransport", "additionalInterfaces", "protocolVersion"];
        let stray = old.into_iter().filter(|name| !json[name].is_null());
        problems.extend(stray.map(|name| format!("it is a card of 1.0, with {name} from 0.3")));
    }
    let stated = json["protocolVersion"].as_str().unwrap_or_default();
    if versions == [Version::V0_3] && stated.starts_with("1.") {
        problems.push(format!("it says {}, but has url for supportedInterfaces", quote(stated)));
    }
    problems
}

fn versions(card: &AgentCard) -> CheckResult {
    assume!(!card.supported_interfaces.is_empty(), "the card has no interface");
    none_of(card.supported_interfaces.iter().flat_map(|interface| {
        let (binding, version) = (&interface.protocol_binding, &interface.protocol_version);
        let is_binding = BINDINGS.contains(&&**binding) || Url::parse(binding).is_ok();
        let numbers = Vec::from_iter(version.split('.').map(str::parse::<u16>));
        // A patch number is allowed for 0.3, whose own specification writes 0.3.0.
        let is_version =
            matches!(numbers[..], [Ok(1..), Ok(_)] | [Ok(0), Ok(3)] | [Ok(0), Ok(3), Ok(_)]);
        let binding = (!is_binding).then(|| format!("{} is no binding", quote(binding)));
        binding
            .into_iter()
            .chain((!is_version).then(|| format!("{} is no current version", quote(version))))
    }))
}

fn skills(card: &AgentCard) -> CheckResult {
    assume!(!card.skills.is_empty(), "the card has no skill");
    let mut ids = HashSet::new();
    let repeated = card.skills.iter().filter(|skill| !ids.insert(&skill.id));
    none_of(repeated.map(|skill| format!("{} is there twice", quote(&skill.id))))
}

fn modes(card: &AgentCard) -> CheckResult {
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

fn schemes(card: &AgentCard) -> CheckResult {
    let of_skills = card.skills.iter().flat_map(|skill| &skill.security_requirements);
    let named = card.security_requirements.iter().chain(of_skills).flat_map(|it| it.schemes.keys());
    let named = std::collections::BTreeSet::from_iter(named);
    assume!(!named.is_empty(), "the card asks for no sign-in");
    let unknown = named.into_iter().filter(|name| !card.security_schemes.contains_key(*name));
    none_of(unknown.map(|name| format!("{} is required, and not declared", quote(name))))
}
