//! Writes the records that publish agents, as lines of a zone file.

use std::collections::BTreeSet;

use duta_trust::{Jwk, JwkExt};
use duta_types::{AgentCard, SecurityScheme};
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use url::Url;

use crate::aid::{self, MAX_DESCRIPTION};
use crate::ans;
use crate::dan::{self, AIDISCA, AIINDEX, DanRecord, encode_index};
use crate::dane::{CertificateData, PUBLIC_KEY, WHOLE_CERTIFICATE};
use crate::dns_aid::{BAP, CAP, CAP_SHA256, INDEX, PROTOCOL, is_label};

/// The time to live that AID recommends, in seconds.
const TTL: u32 = 300;
const MAX_STRING: usize = 255;
/// How many skills a DAN record names, so that it stays small.
const MAX_CAPABILITIES: usize = 16;
const NEEDS_TLS: &str =
    "DAN and ANS name a certificate, so `public_url` must be https, with a host's name";

/// An agent to publish.
#[derive(Debug)]
pub struct ZoneAgent<'a> {
    /// Its name, which becomes a label under the domain.
    pub name: &'a str,
    /// Its card.
    pub card: &'a AgentCard,
    /// The URL at which the card is served.
    pub card_url: Url,
    /// The digest that pins the card, if it is to be pinned.
    pub digest: Option<String>,
}

/// What a registry of ANS has given an agent.
#[derive(Debug)]
pub struct AnsRegistration {
    /// Such as `1.0.0`.
    pub version: String,
    /// Its badge in the transparency log.
    pub badge: Url,
}

impl ZoneAgent<'_> {
    fn label(&self) -> String {
        self.name.to_ascii_lowercase().replace('_', "-")
    }
}

/// Writes DNS-AID records for all `agents`. AID has room for one agent, so its record names `main`,
/// with `key` if there is one.
pub fn zone(
    domain: &str,
    agents: &[ZoneAgent<'_>],
    main: Option<&ZoneAgent<'_>>,
    key: Option<&Jwk>,
) -> Result<String, String> {
    let (mut labels, mut lines) = (BTreeSet::new(), vec!["; DNS-AID".to_owned()]);
    for agent in agents {
        let label = agent.label();
        if !is_label(&label) || !labels.insert(label.clone()) {
            return Err(format!(
                "the agent {} gives no DNS label of its own; rename it",
                agent.name
            ));
        }
        lines.push(format!("{label}.{domain}. {TTL} IN SVCB {}", service(agent)?));
        lines.push(format!("{label}._agents.{domain}. {TTL} IN SVCB 0 {label}.{domain}."));
    }
    let entries = labels.iter().enumerate().map(|(index, label)| {
        format!("{}{label}:{PROTOCOL}", if index == 0 { "agents=" } else { "," })
    });
    lines.push(format!("{INDEX}.{domain}. {TTL} IN TXT {}", strings(entries)));
    if let Some(main) = main {
        let text = aid_text(main, key);
        lines.push("; AID".to_owned());
        lines.push(format!(
            "{}.{domain}. {TTL} IN TXT {}",
            aid::LABEL,
            strings(text.chars().map(String::from))
        ));
    }
    Ok(lines.join("\n"))
}

/// Writes DAN's records, in the generic form of RFC 3597, for `agents` that [`zone`] has accepted.
/// `pem` has the certificate that they are served with.
pub fn dan_zone(domain: &str, agents: &[ZoneAgent<'_>], pem: &[u8]) -> Result<String, String> {
    let line = |name: &str, kind, data: Vec<u8>| {
        format!("{name}. {TTL} IN TYPE{kind} \\# {} {}", data.len(), hex::encode(data))
    };
    let (mut names, mut lines) = (Vec::new(), vec!["; DAN".to_owned()]);
    for agent in agents {
        let mut endpoints =
            agent.card.supported_interfaces.iter().filter_map(|it| Url::parse(&it.url).ok());
        let mut capabilities =
            Vec::from_iter(agent.card.skills.iter().map(|skill| skill.id.as_str()));
        capabilities.retain(|id| !id.contains(','));
        capabilities.truncate(MAX_CAPABILITIES);
        let record = DanRecord {
            capabilities: capabilities.join(","),
            endpoint: endpoints.find(|url| url.scheme() == "https").ok_or(NEEDS_TLS)?,
            certificate: CertificateData::of(&first_certificate(pem)?, PUBLIC_KEY)?,
            card: Some(agent.card_url.clone()),
        };
        let name = names.push_mut(format!("{}.{}.{domain}", agent.label(), dan::LABEL));
        lines.push(line(name, AIDISCA, record.encode()?));
    }
    lines.push(line(&format!("{}.{domain}", dan::LABEL), AIINDEX, encode_index(&names)?));
    Ok(lines.join("\n"))
}

/// Writes the records of ANS, which belong at the host of `agent` itself.
pub fn ans_zone(
    agent: &ZoneAgent<'_>,
    registration: &AnsRegistration,
    pem: &[u8],
) -> Result<String, String> {
    let (url, version) = (&agent.card_url, registration.version.trim_start_matches('v'));
    let host =
        url.domain().filter(|_| url.scheme() == "https").ok_or(NEEDS_TLS)?.trim_end_matches('.');
    if duta_trust::ans_host(&format!("ans://v{version}.{host}")) != Some(host) {
        return Err(format!("{version:?} is not a version like 1.0.0"));
    }
    let txt = |label, text: String, url: &Url| {
        let text = format!("{text}; url={}", url.as_str().replace(';', "%3B"));
        format!("{label}.{host}. {TTL} IN TXT {}", strings(text.chars().map(String::from)))
    };
    let certificate = CertificateData::of(&first_certificate(pem)?, WHOLE_CERTIFICATE)?;
    let lines = [
        "; ANS".to_owned(),
        txt(ans::LABEL, format!("v=ans1; version=v{version}; p={PROTOCOL}; mode=direct"), url),
        txt(ans::BADGE_LABEL, format!("v=ans-badge1; version=v{version}"), &registration.badge),
        format!("_{}._tcp.{host}. {TTL} IN TLSA {certificate}", url.port().unwrap_or(443)),
    ];
    Ok(lines.join("\n"))
}

fn first_certificate(pem: &[u8]) -> Result<CertificateDer<'static>, &'static str> {
    CertificateDer::from_pem_slice(pem)
        .map_err(|_| "the certificate's file holds no PEM certificate")
}

fn service(ZoneAgent { card_url, digest, .. }: &ZoneAgent<'_>) -> Result<String, String> {
    let host =
        card_url.domain().ok_or("a record needs a host's name, and `public_url` has an address")?;
    let (host, port) =
        (host.trim_end_matches('.'), card_url.port_or_known_default().unwrap_or(443));
    let digest = digest
        .as_ref()
        .map(|digest| format!(" key{CAP_SHA256}={}", quoted(digest)))
        .unwrap_or_default();
    Ok(format!(
        "1 {host}. mandatory=alpn,port alpn={PROTOCOL} port={port} key{CAP}={}{digest} key{BAP}={}",
        quoted(card_url.as_str()),
        quoted(PROTOCOL),
    ))
}

fn aid_text(ZoneAgent { card, card_url, .. }: &ZoneAgent<'_>, key: Option<&Jwk>) -> String {
    let name = card.name.replace(|c: char| c == ';' || c.is_control(), " ");
    let name = name[..name.floor_char_boundary(MAX_DESCRIPTION)].trim();
    let url = card_url.as_str().replace(';', "%3B");
    let mut text = format!("v=aid2;p={PROTOCOL};u={url};a={}", sign_in(card));
    text.extend((!name.is_empty()).then(|| format!(";s={name}")));
    text.extend(key.map(|key| format!(";k={}", key.x())));
    text
}

/// AID's word for the first way to sign in that the card requires.
fn sign_in(card: &AgentCard) -> &'static str {
    let first = card.security_requirements.first().and_then(|it| it.schemes.keys().next());
    match first.and_then(|name| card.security_schemes.get(name)) {
        None => "none",
        Some(SecurityScheme::ApiKey(_)) => "apikey",
        Some(SecurityScheme::MutualTls(_)) => "mtls",
        Some(_) => "custom",
    }
}

/// Packs `pieces` into the strings of a TXT record. No piece is split, since some readers decode
/// each string alone.
fn strings(pieces: impl Iterator<Item = String>) -> String {
    let mut strings = vec![String::new()];
    for piece in pieces {
        match strings.last_mut().filter(|last| last.len() + piece.len() <= MAX_STRING) {
            Some(last) => last.push_str(&piece),
            None => strings.push(piece),
        }
    }
    Vec::from_iter(strings.iter().map(|it| quoted(it))).join(" ")
}

/// Quotes `text` as RFC 1035 §5.1 requires.
fn quoted(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
