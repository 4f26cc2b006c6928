//! Recognises an agent of ADP (draft-pro-adp-agent-discovery-03), which has a protocol of its own.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_net::{UrlSource, display_url};
use rustls_pki_types::SubjectPublicKeyInfoDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use crate::dns_aid::https_url;
use crate::fetch::fetch;
use crate::txt::TxtFields;
use crate::{DiscoveryMethod, DomainSearch, aid};

/// What comes before the 32 bytes of an Ed25519 key in its SPKI (RFC 8410).
const ED25519_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const MAX_RECORDS: usize = 4;

/// The TXT record at `_agent`.
pub(crate) struct AdpRecord {
    fingerprint: String,
    pub(crate) document: Url,
}

#[derive(Deserialize)]
pub(crate) struct AdpDocument {
    protocol: String,
    identity: AdpIdentity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdpIdentity {
    domain: String,
    #[serde(default)]
    name: String,
    public_key: AdpKey,
}

#[derive(Deserialize)]
struct AdpKey {
    fingerprint: String,
    /// In PEM.
    #[serde(default)]
    full: String,
}

impl DomainSearch<'_> {
    /// Whatever this finds is a problem, since it is no agent that Duta can call.
    pub(crate) async fn adp(&self) {
        let Some(domain) = self.domain.name() else { return };
        let name = format!("{}.{domain}", aid::LABEL);
        // AID asks for the same records, and reports a failure.
        let Ok(answer) = self.dns.txt_records(&name).await else { return };
        let texts =
            Vec::from_iter(answer.records.iter().filter(|text| is_adp(text)).take(MAX_RECORDS));
        for text in &texts {
            let (Ok(found) | Err(found)) = self.follow_adp_record(domain, text).await;
            self.report(DiscoveryMethod::Adp, &name, found);
        }
        if texts.is_empty()
            && let Ok(url) = self.domain.url().join("/.well-known/agent.json")
            && let Ok(fetched) = fetch(self.connector, &url, UrlSource::Operator).await
            && let Some(document) = AdpDocument::parse(&fetched.body)
        {
            self.report(
                DiscoveryMethod::Adp,
                display_url(&url),
                document.describe("No record names its key"),
            );
        }
    }

    async fn follow_adp_record(&self, domain: &str, text: &str) -> Result<String, String> {
        let record = AdpRecord::parse(text)?;
        let fetched = fetch(self.connector, &record.document, UrlSource::Untrusted).await;
        let fetched = fetched.map_err(|failure| {
            let why = failure.into_cause();
            format!("it is for ADP, which is not A2A, and its document was not read: {why}")
        })?;
        let document = AdpDocument::parse(&fetched.body);
        let document =
            document.ok_or_else(|| format!("{} is no ADP document", display_url(&fetched.url)))?;
        document.check(domain, &record)?;
        Ok(document.describe("Its key is the one that the record names"))
    }
}

pub(crate) fn is_adp(text: &str) -> bool {
    text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("v=adp"))
}

impl AdpRecord {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let fields = TxtFields::parse(text)?;
        let required = |key| fields.get(key).ok_or_else(|| format!("the ADP record has no {key}"));
        let version = required("v")?;
        if !["ADP1", "ADP1.0", "ADP1.1"].contains(&version) {
            return Err(format!("{version:?} is not a version of ADP that Duta knows"));
        }
        let document = https_url(required("wk")?);
        Ok(Self {
            fingerprint: required("pk")?.to_owned(),
            document: document.map_err(|why| format!("the ADP record's wk {why}"))?,
        })
    }
}

impl AdpDocument {
    pub(crate) fn parse(body: &[u8]) -> Option<Self> {
        duta_types::decode::<Self>(body)
            .ok()
            .filter(|document| document.protocol.starts_with("ADP"))
    }

    fn check(&self, domain: &str, record: &AdpRecord) -> Result<(), String> {
        let AdpIdentity { domain: stated, public_key, .. } = &self.identity;
        if !stated.eq_ignore_ascii_case(domain) {
            return Err(format!("its ADP document is that of {stated:?}"));
        }
        let fingerprint = self.fingerprint().ok_or("its ADP document has no Ed25519 key")?;
        match [&record.fingerprint, &public_key.fingerprint] == [&fingerprint; 2] {
            true => Ok(()),
            false => {
                Err("the key in its ADP document is not the one that the record names".to_owned())
            }
        }
    }

    /// That of the key itself, whatever the document says that it is.
    pub(crate) fn fingerprint(&self) -> Option<String> {
        let key = SubjectPublicKeyInfoDer::from_pem_slice(self.identity.public_key.full.as_bytes())
            .ok()?;
        let key = key.strip_prefix(ED25519_PREFIX).filter(|key| key.len() == 32)?;
        Some(format!("ed25519:{}", BASE64.encode(Sha256::digest(key))))
    }

    fn describe(&self, key: &str) -> String {
        let name = duta_types::clip(&self.identity.name, 100);
        format!("{name:?} is an ADP agent, and does not speak A2A. {key}")
    }
}
