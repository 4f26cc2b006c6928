//! A log's receipt and status token, which their holder sends in two headers. Each is a COSE_Sign1.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD as BASE64;
use coset::cbor::Value as Cbor;
use coset::iana::Algorithm;
use coset::{CborSerializable, CoseSign1, Header, Label, TaggedCborSerializable};
use duta_types::Timestamp;
use http::HeaderMap;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::AnsError;
use super::log::{LogEntry, LogKey, fingerprint};

const RECEIPT_HEADER: &str = "x-scitt-receipt";
const TOKEN_HEADER: &str = "x-ans-status-token";
const MAX_HEADER_BYTES: usize = 16 << 10;
/// The labels of a receipt's kind of tree, and of its proof of inclusion.
const TREE_KIND: i64 = 395;
const PROOF: i64 = 396;

/// The receipt shows that the agent was logged, and the token that it is still in good standing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Staple {
    pub(crate) receipt: Vec<u8>,
    pub(crate) token: Vec<u8>,
}

/// The key of a status token's claim.
#[derive(Clone, Copy)]
enum TokenClaim {
    AgentId = 1,
    Status = 2,
    Expiry = 4,
    Name = 5,
    IdentityCertificates = 6,
    ServerCertificates = 7,
}

impl Staple {
    pub(super) fn of(headers: &HeaderMap) -> Result<Option<Self>, AnsError> {
        let read = |name| {
            let value = headers.get(name)?;
            let bytes = BASE64.decode(value).ok().filter(|_| value.len() <= MAX_HEADER_BYTES);
            Some(bytes.ok_or_else(|| {
                AnsError::Refused(format!("{name} is not base64 of at most 16 KiB"))
            }))
        };
        let Some((receipt, token)) = read(RECEIPT_HEADER).zip(read(TOKEN_HEADER)) else {
            return Ok(None);
        };
        Ok(Some(Self { receipt: receipt?, token: token? }))
    }

    /// What the log of these `keys` says. `None` if it is another log's, or the token has expired.
    pub(crate) fn verify(
        &self,
        keys: &[LogKey],
        now: Timestamp,
    ) -> Result<Option<LogEntry>, AnsError> {
        let refuse = |why: &str| AnsError::Refused(format!("the stapled {why}"));
        let token =
            open(&self.token, keys).map_err(|why| refuse(&format!("status token {why}")))?;
        let receipt = open(&self.receipt, keys).map_err(|why| refuse(&format!("receipt {why}")))?;
        let Some((token, receipt)) = token.zip(receipt) else { return Ok(None) };
        let (agent_id, expiry, entry) =
            read_token(&token).ok_or_else(|| refuse("status token lacks a claim"))?;
        if logged_agent(&receipt).as_ref() != Some(&agent_id) {
            return Err(refuse("receipt is not of the status token's agent"));
        }
        check_inclusion(&receipt).ok_or_else(|| refuse("receipt's proof of inclusion is wrong"))?;
        Ok((now.millis() / 1000 < expiry).then_some(entry))
    }
}

/// Returns `None` if none of `keys` has the message's key id.
fn open(bytes: &[u8], keys: &[LogKey]) -> Result<Option<CoseSign1>, &'static str> {
    let message = CoseSign1::from_tagged_slice(bytes).or_else(|_| CoseSign1::from_slice(bytes));
    let message = message.map_err(|_| "is no COSE_Sign1")?;
    let Header { alg, key_id, .. } = &message.protected.header;
    let Some(key) = keys.iter().find(|key| key.id == **key_id) else { return Ok(None) };
    let is_es256 = *alg == Some(coset::Algorithm::Assigned(Algorithm::ES256));
    match is_es256 && key.has_signed(&message.tbs_data(&[]), &message.signature) {
        true => Ok(Some(message)),
        false => Err("is not signed by its log"),
    }
}

/// The agent's id, the second at which the token expires, and the rest of what it says.
fn read_token(token: &CoseSign1) -> Option<(String, i64, LogEntry)> {
    let claims = Cbor::from_slice(token.payload.as_ref()?).ok()?;
    let claim = |key: TokenClaim| member(&claims, key as i64);
    let certificates = |key| {
        let listed = claim(key).and_then(Cbor::as_array).into_iter().flatten();
        let listed = listed.filter_map(|it| member(it, 1).or_else(|| member(it, "fingerprint")));
        let read = |it: &Cbor| it.as_text().map_or_else(|| hash(it), fingerprint);
        listed.filter_map(read).collect()
    };
    let entry = LogEntry {
        host: duta_trust::ans_host(claim(TokenClaim::Name)?.as_text()?)?.to_owned(),
        status: claim(TokenClaim::Status)?.as_text()?.to_owned(),
        server_certificates: certificates(TokenClaim::ServerCertificates),
        identity_certificates: certificates(TokenClaim::IdentityCertificates),
    };
    let expiry = claim(TokenClaim::Expiry)?.as_integer()?.try_into().ok()?;
    Some((claim(TokenClaim::AgentId)?.as_text()?.to_owned(), expiry, entry))
}

fn logged_agent(receipt: &CoseSign1) -> Option<String> {
    let logged: Value = duta_types::decode(receipt.payload.as_ref()?).ok()?;
    Some(
        logged.get("payload").unwrap_or(&logged)["producer"]["event"]["ansId"].as_str()?.to_owned(),
    )
}

/// Walks the receipt's path from its leaf to its root (RFC 9162 §2.1.3.2).
fn check_inclusion(receipt: &CoseSign1) -> Option<()> {
    labelled(&receipt.protected.header, TREE_KIND).filter(|kind| **kind == Cbor::from(1))?;
    let proof = labelled(&receipt.unprotected, PROOF)?;
    let number = |key: i64| u64::try_from(member(proof, key)?.as_integer()?).ok();
    let (mut last, mut index) = (number(-1)?.checked_sub(1)?, number(-2)?);
    (index <= last).then_some(())?;
    let mut node: [u8; 32] = Sha256::digest([&[0], &receipt.payload.as_ref()?[..]].concat()).into();
    for sibling in member(proof, -3)?.as_array()? {
        let sibling = hash(sibling).filter(|_| last > 0)?;
        let is_right = index % 2 == 1 || index == last;
        let [left, right] = if is_right { [sibling, node] } else { [node, sibling] };
        node = Sha256::digest([&[1], &left[..], &right[..]].concat()).into();
        let skipped = if is_right { index.trailing_zeros() } else { 0 };
        (index, last) = (index >> skipped >> 1, last >> skipped >> 1);
    }
    (last == 0 && member(proof, -4).is_none_or(|root| hash(root) == Some(node))).then_some(())
}

fn labelled(header: &Header, label: i64) -> Option<&Cbor> {
    header.rest.iter().find(|(it, _)| *it == Label::Int(label)).map(|(_, value)| value)
}

fn member(map: &Cbor, key: impl Into<Cbor>) -> Option<&Cbor> {
    let key = key.into();
    map.as_map()?.iter().find(|(it, _)| *it == key).map(|(_, value)| value)
}

fn hash(value: &Cbor) -> Option<[u8; 32]> {
    value.as_bytes()?.as_slice().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A constant of the test in which the crate `ans-verify` keeps what a production log has issued.
    fn real(name: &str) -> String {
        let path = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../target/interop/neighbours/scitt_real_data.rs"
        );
        let text = std::fs::read_to_string(path).expect("run testing/interop/neighbours/setup");
        text.split_once(&format!("const {name}")).unwrap().1.split('"').nth(1).unwrap().to_owned()
    }

    #[test]
    fn a_production_log_s_staple_is_verified_while_it_is_in_date_and_with_no_byte_changed() {
        let keys = [LogKey::parse(&real("ROOT_KEYS")).unwrap()];
        let [receipt, token] =
            ["RECEIPT_B64", "STATUS_TOKEN_B64"].map(|it| BASE64.decode(real(it)).unwrap());
        let (staple, then) = (Staple { receipt, token }, Timestamp::from_millis(1_774_448_432_000));
        let entry = staple.verify(&keys, then).unwrap().unwrap();
        assert_eq!((entry.host, &*entry.status), (real("HOST"), "ACTIVE"));
        assert_eq!(entry.server_certificates, [fingerprint(&real("SERVER_FP")).unwrap()]);
        assert_eq!(entry.identity_certificates, [fingerprint(&real("IDENTITY_FP")).unwrap()]);
        assert!(staple.verify(&keys, Timestamp::now()).unwrap().is_none());
        assert!(staple.verify(&[], then).unwrap().is_none());

        for (at, is_receipt, why) in
            [(200, true, "inclusion"), (2000, true, "not signed"), (200, false, "not signed")]
        {
            let mut forged = staple.clone();
            (if is_receipt { &mut forged.receipt } else { &mut forged.token })[at] ^= 1;
            let error = forged.verify(&keys, then).unwrap_err().to_string();
            assert!(error.contains(why), "{at}: {error}");
        }
    }
}
