//! Signing in by signing each request, as Web Bot Auth has it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use duta_net::Request;
use duta_trust::http_signature::RequestTarget;
use duta_trust::{SigningKey, web_bot_auth};
use url::Url;

use crate::{ClientError, invalid_option};

#[derive(Debug)]
pub(crate) struct RequestSigner {
    origin: String,
    key: SigningKey,
}

/// A key's file, which is read when it is first needed, and not again for each request.
#[derive(Debug)]
pub(crate) struct SigningKeyFile {
    agent: String,
    file: PathBuf,
    signer: OnceLock<Arc<RequestSigner>>,
}

impl SigningKeyFile {
    pub(crate) fn new(agent: String, file: PathBuf) -> Self {
        Self { agent, file, signer: OnceLock::new() }
    }

    pub(crate) fn signer(&self) -> Result<Arc<RequestSigner>, ClientError> {
        if let Some(signer) = self.signer.get() {
            return Ok(Arc::clone(signer));
        }
        let signer = RequestSigner::new(&self.agent, &self.file)?;
        Ok(Arc::clone(self.signer.get_or_init(|| signer.into())))
    }
}

impl RequestSigner {
    fn new(agent: &str, file: &Path) -> Result<Self, ClientError> {
        let origin = Url::parse(agent).ok().filter(|url| url.has_host() && url.path() == "/");
        let origin = origin.ok_or_else(|| {
            invalid_option("the agent to sign as must be an origin, like https://me.example")
        })?;
        let unusable = |why: &dyn std::fmt::Display| {
            invalid_option(format!("cannot sign with {}: {why}", file.display()))
        };
        let pem = duta_trust::text_file::read_pem(file).map_err(|why| unusable(&why))?;
        let key = SigningKey::from_pem(&pem);
        let key =
            key.ok_or_else(|| unusable(&"it holds no Ed25519 key in PEM, without a password"))?;
        Ok(Self { origin: origin.origin().ascii_serialization(), key })
    }

    /// Each call makes a new nonce, so a request that is tried again must be signed again.
    pub(crate) fn sign(&self, Request { method, url, headers, body, .. }: &mut Request) {
        let target = RequestTarget { method, url };
        if let Err(error) = web_bot_auth::sign(target, body, headers, &self.origin, &self.key) {
            tracing::warn!("a request goes out unsigned: {error}");
        }
    }
}
