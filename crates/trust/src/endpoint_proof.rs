//! AID's key proof (its Appendix B): an endpoint signs its reply to a client's nonce, with the key
//! that a DNS record names.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_types::Timestamp;
use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderValue, StatusCode};
use sfv::{BareItem, FieldType, InnerList, ListEntry};
use url::{Position, Url};

use crate::http_signature::{RequestTarget, bytes, dictionary, field, member, text};
use crate::{Jwk, KeyPurpose, Keyring};

const LABEL: &str = "aid-pka";
const TAG: &str = "aid-pka-v2";
const DOMAIN: &str = "aid-domain";
const ACCEPT_SIGNATURE: &str = "accept-signature";
const UNBOUND: &str = r#"("@method";req "@target-uri";req "@authority";req "@status")"#;
const BOUND: &str =
    r#"("@method";req "@target-uri";req "@authority";req "aid-domain";req "@status")"#;
/// In seconds: how long a proof of ours lasts, the longest that any may, and how far clocks may differ.
const LIFETIME: i64 = 60;
const MAX_LIFETIME: i64 = 300;
const SKEW: i64 = 30;
const MAX_NONCE: usize = 256;

/// A request for a proof.
#[derive(Debug)]
pub struct ProofChallenge<'a> {
    key: &'a Jwk,
    domain: &'a str,
    nonce: String,
}

/// What a good proof shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointProof {
    /// The endpoint has the key.
    Unbound,
    /// The endpoint has the key, and also agrees to be the domain's agent.
    Bound,
}

impl<'a> ProofChallenge<'a> {
    /// Makes a challenge for the DNS record at `domain`, which names `key`.
    pub fn new(key: &'a Jwk, domain: &'a str) -> Self {
        let mut nonce = [0; 32];
        aws_lc_rs::rand::fill(&mut nonce).expect("the system has randomness");
        Self { key, domain, nonce: BASE64.encode(nonce) }
    }

    /// The headers of a `GET`, which must follow no redirect.
    pub fn headers(&self) -> HeaderMap {
        let asked = format!("{BOUND};created;expires{}", parameters(self.key, &self.nonce));
        let mut headers =
            HeaderMap::from_iter([(CACHE_CONTROL, HeaderValue::from_static("no-store"))]);
        for (name, value) in
            [(ACCEPT_SIGNATURE, field(LABEL, &asked).ok()), (DOMAIN, self.domain.parse().ok())]
        {
            value.map(|value| headers.insert(name, value));
        }
        headers
    }

    /// Checks the reply from `url`, of any status.
    pub fn verify(
        &self,
        url: &Url,
        status: StatusCode,
        headers: &HeaderMap,
        now: Timestamp,
    ) -> Result<EndpointProof, &'static str> {
        let input = stated(headers, "signature-input").ok_or("the endpoint gave no proof")?;
        let serialised = |list| vec![ListEntry::InnerList(list)].serialize().unwrap_or_default();
        let proof = match &*serialised(InnerList::new(input.items.clone())) {
            UNBOUND => EndpointProof::Unbound,
            BOUND => EndpointProof::Bound,
            _ => return Err("the proof covers other parts of the request than it must"),
        };
        if text(&input, "nonce") != Some(&self.nonce) {
            return Err("the proof answers another challenge");
        }
        if text(&input, "keyid") != Some(&self.key.thumbprint())
            || !text(&input, "alg").is_some_and(|alg| alg.eq_ignore_ascii_case("ed25519"))
        {
            return Err("the proof is by another key");
        }
        let time = |name| input.params.get(name).and_then(BareItem::as_integer).map(i64::from);
        let is_fresh = time("created").zip(time("expires")).is_some_and(|(created, expires)| {
            (1..=MAX_LIFETIME).contains(&(expires - created))
                && (created - SKEW..=expires + SKEW).contains(&(now.millis() / 1000))
        });
        if !is_fresh {
            return Err("the proof is too old, or from the future; check both clocks");
        }
        let directives = headers.get_all(CACHE_CONTROL).iter().filter_map(|it| it.to_str().ok());
        let mut directives = directives.flat_map(|it| it.split(','));
        if !directives.any(|it| it.trim().eq_ignore_ascii_case("no-store")) {
            return Err("the proof came without Cache-Control: no-store");
        }
        let domain = (proof == EndpointProof::Bound).then_some(self.domain);
        let target = RequestTarget { method: &http::Method::GET, url };
        let base = base(target, domain, status, &serialised(input));
        let signatures = dictionary(headers, "signature").unwrap_or_default();
        let is_good =
            member(&signatures, LABEL).is_some_and(|it| self.key.verifies(base.as_bytes(), it));
        if is_good { Ok(proof) } else { Err("the proof's signature does not fit") }
    }
}

/// Whether a request with these headers may be a challenge.
pub fn is_asked(request: &HeaderMap) -> bool {
    request.contains_key(ACCEPT_SIGNATURE)
}

/// The headers that answer a challenge to one of `keys`. The proof is bound only to the endpoint's
/// own host or to a domain above it, since nothing else is known to be its owner's.
pub fn answer(
    target: RequestTarget<'_>,
    request: &HeaderMap,
    status: StatusCode,
    keys: &Keyring,
    now: Timestamp,
) -> Option<HeaderMap> {
    let asked = stated(request, ACCEPT_SIGNATURE)?;
    let is_plain = |nonce: &&str| nonce.len() <= MAX_NONCE && !nonce.contains(['"', '\\']);
    let (nonce, id) = (text(&asked, "nonce").filter(is_plain)?, text(&asked, "keyid")?);
    let mut own =
        [keys.current(KeyPurpose::Endpoint)].into_iter().chain(keys.former(KeyPurpose::Endpoint));
    let key = own.find(|key| key.public().id() == id)?;
    let host = target.url.host_str()?;
    let is_own = |domain: &&str| {
        host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let domain = request.get(DOMAIN).and_then(|it| it.to_str().ok()).filter(is_own);
    let (covered, created) = (if domain.is_some() { BOUND } else { UNBOUND }, now.millis() / 1000);
    let input = format!(
        "{covered};created={created};expires={}{}",
        created + LIFETIME,
        parameters(key.public(), nonce)
    );
    let signature = key.sign(base(target, domain, status, &input).as_bytes());
    let mut headers = HeaderMap::from_iter([(CACHE_CONTROL, HeaderValue::from_static("no-store"))]);
    headers.insert("signature-input", field(LABEL, &input).ok()?);
    headers.insert("signature", field(LABEL, &bytes(&signature)).ok()?);
    Some(headers)
}

fn parameters(key: &Jwk, nonce: &str) -> String {
    format!(r#";keyid="{}";alg="ed25519";nonce="{nonce}";tag="{TAG}""#, key.thumbprint())
}

fn stated(headers: &HeaderMap, name: &str) -> Option<InnerList> {
    match dictionary(headers, name).ok()?.get(LABEL)? {
        ListEntry::InnerList(list) if text(list, "tag") == Some(TAG) => Some(list.clone()),
        _ => None,
    }
}

fn base(
    target: RequestTarget<'_>,
    domain: Option<&str>,
    status: StatusCode,
    input: &str,
) -> String {
    let RequestTarget { method, url } = target;
    let (uri, authority) =
        (&url[..Position::AfterQuery], &url[Position::BeforeHost..Position::AfterPort]);
    let domain = domain.map(|domain| format!("\"{DOMAIN}\";req: {domain}\n")).unwrap_or_default();
    format!(
        "\"@method\";req: {method}\n\"@target-uri\";req: {uri}\n\"@authority\";req: {authority}\n{domain}\
         \"@status\": {}\n\"@signature-params\": {input}",
        status.as_u16()
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_proof_holds_only_for_its_challenge_address_status_and_time() {
        let (keys, now, ok) = (Keyring::generate(), Timestamp::now(), StatusCode::OK);
        let key = keys.current(KeyPurpose::Endpoint).public();
        let [url, other] =
            ["https://a.b.example/c", "https://a.b.example/d"].map(|it| it.parse().unwrap());
        let reply = |challenge: &ProofChallenge<'_>| {
            let target = RequestTarget { method: &http::Method::GET, url: &url };
            answer(target, &challenge.headers(), ok, &keys, now)
        };
        for (domain, proof) in [
            ("b.example", EndpointProof::Bound),
            ("example.b", EndpointProof::Unbound),
            ("xample", EndpointProof::Unbound),
        ] {
            let challenge = ProofChallenge::new(key, domain);
            assert_eq!(challenge.verify(&url, ok, &reply(&challenge).unwrap(), now), Ok(proof));
        }
        let challenge = ProofChallenge::new(key, "b.example");
        let mut headers = reply(&challenge).unwrap();
        let refusal = |url, status, headers: &_, now| {
            challenge.verify(url, status, headers, now).unwrap_err()
        };
        assert!(refusal(&other, ok, &headers, now).contains("does not fit"));
        assert!(refusal(&url, StatusCode::FORBIDDEN, &headers, now).contains("does not fit"));
        assert!(
            refusal(&url, ok, &headers, now.after(Duration::from_secs(92))).contains("too old")
        );
        let replayed = ProofChallenge::new(key, "b.example").verify(&url, ok, &headers, now);
        assert!(replayed.unwrap_err().contains("another challenge"));
        headers.remove(CACHE_CONTROL);
        assert!(refusal(&url, ok, &headers, now).contains("no-store"));
        assert_eq!(
            reply(&ProofChallenge::new(keys.current(KeyPurpose::Card).public(), "b.example")),
            None
        );
    }
}
