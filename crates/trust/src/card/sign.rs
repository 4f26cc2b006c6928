//! Signing a card, so that a verifier of any dialect finds a signature that fits.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_types::AgentCardSignature;

use super::{CardError, CardSignatureHeader, Dialect, strict};
use crate::{KeyPurpose, Keyring};

/// The signatures for the card `json`: one by each card key, for each dialect that reads the card
/// differently. A former key names the current one. `jku` is where the public keys are served.
pub fn sign(
    json: &[u8],
    keys: &Keyring,
    jku: Option<&str>,
) -> Result<Vec<AgentCardSignature>, CardError> {
    let card = strict::object(json).map_err(|why| CardError::Malformed(why.to_string()))?;
    // If a card has only the fields of 0.3, the other dialects would not cover even its address.
    let is_1_0 =
        ["supportedInterfaces", "supported_interfaces"].iter().any(|it| card.contains_key(*it));
    let dialects = [Dialect::Pruned, Dialect::Spec].into_iter().filter(|_| is_1_0);
    let mut payloads: Vec<_> =
        dialects.chain([Dialect::AsServed]).filter_map(|dialect| dialect.payload(&card)).collect();
    payloads.dedup();

    let current = keys.current(KeyPurpose::Card);
    let former =
        keys.former(KeyPurpose::Card).map(|key| (key, Some(current.public().thumbprint())));
    let mut signatures = Vec::new();
    for (key, next) in [(current, None)].into_iter().chain(former) {
        let header = CardSignatureHeader {
            alg: "EdDSA".to_owned(),
            typ: Some("JOSE".to_owned()),
            kid: Some(key.public().id().to_owned()),
            jku: jku.map(str::to_owned),
            next,
            crit: None,
        };
        let protected =
            BASE64.encode(serde_json::to_vec(&header).expect("strings always serialise"));
        for payload in &payloads {
            let input = format!("{protected}.{}", BASE64.encode(payload));
            let mut signature = AgentCardSignature::default();
            signature.protected.clone_from(&protected);
            signature.signature = BASE64.encode(key.sign(input.as_bytes()));
            signatures.push(signature);
        }
    }
    Ok(signatures)
}
