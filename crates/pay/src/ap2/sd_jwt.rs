//! One SD-JWT (RFC 9901).
//!
//! The digests of what is not disclosed stay where they are, since to leave out a constraint or a part
//! of one would widen a mandate.

use std::collections::{HashMap, HashSet};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_trust::Jws;
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::Object;
use super::fault::{Fault, Verdict, genuine};

pub(super) const MAX_DISCLOSURES: usize = 128;
const MAX_DEPTH: usize = 32;
const ELEMENT: &str = "...";
const MEMBERS: &str = "_sd";

#[derive(Clone, Copy, Debug)]
pub(super) enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

/// Its signature has not been checked.
#[derive(Debug)]
pub(super) struct Token<'a> {
    /// With its disclosures, and the `~` at its end.
    pub(super) text: &'a str,
    pub(super) jwt: &'a str,
    pub(super) jws: Jws<'a>,
    pub(super) hash: Hash,
    /// With all that is disclosed.
    pub(super) claims: Object,
}

struct Resolver {
    /// By digest. Each is taken out when it is used.
    disclosures: HashMap<String, Vec<Value>>,
    seen: HashSet<String>,
}

impl Hash {
    pub(super) fn of(self, text: &str) -> String {
        match self {
            Self::Sha256 => BASE64.encode(Sha256::digest(text)),
            Self::Sha384 => BASE64.encode(Sha384::digest(text)),
            Self::Sha512 => BASE64.encode(Sha512::digest(text)),
        }
    }
}

impl<'a> Token<'a> {
    pub(super) fn parse(text: &'a str) -> Verdict<Self> {
        let malformed = || Fault::credential("it is not an SD-JWT");
        let mut pieces = text.strip_suffix('~').ok_or_else(malformed)?.split('~');
        let jwt = pieces.next().unwrap_or_default();
        let jws = Jws::parse(jwt).ok_or_else(malformed)?;
        let hash = match jws.claims.get("_sd_alg").map(Value::as_str) {
            None | Some(Some("sha-256")) => Hash::Sha256,
            Some(Some("sha-384")) => Hash::Sha384,
            Some(Some("sha-512")) => Hash::Sha512,
            _ => return Err(Fault::credential("its `_sd_alg` is not known")),
        };
        let mut resolver = Resolver { disclosures: HashMap::new(), seen: HashSet::new() };
        for piece in pieces {
            genuine(resolver.disclosures.len() < MAX_DISCLOSURES, "it has too many disclosures")?;
            let earlier =
                resolver.disclosures.insert(hash.of(piece), decode(piece).ok_or_else(malformed)?);
            genuine(earlier.is_none(), "it has a disclosure twice")?;
        }
        let claims = resolver.object(jws.claims.clone(), 0)?;
        genuine(resolver.disclosures.is_empty(), "it has a disclosure that is not signed")?;
        Ok(Self { text, jwt, jws, hash, claims })
    }
}

impl Resolver {
    fn value(&mut self, value: Value, depth: usize) -> Verdict<Value> {
        genuine(depth < MAX_DEPTH, "it is nested too deeply")?;
        match value {
            Value::Object(members) => self.object(members, depth).map(Value::Object),
            Value::Array(items) => {
                items.into_iter().map(|it| self.element(it, depth + 1)).collect()
            }
            plain => Ok(plain),
        }
    }

    fn element(&mut self, element: Value, depth: usize) -> Verdict<Value> {
        if !is_withheld(&element) {
            return self.value(element, depth);
        }
        match self.take(&element[ELEMENT])? {
            Some([_, value]) => self.value(value, depth),
            None => Ok(element),
        }
    }

    fn object(&mut self, mut members: Object, depth: usize) -> Verdict<Object> {
        let digests = match members.remove(MEMBERS) {
            Some(Value::Array(digests)) => digests,
            Some(_) => return Err(Fault::credential("its `_sd` is no list")),
            None => Vec::new(),
        };
        let mut withheld = Vec::new();
        for digest in digests {
            match self.take(&digest)? {
                Some([_, Value::String(name), value]) if name != MEMBERS && name != ELEMENT => {
                    genuine(
                        members.insert(name, value).is_none(),
                        "it discloses a claim that it has",
                    )?;
                }
                Some(_) => return Err(Fault::credential("a disclosure's name is not allowed")),
                None => withheld.push(digest),
            }
        }
        for value in members.values_mut() {
            *value = self.value(value.take(), depth + 1)?;
        }
        members.extend((!withheld.is_empty()).then(|| (MEMBERS.to_owned(), withheld.into())));
        Ok(members)
    }

    fn take<const N: usize>(&mut self, digest: &Value) -> Verdict<Option<[Value; N]>> {
        let digest = digest.as_str().ok_or_else(|| Fault::credential("a digest is no string"))?;
        genuine(self.seen.insert(digest.to_owned()), "it has a digest twice")?;
        let disclosure = self.disclosures.remove(digest).map(<[Value; N]>::try_from);
        disclosure.transpose().map_err(|_| Fault::credential("a disclosure is of the wrong kind"))
    }
}

/// Whether it stands for an element of a list that is not disclosed.
pub(super) fn is_withheld(element: &Value) -> bool {
    element.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(ELEMENT))
}

pub(super) fn has_withheld_members(object: &Object) -> bool {
    object.contains_key(MEMBERS)
}

pub(super) fn decode(disclosure: &str) -> Option<Vec<Value>> {
    serde_json::from_slice(&BASE64.decode(disclosure).ok()?).ok()
}

/// Puts a digest in the place of a list's element, and returns its disclosure.
pub(super) fn conceal(element: &mut Value) -> String {
    let salt = BASE64.encode(rand::random::<[u8; 16]>());
    let disclosure = BASE64.encode(json!([salt, element]).to_string());
    *element = json!({ ELEMENT: Hash::Sha256.of(&disclosure) });
    disclosure
}
