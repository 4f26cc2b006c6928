//! Finds an agent by AID: one TXT record at `_agent`, which may name a key that the endpoint must
//! prove that it holds.

use std::collections::BTreeMap;

use duta_client::card_urls;
use duta_net::{Request, UrlSource, display_url};
use duta_trust::endpoint_proof::{EndpointProof, ProofChallenge};
use duta_trust::{Jwk, JwkExt};
use duta_types::Timestamp;
use url::Url;

use crate::adp::is_adp;
use crate::dns_aid::{PROTOCOL, https_url};
use crate::fetch::{TIMEOUT, fetch_request};
use crate::txt::TxtFields;
use crate::{DiscoveredAgent, DiscoveryMethod, Dnssec, DomainSearch};

pub(crate) const LABEL: &str = "_agent";
pub(crate) const MAX_DESCRIPTION: usize = 60;
const KEYS: [[&str; 2]; 9] = [
    ["v", "version"],
    ["u", "uri"],
    ["p", "proto"],
    ["a", "auth"],
    ["s", "desc"],
    ["d", "docs"],
    ["e", "dep"],
    ["k", "pka"],
    ["i", "kid"],
];

#[derive(Debug)]
pub(crate) struct AidRecord {
    version: u8,
    /// The agent's URL, or `None` if the record is for another protocol.
    pub(crate) url: Option<Url>,
    key: Option<Jwk>,
    has_aid1_key: bool,
    withdrawn_at: Option<Timestamp>,
}

impl DomainSearch<'_> {
    pub(crate) async fn aid(&self) {
        let Some(domain) = self.domain.name() else { return };
        let name = format!("{LABEL}.{domain}");
        let answer = match self.dns.txt_records(&name).await {
            Ok(answer) => answer,
            Err(why) => return self.report(DiscoveryMethod::Aid, name, why),
        };
        // ADP keeps its own records under the same name.
        let texts = Vec::from_iter(answer.records.iter().filter(|it| !is_adp(it)));
        if texts.is_empty() {
            return self.aid_fallback(domain).await;
        }
        let mut records = Vec::new();
        for text in texts {
            match AidRecord::parse(text) {
                Ok(record) => records.push(record),
                Err(why) => self.report(DiscoveryMethod::Aid, &name, format!("{why}: {text:?}")),
            }
        }
        let newest = records.iter().map(|record| record.version).max();
        records.retain(|record| Some(record.version) == newest);
        match &records[..] {
            [] => {}
            [record] => self.follow_aid_record(domain, name, record, Some(answer.dnssec)).await,
            several => {
                let why = format!(
                    "it has {} valid records of one version, which conflict",
                    several.len()
                );
                self.report(DiscoveryMethod::Aid, name, why);
            }
        }
    }

    /// Reads the record from a JSON document, for a domain whose owner cannot add it to DNS.
    async fn aid_fallback(&self, domain: &str) {
        let Ok(url) = self.domain.url().join("/.well-known/agent") else { return };
        let Ok(fetched) =
            fetch_request(self.connector, Request::get(url.clone()), UrlSource::Operator).await
        else {
            return;
        };
        let Ok(fields) = duta_types::decode::<BTreeMap<String, String>>(&fetched.body) else {
            return;
        };
        match AidRecord::from_pairs(fields.iter().map(|(key, value)| (&**key, &**value))) {
            Ok(record) => self.follow_aid_record(domain, display_url(&url), &record, None).await,
            Err(why) => self.report(DiscoveryMethod::Aid, display_url(&url), why),
        }
    }

    async fn follow_aid_record(
        &self,
        domain: &str,
        name: String,
        record: &AidRecord,
        dnssec: Option<Dnssec>,
    ) {
        let report = |why: String| self.report(DiscoveryMethod::Aid, &name, why);
        let Some(url) = &record.url else {
            return report(format!("its protocol is not {PROTOCOL}"));
        };
        match record.withdrawn_at {
            Some(end) if end <= Timestamp::now() => {
                return report(format!("it was withdrawn on {end}"));
            }
            Some(end) => report(format!("it will be withdrawn on {end}")),
            None => {}
        }
        if record.has_aid1_key {
            return report(
                "Duta does not check the key proof of aid1; ask for a record of aid2".to_owned(),
            );
        }
        let key_proof = match &record.key {
            Some(key) => match self.verify_key_proof(url, key, domain).await {
                Ok(proof) => Some(proof),
                Err(why) => return report(format!("its key proof failed: {why}")),
            },
            None => None,
        };
        let likely = card_urls(url).into_iter().find(|it| it.path().ends_with(".json"));
        let agent = DiscoveredAgent::at(DiscoveryMethod::Aid, name, likely.unwrap_or(url.clone()));
        let agent = DiscoveredAgent { dnssec, key_proof, ..agent };
        self.add(agent, self.card(url, UrlSource::Untrusted).await).await;
    }

    async fn verify_key_proof(
        &self,
        url: &Url,
        key: &Jwk,
        domain: &str,
    ) -> Result<EndpointProof, String> {
        let challenge = ProofChallenge::new(key, domain);
        let request = Request::get(url.clone()).headers(challenge.headers()).timeout(TIMEOUT);
        let reply = self.connector.send(request, UrlSource::Untrusted).await;
        let reply = reply.map_err(|why| format!("the endpoint could not be asked: {why}"))?;
        if reply.status().is_redirection() {
            return Err("the endpoint redirects".to_owned());
        }
        Ok(challenge.verify(url, reply.status(), reply.headers(), Timestamp::now())?)
    }
}

impl AidRecord {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::from_pairs(TxtFields::parse(text)?.pairs())
    }

    fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, String> {
        let mut fields = BTreeMap::new();
        for (key, value) in pairs {
            let known = KEYS
                .iter()
                .find(|names| names.iter().any(|it| it.eq_ignore_ascii_case(key.trim())));
            if let Some([short, long]) = known
                && fields.insert(*short, value.trim()).is_some()
            {
                return Err(format!("it has {short} or {long} twice"));
            }
        }
        let field = |key| fields.get(key).copied();
        let required =
            |key| field(key).filter(|it| !it.is_empty()).ok_or(format!("it has no {key}"));
        let version = match required("v")? {
            "aid1" => 1,
            "aid2" if field("i").is_some() => return Err("aid2 has no i or kid".to_owned()),
            "aid2" => 2,
            _ => return Err("its version is neither aid1 nor aid2".to_owned()),
        };
        if field("s").is_some_and(|it| it.len() > MAX_DESCRIPTION) {
            return Err(format!("its description is longer than {MAX_DESCRIPTION} bytes"));
        }
        let https = https_url(required("u")?).map_err(|why| format!("its u {why}"));
        let key = field("k").filter(|_| version == 2);
        let withdrawn_at = field("e").map(str::parse::<Timestamp>);
        Ok(Self {
            version,
            url: (required("p")? == PROTOCOL).then_some(https).transpose()?,
            key: key
                .map(|key| Jwk::from_ed25519_x(key).ok_or("its k is no Ed25519 key in base64url"))
                .transpose()?,
            has_aid1_key: version == 1 && field("k").is_some(),
            withdrawn_at: withdrawn_at.transpose().map_err(|_| "its e is no time")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_read_however_it_is_spaced_and_a_wrong_one_says_what_is_wrong() {
        let record =
            AidRecord::parse(" Version = aid2 ; U=https://a.example/x?y=1; proto=a2a;other=1;")
                .unwrap();
        assert_eq!(record.url.unwrap().as_str(), "https://a.example/x?y=1");
        assert_eq!(AidRecord::parse("v=aid2;u=npx:tool;p=local").unwrap().url, None);
        for (more, why) in [
            ("uri=https://b.example", "twice"),
            ("i=g1", "no i or kid"),
            ("k=z6Mk", "Ed25519"),
            ("e=soon", "no time"),
            ("junk", "KEY=VALUE"),
            (&format!("s={}", "é".repeat(31)), "60 bytes"),
        ] {
            let error =
                AidRecord::parse(&format!("v=aid2;u=https://a.example;p=a2a;{more}")).unwrap_err();
            assert!(error.contains(why), "{more}: {error}");
        }
        for wrong in
            ["v=aid2;p=a2a", "v=aid2;p=a2a;u=http://a.example", "v=aid3;p=a2a;u=https://a.example"]
        {
            assert!(AidRecord::parse(wrong).is_err(), "{wrong}");
        }
    }
}
