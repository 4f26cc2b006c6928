//! Signatures on HTTP requests (RFC 9421), with `Content-Digest` (RFC 9530).

use std::borrow::Cow;
use std::time::Duration;

use duta_types::Timestamp;
use http::{HeaderMap, HeaderValue, Method};
use sfv::{BareItem, Dictionary, FieldType, InnerList, Item, ListEntry, Parameters, Parser};
use sha2::{Digest, Sha256, Sha512};
use url::{Position, Url};

use crate::{Jwk, SigningKey};

pub(crate) const LABEL: &str = "sig1";
pub(crate) const DIGEST: &str = "content-digest";
/// Each component may repeat a long header in the signed text, so their number is limited.
const MAX_COMPONENTS: usize = 32;

/// What a use of signatures demands of each one.
#[derive(Clone, Copy, Debug)]
pub struct SignatureProfile {
    /// The tag that names this use. A signature with another tag is ignored.
    pub tag: &'static str,
    /// The components that must be covered. `NAME;KEY` is one member of a dictionary.
    pub components: &'static [&'static str],
    /// How far from now a signature may have been made.
    pub max_age: Duration,
}

/// The parts of a request that a signature can cover, beside its headers.
/// The body is covered through `Content-Digest`.
#[derive(Clone, Copy, Debug)]
pub struct RequestTarget<'a> {
    /// The method.
    pub method: &'a Method,
    /// The URL, as its sender dialled it.
    pub url: &'a Url,
}

/// Why a request's signature is not good.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant has its message")]
pub enum SignatureError {
    #[error("the request has no signature with the tag {0:?}")]
    Missing(&'static str),
    #[error("the signature is malformed")]
    Malformed,
    #[error("the signature does not cover {0}")]
    Uncovered(&'static str),
    #[error("the signature covers {0:?}, which the request does not have")]
    Absent(String),
    #[error("the signature is too old, or from the future; check both clocks")]
    Stale,
    #[error("the body does not match its Content-Digest")]
    Digest,
    #[error("the signature does not match the request")]
    Mismatch,
}

impl SignatureProfile {
    /// Adds `Content-Digest`, `Signature-Input` and `Signature` to `headers`.
    pub fn sign(
        &self,
        target: RequestTarget<'_>,
        body: &[u8],
        headers: &mut HeaderMap,
        key: &SigningKey,
        now: Timestamp,
    ) -> Result<(), SignatureError> {
        self.sign_with(target, body, headers, key, now, "")
    }

    /// Signs with `more` parameters, which are serialised already.
    pub(crate) fn sign_with(
        &self,
        target: RequestTarget<'_>,
        body: &[u8],
        headers: &mut HeaderMap,
        key: &SigningKey,
        now: Timestamp,
        more: &str,
    ) -> Result<(), SignatureError> {
        headers.insert(DIGEST, field("sha-256", &bytes(&Sha256::digest(body)))?);
        let covered: Vec<_> = self.components.iter().map(|name| identifier(name)).collect();
        let input = format!(
            r#"({});created={};keyid="{}";alg="ed25519"{more};tag="{}""#,
            covered.join(" "),
            now.millis() / 1000,
            key.public().id(),
            self.tag,
        );
        let base = base(self.components.iter().copied(), &input, target, headers)?;
        headers.insert("signature", field(LABEL, &bytes(&key.sign(base.as_bytes())))?);
        headers.insert("signature-input", field(LABEL, &input)?);
        Ok(())
    }

    /// Finds the request's signature of this profile, and makes the checks that need no key or body.
    pub fn read(
        &self,
        target: RequestTarget<'_>,
        headers: &HeaderMap,
        now: Timestamp,
    ) -> Result<UnverifiedSignature, SignatureError> {
        let stated = self.find(headers)?;
        let covered = || stated.covered.iter().map(String::as_str);
        if let Some(name) = self.components.iter().find(|name| !covered().any(|it| it == **name)) {
            return Err(SignatureError::Uncovered(name));
        }
        let now = now.millis() / 1000;
        if now.abs_diff(stated.created) > self.max_age.as_secs()
            || stated.expires.is_some_and(|expires| expires < now)
        {
            return Err(SignatureError::Stale);
        }
        let signatures = dictionary(headers, "signature")?;
        let signature = member(&signatures, &stated.label).ok_or(SignatureError::Malformed)?;
        let base = base(covered(), &stated.input, target, headers)?;
        Ok(UnverifiedSignature { signature: signature.to_vec(), base, stated })
    }

    pub(crate) fn find(&self, headers: &HeaderMap) -> Result<SignatureInput, SignatureError> {
        let inputs = dictionary(headers, "signature-input")?;
        let mut tagged = inputs.iter().filter_map(|(label, entry)| match entry {
            ListEntry::InnerList(input) if text(input, "tag") == Some(self.tag) => {
                Some(SignatureInput::of(label.as_str(), input))
            }
            _ => None,
        });
        let first = tagged.next().ok_or(SignatureError::Missing(self.tag))?;
        let first = first.ok_or(SignatureError::Malformed)?;
        Ok(SignatureInput { is_alone: tagged.next().is_none(), ..first })
    }
}

/// Checks that `body` is the one that the request's `Content-Digest` is of.
pub fn check_digest(headers: &HeaderMap, body: &[u8]) -> Result<(), SignatureError> {
    let digests = dictionary(headers, DIGEST)?;
    let matches = match member(&digests, "sha-512") {
        Some(stated) => *stated == *Sha512::digest(body),
        None => member(&digests, "sha-256") == Some(&Sha256::digest(body)),
    };
    if matches { Ok(()) } else { Err(SignatureError::Digest) }
}

/// What a signature says of itself in `Signature-Input`.
#[derive(Debug)]
pub(crate) struct SignatureInput {
    label: String,
    /// All of it, serialised.
    input: String,
    pub(crate) covered: Vec<String>,
    pub(crate) key_id: String,
    pub(crate) nonce: Option<String>,
    created: i64,
    pub(crate) expires: Option<i64>,
    pub(crate) parameters: Parameters,
    /// Whether no other signature has its tag.
    pub(crate) is_alone: bool,
}

impl SignatureInput {
    fn of(label: &str, input: &InnerList) -> Option<Self> {
        let time = |name| input.params.get(name).and_then(BareItem::as_integer).map(i64::from);
        let covered = input.items.iter().take(MAX_COMPONENTS).map(component);
        Some(Self {
            label: label.to_owned(),
            input: vec![ListEntry::InnerList(input.clone())].serialize()?,
            covered: covered.collect::<Option<_>>()?,
            key_id: text(input, "keyid").unwrap_or_default().to_owned(),
            nonce: text(input, "nonce").map(str::to_owned),
            created: time("created")?,
            expires: time("expires"),
            parameters: input.params.clone(),
            is_alone: true,
        })
    }
}

/// A signature that is well formed and fresh, and has yet to be checked against its key.
#[derive(Debug)]
pub struct UnverifiedSignature {
    pub(crate) stated: SignatureInput,
    base: String,
    signature: Vec<u8>,
}

impl UnverifiedSignature {
    /// The id of the key that it claims to be made with.
    pub fn key_id(&self) -> &str {
        &self.stated.key_id
    }

    /// Checks that `key` made it. The key decides the algorithm, whatever the request says.
    pub fn verify(&self, key: &Jwk) -> Result<(), SignatureError> {
        self.verify_as("EdDSA", key)
    }

    pub(crate) fn verify_as(&self, algorithm: &str, key: &Jwk) -> Result<(), SignatureError> {
        let matches = key.verifies_as(algorithm, self.base.as_bytes(), &self.signature);
        if matches { Ok(()) } else { Err(SignatureError::Mismatch) }
    }
}

/// The text that is signed (§2.5).
pub(crate) fn base<'a>(
    components: impl IntoIterator<Item = &'a str>,
    input: &str,
    RequestTarget { method, url }: RequestTarget<'_>,
    headers: &HeaderMap,
) -> Result<String, SignatureError> {
    let mut base = String::new();
    for name in components {
        let value = match name {
            "@method" => Some(method.as_str().into()),
            "@target-uri" => Some(url[..Position::AfterQuery].into()),
            "@authority" => Some(url[Position::BeforeHost..Position::AfterPort].into()),
            "@path" => Some(url.path().into()),
            "@query" => Some(format!("?{}", url.query().unwrap_or_default()).into()),
            "@scheme" => Some(url.scheme().into()),
            _ => match name.split_once(';') {
                Some((name, key)) => {
                    let entry = dictionary(headers, name)?.get(key).cloned();
                    entry.and_then(|entry| vec![entry].serialize()).map(Cow::Owned)
                }
                None => joined(headers, name).map(Cow::Owned),
            },
        };
        let value = value.ok_or_else(|| SignatureError::Absent(name.to_owned()))?;
        base.extend([&identifier(name), ": ", &value, "\n"]);
    }
    Ok(base + "\"@signature-params\": " + input)
}

fn joined(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(name).into_iter().map(|line| line.to_str().map(str::trim));
    let lines = lines.collect::<Result<Vec<_>, _>>().ok()?;
    (!lines.is_empty()).then(|| lines.join(", "))
}

pub(crate) fn dictionary(headers: &HeaderMap, name: &str) -> Result<Dictionary, SignatureError> {
    let text = joined(headers, name).unwrap_or_default();
    Parser::new(&text).parse().map_err(|_| SignatureError::Malformed)
}

pub(crate) fn member<'a>(dictionary: &'a Dictionary, name: &str) -> Option<&'a [u8]> {
    match dictionary.get(name)? {
        ListEntry::Item(item) => item.bare_item.as_byte_sequence(),
        ListEntry::InnerList(_) => None,
    }
}

fn component(item: &Item) -> Option<String> {
    let name =
        item.bare_item.as_string().map(|name| name.as_str()).filter(|name| !name.contains(';'))?;
    match item.params.len() {
        0 => Some(name.to_owned()),
        1 => Some(format!("{name};{}", item.params.get("key")?.as_string()?.as_str())),
        _ => None,
    }
}

fn identifier(component: &str) -> String {
    match component.split_once(';') {
        Some((name, key)) => format!("\"{name}\";key=\"{key}\""),
        None => format!("\"{component}\""),
    }
}

pub(crate) fn text<'a>(input: &'a InnerList, name: &str) -> Option<&'a str> {
    input.params.get(name)?.as_string().map(|text| text.as_str())
}

pub(crate) fn bytes(bytes: &[u8]) -> String {
    sfv::ItemSerializer::new(bytes).finish()
}

pub(crate) fn field(name: &str, value: &str) -> Result<HeaderValue, SignatureError> {
    format!("{name}={value}").try_into().map_err(|_| SignatureError::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROFILE: SignatureProfile = SignatureProfile {
        tag: "test",
        components: &["@method", "@target-uri", "content-digest"],
        max_age: Duration::from_secs(60),
    };

    #[test]
    fn a_signature_holds_only_for_its_request_key_time_and_use() {
        let key = || SigningKey::generate();
        let (key, other_key, made) = (key(), key(), Timestamp::now());
        let (url, other_url) = ("http://a/b?c".parse().unwrap(), "http://a/b?d".parse().unwrap());
        let target = RequestTarget { method: &Method::POST, url: &url };
        let mut headers = HeaderMap::new();
        PROFILE.sign(target, b"body", &mut headers, &key, made).unwrap();
        let check = |profile: SignatureProfile, target, key: &SigningKey, now| {
            profile.read(target, &headers, now)?.verify(key.public())
        };

        assert_eq!(check(PROFILE, target, &key, made), Ok(()));
        assert_eq!(check(PROFILE, target, &other_key, made), Err(SignatureError::Mismatch));
        let moved = RequestTarget { url: &other_url, ..target };
        assert_eq!(check(PROFILE, moved, &key, made), Err(SignatureError::Mismatch));
        assert_eq!(check_digest(&headers, b"body"), Ok(()));
        assert_eq!(check_digest(&headers, b"other"), Err(SignatureError::Digest));
        for now in [made.after(Duration::from_secs(62)), made.before(Duration::from_secs(62))] {
            assert_eq!(check(PROFILE, target, &key, now), Err(SignatureError::Stale));
        }
        let other_use = SignatureProfile { tag: "sign-in", ..PROFILE };
        assert_eq!(check(other_use, target, &key, made), Err(SignatureError::Missing("sign-in")));
        let stricter = SignatureProfile { components: &["date"], ..PROFILE };
        assert_eq!(check(stricter, target, &key, made), Err(SignatureError::Uncovered("date")));
    }
}
