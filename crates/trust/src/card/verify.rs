//! Verifying a card in whichever dialect signed it, and keeping only what that covered.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_types::{AgentCard, AgentCardSignature};
use serde_json::{Map, Value};

use super::{CardError, CardSignatureHeader, Dialect, strict};
use crate::{Jwk, JwkExt};

// The card is hashed once for each dialect, signature and key, and its sender chooses them all.
const MAX_BYTES: usize = 8 << 20;
const MAX_SIGNATURES: usize = 16;
const MAX_KEYS_PER_SIGNATURE: usize = 4;

/// A card with at least one signature that is worth checking.
#[derive(Debug)]
pub struct SignedCard {
    card: Map<String, Value>,
    signatures: Vec<(CardSignatureHeader, AgentCardSignature)>,
}

/// What a signature proves.
#[derive(Clone, Debug)]
pub struct VerifiedCard {
    /// As much of the card as was signed, with its signatures.
    pub card: AgentCard,
    /// The dialect. It is `Spec` for a card that reads the same in that as when served.
    pub dialect: Dialect,
    /// The key that signed.
    pub key: Jwk,
    /// The thumbprint of the key that this one names as its replacement.
    pub next: Option<String>,
    /// The top-level fields that were served with more than was signed.
    pub uncovered: Vec<String>,
}

impl SignedCard {
    /// Reads a card as it was served.
    pub fn parse(json: &[u8]) -> Result<Self, CardError> {
        let malformed = |why: serde_json::Error| CardError::Malformed(why.to_string());
        if json.len() > MAX_BYTES {
            return Err(CardError::Malformed(format!("it is larger than {MAX_BYTES} bytes")));
        }
        let card = strict::object(json).map_err(malformed)?;
        let listed = card.get("signatures").and_then(Value::as_array).into_iter().flatten();
        let (mut signatures, mut error) = (Vec::new(), CardError::Unsigned);
        for signature in listed.take(MAX_SIGNATURES) {
            match read(signature) {
                Ok(signature) => signatures.push(signature),
                Err(why) => error = CardError::Refused(why),
            }
        }
        if signatures.is_empty() { Err(error) } else { Ok(Self { card, signatures }) }
    }

    /// Where the signatures say that their keys are. That makes no key trusted.
    pub fn key_urls(&self) -> impl Iterator<Item = &str> {
        self.signatures.iter().filter_map(|(header, _)| header.jku.as_deref())
    }

    /// Finds the signature by one of `keys` that covers the most. A key with an id is tried only
    /// on the signatures that name it.
    pub fn verify(&self, keys: &[Jwk]) -> Result<VerifiedCard, CardError> {
        let mut tries = Vec::new();
        for (header, signature) in &self.signatures {
            let is_named =
                |key: &&Jwk| key.id().is_empty() || header.kid.as_deref() == Some(key.id());
            let named = keys.iter().filter(is_named).take(MAX_KEYS_PER_SIGNATURE);
            tries.extend(named.map(|key| (header, signature, key)));
        }
        if tries.is_empty() {
            return Err(CardError::UnknownKey);
        }
        for dialect in Dialect::ALL {
            let Some(payload) = dialect.payload(&self.card) else { continue };
            let encoded = BASE64.encode(&payload);
            let fitting = tries.iter().find(|(header, signature, key)| {
                let input = format!("{}.{encoded}", signature.protected);
                let signature = BASE64.decode(&signature.signature).unwrap_or_default();
                key.verifies_as(&header.alg, input.as_bytes(), &signature)
            });
            if let Some((header, _, key)) = fitting {
                return self.covered(dialect, &payload, header, key);
            }
        }
        Err(CardError::Mismatch)
    }

    fn covered(
        &self,
        dialect: Dialect,
        payload: &str,
        header: &CardSignatureHeader,
        key: &Jwk,
    ) -> Result<VerifiedCard, CardError> {
        let mut card = AgentCard::from_json(payload.as_bytes())
            .map_err(|why| CardError::Malformed(why.to_string()))?;
        card.signatures = self.signatures.iter().map(|(_, signature)| signature.clone()).collect();
        let signed: Map<_, _> = serde_json::from_str(payload).unwrap_or_default();
        let canonical = |value: &Value| serde_json_canonicalizer::to_vec(value).ok();
        let uncovered = self.card.iter().filter(|(name, served)| {
            *name != "signatures" && signed.get(*name).and_then(canonical) != canonical(served)
        });
        let is_spec = Dialect::Spec.payload(&self.card).is_some_and(|spec| spec == payload);
        Ok(VerifiedCard {
            card,
            dialect: if is_spec { Dialect::Spec } else { dialect },
            key: key.clone(),
            next: header.next.clone().filter(|next| Jwk::is_thumbprint(next)),
            uncovered: uncovered.map(|(name, _)| name.clone()).collect(),
        })
    }
}

fn read(signature: &Value) -> Result<(CardSignatureHeader, AgentCardSignature), String> {
    let signature: AgentCardSignature =
        duta_types::decode(signature.to_string().as_bytes()).map_err(|why| why.to_string())?;
    let json = BASE64.decode(&signature.protected).map_err(|_| "its header is not base64url")?;
    let header: CardSignatureHeader = strict::object(&json)
        .and_then(|members| serde_json::from_value(members.into()))
        .map_err(|why| format!("its header is malformed: {:.200}", why.to_string()))?;
    if !Jwk::supports_algorithm(&header.alg) {
        return Err(format!("\"{:.32}\" is not a supported public-key algorithm", header.alg));
    }
    if header.crit.is_some() {
        return Err("it needs an extension of JWS (`crit`)".to_owned());
    }
    Ok((header, signature))
}
