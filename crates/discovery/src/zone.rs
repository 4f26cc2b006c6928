//! Writes the records that publish agents, as lines of a zone file.

use std::collections::BTreeSet;

use duta_trust::{Jwk, JwkExt};
use duta_types::{AgentCard, SecurityScheme};
use url::Url;

use crate::aid::{self, MAX_DESCRIPTION};
use crate::dns_aid::{BAP, CAP, CAP_SHA256, INDEX, PROTOCOL, is_label};

/// The time to live that AID recommends, in seconds.
const TTL: u32 = 300;
const MAX_STRING: usize = 255;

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
        let label = agent.name.to_ascii_lowercase().replace('_', "-");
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
