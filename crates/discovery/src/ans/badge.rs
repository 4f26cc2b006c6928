//! An agent's badge: a TXT record names it, and a transparency log serves it.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use futures_util::future::join_all;
use serde_json::Value;
use url::Url;

use super::log::{LogEntry, LogKey, TransparencyLog, fingerprint, judge};
use super::{AnsError, BADGE_LABEL, Claim, Verifier};
use crate::Dns;
use crate::dns_aid::web_url;
use crate::txt::TxtFields;

/// The name that the first registries gave the record.
const OLDER_LABEL: &str = "_ra-badge";
/// An agent has one for each of its versions.
const MAX_BADGES: usize = 8;

/// A badge, whose signature has not been checked.
pub(crate) struct Badge(Value);

impl Verifier<'_> {
    pub(super) async fn check_badges(self, claim: &Claim<'_>) -> Result<(), AnsError> {
        let urls = badge_urls(self.dns, claim.host).await?;
        let trusted =
            urls.iter().filter_map(|url| Some((self.logs.iter().find(|it| it.serves(url))?, url)));
        let mut failure = (trusted.clone().count() > MAX_BADGES).then(|| {
            AnsError::Unproven(format!("only the first {MAX_BADGES} of its badges are read"))
        });
        let reads = trusted.take(MAX_BADGES).map(|(log, url)| self.read_badge(log, url));
        let mut entries = Vec::new();
        for read in join_all(reads).await {
            match read {
                Ok(entry) => entries.push(entry),
                Err(why) => failure = Some(why),
            }
        }
        let host = claim.host;
        match failure {
            // The badge that could not be read may be the one that has this certificate.
            Some(why) if !entries.iter().any(|entry| entry.lists(claim)) => Err(why),
            _ if !entries.is_empty() => judge(&entries, claim),
            _ if urls.is_empty() => {
                Err(AnsError::Unproven(format!("{BADGE_LABEL}.{host} names no badge")))
            }
            _ => {
                Err(AnsError::Unproven(format!("the badge of {host} is in no log that is trusted")))
            }
        }
    }

    async fn read_badge(self, log: &TransparencyLog, url: &Url) -> Result<LogEntry, AnsError> {
        let badge = Badge::parse(&log.read(self.connector, url.clone()).await?);
        let malformed = || AnsError::Unavailable("the log's answer is no badge".to_owned());
        let badge = badge.ok_or_else(malformed)?;
        let entry = badge.entry().ok_or_else(malformed)?;
        // The signature does not cover the status, so a revocation stands even if the keys cannot be read.
        if entry.is_in_good_standing()
            && !badge.0["signature"].is_null()
            && !badge.is_signed_by(&log.keys(self.connector).await?)
        {
            return Err(AnsError::Refused("the badge is not signed by its log".to_owned()));
        }
        Ok(entry)
    }
}

/// The badges that the records of `host` name.
pub(super) async fn badge_urls(dns: &Dns, host: &str) -> Result<Vec<Url>, AnsError> {
    for label in [BADGE_LABEL, OLDER_LABEL] {
        let name = format!("{label}.{host}");
        let answer = dns.txt_records(&name).await;
        let mut records =
            answer.map_err(|why| AnsError::Unavailable(format!("{name}: {why}")))?.records;
        // A zone's wildcard answers here too, with a record of SPF for example.
        records.retain(|text| text.to_ascii_lowercase().contains("badge"));
        let urls = Vec::from_iter(records.iter().filter_map(|text| badge_url(text)));
        match records.first() {
            None => {}
            Some(text) if urls.is_empty() => {
                let why = format!("{name} is not like \"v=ans-badge1; url=URL\": {text:?}");
                return Err(AnsError::Unproven(why));
            }
            Some(_) => return Ok(urls),
        }
    }
    Ok(Vec::new())
}

pub(crate) fn badge_url(record: &str) -> Option<Url> {
    let fields = TxtFields::parse(record).ok()?;
    let version = fields.get("v")?.to_ascii_lowercase();
    web_url(fields.get("url")?).filter(|_| ["ans-badge1", "ra-badge1"].contains(&&*version))
}

impl Badge {
    pub(crate) fn parse(body: &[u8]) -> Option<Self> {
        duta_types::decode(body).ok().map(Self)
    }

    /// Its signature is a detached JWS over its payload in canonical form (RFC 8785).
    pub(crate) fn is_signed_by(&self, keys: &[LogKey]) -> bool {
        let signed = || {
            let (header, signature) = self.0["signature"].as_str()?.split_once("..")?;
            let payload = serde_json_canonicalizer::to_vec(&self.0["payload"]).ok()?;
            Some((format!("{header}.{}", BASE64.encode(payload)), BASE64.decode(signature).ok()?))
        };
        signed()
            .is_some_and(|(text, it)| keys.iter().any(|key| key.has_signed(text.as_bytes(), &it)))
    }

    /// The first form of a badge has one certificate of each kind, and the second has lists.
    pub(crate) fn entry(&self) -> Option<LogEntry> {
        let event = &self.0["payload"]["producer"]["event"];
        let certificates = |one: &str, list: &str| {
            let stated = &event["attestations"];
            let all = stated[list].as_array().into_iter().flatten().chain([&stated[one]]);
            all.filter_map(|it| fingerprint(it["fingerprint"].as_str()?)).collect()
        };
        Some(LogEntry {
            host: event["agent"]["host"].as_str()?.to_owned(),
            status: self.0["status"].as_str()?.to_owned(),
            server_certificates: certificates("serverCert", "serverCerts"),
            identity_certificates: certificates("identityCert", "identityCerts"),
        })
    }
}
