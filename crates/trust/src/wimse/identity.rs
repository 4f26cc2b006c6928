//! This workload's own token and key, and the proof that it adds to each request.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_types::Timestamp;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::{
    PROFILE, PROOF_SCHEME, SIGNED_HEADERS, TOKEN_HEADER, TRANSACTION_HEADER, UnverifiedToken,
    WorkloadToken, token_hash,
};
use crate::http_signature::{DIGEST, RequestTarget, SignatureError, base, bytes, field};
use crate::{Es256Key, FileStamp, Jwk, SigningKey, text_file};

const LABEL: &str = "wimse";
const PROOF_LIFETIME: Duration = Duration::from_secs(120);

/// How a workload proves that it has the key of its identity token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WorkloadProof {
    /// An HTTP signature, which covers the method and the body too.
    #[default]
    Signature,
    /// A proof token, which takes the `Authorization` header.
    Token,
}

impl FromStr for WorkloadProof {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "signature" => Ok(Self::Signature),
            "token" => Ok(Self::Token),
            _ => Err("write signature or token"),
        }
    }
}

/// A workload's identity token and key. Their files are read again when either changes.
pub struct WorkloadIdentity {
    /// The token's file and the key's.
    files: [PathBuf; 2],
    proof: WorkloadProof,
    current: Mutex<([FileStamp; 2], Arc<KeyedToken>)>,
    observer: TokenObserver,
}

/// Is told of each identity token that is read, so that it can be hidden where it is repeated.
#[derive(Clone)]
pub struct TokenObserver(Arc<dyn Fn(&str) + Send + Sync>);

impl TokenObserver {
    /// An observer that calls `observe`.
    pub fn new(observe: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(observe))
    }
}

impl Default for TokenObserver {
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl fmt::Debug for TokenObserver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenObserver")
    }
}

struct KeyedToken {
    token: WorkloadToken,
    key: WorkloadKey,
}

enum WorkloadKey {
    Ed25519(SigningKey),
    Es256(Es256Key),
}

impl WorkloadIdentity {
    /// Reads the token, and its key in PEM or as a JWK. This blocks.
    pub fn open(
        token: &Path,
        key: &Path,
        proof: WorkloadProof,
        observer: TokenObserver,
    ) -> Result<Self, String> {
        let files = [token, key].map(Path::to_owned);
        let stamps = files.each_ref().map(|file| FileStamp::of(file));
        let current = Mutex::new((stamps, KeyedToken::read(&files, &observer)?.into()));
        Ok(Self { files, proof, current, observer })
    }

    /// Fails if the token in use has expired.
    pub fn check_expiry(&self) -> Result<(), String> {
        self.current().check_expiry(Timestamp::now())
    }

    /// Adds the token and a new proof to the headers of a request.
    pub fn prove(
        &self,
        method: &Method,
        url: &Url,
        body: &[u8],
        headers: &mut HeaderMap,
    ) -> Result<(), String> {
        let (own, now) = (self.current(), Timestamp::now());
        own.check_expiry(now)?;
        let mut nonce = [0; 24];
        aws_lc_rs::rand::fill(&mut nonce).expect("the system has randomness");
        let origin = url.origin().ascii_serialization();
        let terms = ProofTerms {
            audience: origin + &url[Position::BeforePath..Position::AfterPath],
            nonce: BASE64.encode(nonce),
            now,
        };
        headers.insert(TOKEN_HEADER, sensitive(&own.token.text));
        match self.proof {
            WorkloadProof::Signature => own
                .sign(RequestTarget { method, url }, body, headers, terms)
                .map_err(|why| why.to_string()),
            WorkloadProof::Token if headers.contains_key(AUTHORIZATION) => {
                Err("a workload's proof token needs the Authorization header, which is taken"
                    .to_owned())
            }
            WorkloadProof::Token => {
                let proof = own.proof_token(headers, terms);
                headers.insert(AUTHORIZATION, sensitive(&format!("{PROOF_SCHEME} {proof}")));
                Ok(())
            }
        }
    }

    /// The two files are not replaced at the same instant, so the last good pair stays in use until
    /// they match again.
    fn current(&self) -> Arc<KeyedToken> {
        let stamps = self.files.each_ref().map(|file| FileStamp::of(file));
        let (known, own) = &mut *self.current.lock();
        if std::mem::replace(known, stamps) != stamps {
            match KeyedToken::read(&self.files, &self.observer) {
                Ok(renewed) => *own = renewed.into(),
                Err(why) => tracing::warn!("the last good workload identity stays in use: {why}"),
            }
        }
        Arc::clone(own)
    }
}

struct ProofTerms {
    audience: String,
    nonce: String,
    now: Timestamp,
}

impl ProofTerms {
    fn expires(&self) -> i64 {
        self.now.after(PROOF_LIFETIME).millis() / 1000
    }
}

impl KeyedToken {
    fn check_expiry(&self, now: Timestamp) -> Result<(), String> {
        match self.token.expires {
            expiry if expiry <= now => {
                Err(format!("the workload identity token expired at {expiry}"))
            }
            _ => Ok(()),
        }
    }

    fn read(
        [token_file, key_file]: &[PathBuf; 2],
        observer: &TokenObserver,
    ) -> Result<Self, String> {
        let is_content = |file: &Path| {
            ["eyJ", "{", "-----"].iter().any(|it| file.to_string_lossy().contains(it))
        };
        if [token_file, key_file].iter().any(|file| is_content(file) && !file.exists()) {
            return Err(
                "a workload's token and key are named by their files, and not given themselves"
                    .to_owned(),
            );
        }
        let unusable =
            |file: &Path, why: &dyn fmt::Display| format!("cannot use {}: {why}", file.display());
        let read = |file: &Path| text_file::read(file).map_err(|why| unusable(file, &why));
        let token = UnverifiedToken::parse(read(token_file)?.trim());
        let token = token.map_err(|why| unusable(token_file, &why))?.unchecked();
        let no_key = "it holds no private Ed25519 or P-256 key, in PEM or as a JWK";
        let key =
            WorkloadKey::parse(&read(key_file)?).ok_or_else(|| unusable(key_file, &no_key))?;
        if key.public().thumbprint() != token.key.thumbprint() {
            return Err(unusable(key_file, &"it is not the key that the identity token names"));
        }
        observer.0(&token.text);
        Ok(Self { token, key })
    }

    fn sign(
        &self,
        target: RequestTarget<'_>,
        body: &[u8],
        headers: &mut HeaderMap,
        terms: ProofTerms,
    ) -> Result<(), SignatureError> {
        if !body.is_empty() {
            headers.insert(DIGEST, field("sha-256", &bytes(&Sha256::digest(body)))?);
        }
        let present = SIGNED_HEADERS.iter().filter(|name| headers.contains_key(**name));
        let covered = Vec::from_iter(PROFILE.components.iter().chain(present).copied());
        // A parsed URL's path has no quote and no backslash, so it needs no escape.
        let input = format!(
            r#"("{}");created={};expires={};nonce="{}";tag="{}";wimse-aud="{}""#,
            covered.join(r#"" ""#),
            terms.now.millis() / 1000,
            terms.expires(),
            terms.nonce,
            PROFILE.tag,
            terms.audience,
        );
        let signature = self.key.sign(base(covered, &input, target, headers)?.as_bytes());
        headers.append("signature", field(LABEL, &bytes(&signature))?);
        headers.append("signature-input", field(LABEL, &input)?);
        Ok(())
    }

    fn proof_token(&self, headers: &HeaderMap, terms: ProofTerms) -> String {
        let header = json!({ "alg": self.token.key.algorithm(), "typ": "wpt+jwt" });
        let wth = token_hash(self.token.text.as_bytes());
        let mut claims = json!({ "aud": terms.audience, "exp": terms.expires(), "jti": terms.nonce, "wth": wth });
        if let Some(transaction) = headers.get(TRANSACTION_HEADER) {
            claims["tth"] = token_hash(transaction.as_bytes()).into();
        }
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64.encode(self.key.sign(signed.as_bytes())))
    }
}

impl WorkloadKey {
    fn parse(text: &str) -> Option<Self> {
        let Ok(jwk) = serde_json::from_str::<Value>(text) else {
            let ed25519 = SigningKey::from_pem(text.as_bytes()).map(Self::Ed25519);
            return ed25519.or_else(|| Es256Key::from_pem(text.as_bytes()).map(Self::Es256));
        };
        let number = |name: &str| BASE64.decode(jwk[name].as_str()?).ok();
        match jwk["crv"].as_str()? {
            "Ed25519" => SigningKey::from_seed(&number("d")?).map(Self::Ed25519),
            "P-256" => {
                let point = [vec![4], number("x")?, number("y")?].concat();
                Es256Key::from_numbers(&number("d")?, &point).map(Self::Es256)
            }
            _ => None,
        }
    }

    fn public(&self) -> &Jwk {
        match self {
            Self::Ed25519(key) => key.public(),
            Self::Es256(key) => key.public(),
        }
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Ed25519(key) => key.sign(message),
            Self::Es256(key) => key.signature(message),
        }
    }
}

fn sensitive(token: &str) -> HeaderValue {
    let mut value = HeaderValue::try_from(token).expect("a JWT is base64url");
    value.set_sensitive(true);
    value
}

impl fmt::Debug for WorkloadIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkloadIdentity({})", self.current.lock().1.token.subject)
    }
}
