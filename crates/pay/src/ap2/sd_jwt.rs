//! One SD-JWT (RFC 9901).
//!
//! The digests of undisclosed claims stay in place, since dropping a constraint or a part of one
//! would widen a mandate.

use std::collections::{HashMap, HashSet};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_trust::Jws;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::ClaimMap;
use super::error::{MandateError, MandateResult, ensure_genuine};

pub(super) const MAX_DISCLOSURES: usize = 128;
const MAX_DEPTH: usize = 32;
const ELEMENT: &str = "...";
const MEMBERS: &str = "_sd";

#[derive(Clone, Copy, Debug)]
pub(super) enum SdHash {
    Sha256,
    Sha384,
    Sha512,
}

/// A parsed SD-JWT, whose signature has not been checked.
#[derive(Debug)]
pub(super) struct SdJwt<'a> {
    /// The whole text, with its disclosures and the `~` at its end.
    pub(super) text: &'a str,
    pub(super) jwt: &'a str,
    pub(super) jws: Jws<'a>,
    pub(super) hash: SdHash,
    /// The claims, with every disclosure applied.
    pub(super) claims: ClaimMap,
}

/// The elements of a list that are disclosed.
#[derive(Debug)]
pub(super) struct Disclosed<T>(pub(super) Vec<T>);

struct DisclosureResolver {
    /// The disclosures by digest. Each is removed when it is used.
    disclosures: HashMap<String, Vec<Value>>,
    seen: HashSet<String>,
}

impl SdHash {
    pub(super) fn of(self, text: &str) -> String {
        match self {
            Self::Sha256 => BASE64.encode(Sha256::digest(text)),
            Self::Sha384 => BASE64.encode(Sha384::digest(text)),
            Self::Sha512 => BASE64.encode(Sha512::digest(text)),
        }
    }
}

impl<'a> SdJwt<'a> {
    pub(super) fn parse(text: &'a str) -> MandateResult<Self> {
        let malformed = || MandateError::credential("it is not an SD-JWT");
        let mut pieces = text.strip_suffix('~').ok_or_else(malformed)?.split('~');
        let jwt = pieces.next().unwrap_or_default();
        let jws = Jws::parse(jwt).ok_or_else(malformed)?;
        let hash = match jws.claims.get("_sd_alg").map(Value::as_str) {
            None | Some(Some("sha-256")) => SdHash::Sha256,
            Some(Some("sha-384")) => SdHash::Sha384,
            Some(Some("sha-512")) => SdHash::Sha512,
            _ => return Err(MandateError::credential("its `_sd_alg` is not known")),
        };
        let mut resolver = DisclosureResolver { disclosures: HashMap::new(), seen: HashSet::new() };
        for piece in pieces {
            let has_room = resolver.disclosures.len() < MAX_DISCLOSURES;
            ensure_genuine(has_room, "it has too many disclosures")?;
            let earlier =
                resolver.disclosures.insert(hash.of(piece), decode(piece).ok_or_else(malformed)?);
            ensure_genuine(earlier.is_none(), "it has a disclosure twice")?;
        }
        let claims = resolver.object(jws.claims.clone(), 0)?;
        ensure_genuine(resolver.disclosures.is_empty(), "it has a disclosure that is not signed")?;
        Ok(Self { text, jwt, jws, hash, claims })
    }
}

impl DisclosureResolver {
    fn value(&mut self, value: Value, depth: usize) -> MandateResult<Value> {
        ensure_genuine(depth < MAX_DEPTH, "it is nested too deeply")?;
        match value {
            Value::Object(members) => self.object(members, depth).map(Value::Object),
            Value::Array(items) => {
                items.into_iter().map(|it| self.element(it, depth + 1)).collect()
            }
            plain => Ok(plain),
        }
    }

    fn element(&mut self, element: Value, depth: usize) -> MandateResult<Value> {
        if !is_withheld(&element) {
            return self.value(element, depth);
        }
        match self.take(&element[ELEMENT])? {
            Some([_, value]) => self.value(value, depth),
            None => Ok(element),
        }
    }

    fn object(&mut self, mut members: ClaimMap, depth: usize) -> MandateResult<ClaimMap> {
        let digests = match members.remove(MEMBERS) {
            Some(Value::Array(digests)) => digests,
            Some(_) => return Err(MandateError::credential("its `_sd` is no list")),
            None => Vec::new(),
        };
        let mut withheld = Vec::new();
        for digest in digests {
            match self.take(&digest)? {
                Some([_, Value::String(name), value]) if name != MEMBERS && name != ELEMENT => {
                    let earlier = members.insert(name, value);
                    ensure_genuine(earlier.is_none(), "it discloses a claim that it has")?;
                }
                Some(_) => {
                    return Err(MandateError::credential("a disclosure's name is not allowed"));
                }
                None => withheld.push(digest),
            }
        }
        for value in members.values_mut() {
            *value = self.value(value.take(), depth + 1)?;
        }
        members.extend((!withheld.is_empty()).then(|| (MEMBERS.to_owned(), withheld.into())));
        Ok(members)
    }

    fn take<const N: usize>(&mut self, digest: &Value) -> MandateResult<Option<[Value; N]>> {
        let digest =
            digest.as_str().ok_or_else(|| MandateError::credential("a digest is no string"))?;
        ensure_genuine(self.seen.insert(digest.to_owned()), "it has a digest twice")?;
        let disclosure = self.disclosures.remove(digest).map(<[Value; N]>::try_from);
        disclosure
            .transpose()
            .map_err(|_| MandateError::credential("a disclosure is of the wrong kind"))
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Disclosed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let shown =
            Vec::<Value>::deserialize(deserializer)?.into_iter().filter(|it| !is_withheld(it));
        shown.map(T::deserialize).collect::<Result<_, _>>().map(Self).map_err(D::Error::custom)
    }
}

/// Whether `element` stands for an undisclosed element of a list.
fn is_withheld(element: &Value) -> bool {
    element.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(ELEMENT))
}

pub(super) fn has_withheld_members(object: &ClaimMap) -> bool {
    object.contains_key(MEMBERS)
}

pub(super) fn decode(disclosure: &str) -> Option<Vec<Value>> {
    serde_json::from_slice(&BASE64.decode(disclosure).ok()?).ok()
}

/// Puts a digest in the place of a list's element, and returns its disclosure.
pub(super) fn conceal(element: &mut Value) -> String {
    let salt = BASE64.encode(rand::random::<[u8; 16]>());
    let disclosure = BASE64.encode(json!([salt, element]).to_string());
    *element = json!({ ELEMENT: SdHash::Sha256.of(&disclosure) });
    disclosure
}
