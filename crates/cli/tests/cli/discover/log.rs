//! A transparency log of ANS, with one agent. The tests have `ans-verify` accept what it issues.

use std::sync::{Arc, Mutex};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use axum::Router;
use axum::routing::get;
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use coset::cbor::Value as Cbor;
use coset::iana::Algorithm;
use coset::{CborSerializable, CoseSign1Builder, HeaderBuilder, TaggedCborSerializable};
use duta::types::Timestamp;
use http::StatusCode;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

const AGENT_ID: &str = "7b93c61c-e261-488c-89a3-f948119be0a0";

pub(super) struct Log {
    pub(super) url: String,
    /// Its line of `/root-keys`.
    pub(super) root_key: String,
    key: EcdsaKeyPair,
    key_id: Vec<u8>,
    /// With null, it answers 503.
    badge: Arc<Mutex<Value>>,
}

/// What the log says of its agent.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) host: &'a str,
    /// In DER. It is listed as the agent's server certificate, and as its identity certificate.
    pub(super) certificate: &'a [u8],
    pub(super) status: &'a str,
}

impl Log {
    pub(super) async fn start() -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let spki = key.public_key().as_der().unwrap().as_ref().to_vec();
        let key_id = Sha256::digest(&spki)[..4].to_vec();
        let root_key = format!(
            "log.test+{}+{}",
            hex::encode(&key_id),
            BASE64_STANDARD.encode([&[2], &spki[..]].concat())
        );
        let badge = Arc::new(Mutex::new(Value::Null));
        let (keys, current) = (root_key.clone(), Arc::clone(&badge));
        let answer = async move || match &*current.lock().unwrap() {
            Value::Null => Err(StatusCode::SERVICE_UNAVAILABLE),
            badge => Ok(axum::Json(badge.clone())),
        };
        let routes = Router::new()
            .route("/root-keys", get(async move || keys))
            .route("/v1/agents/{id}", get(answer));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, root_key, key, key_id, badge }
    }

    pub(super) fn badge_url(&self) -> String {
        format!("{}/v1/agents/{AGENT_ID}", self.url)
    }

    pub(super) fn serve(&self, badge: Value) {
        *self.badge.lock().unwrap() = badge;
    }

    /// A badge in the first form, or with `has_lists` in the second.
    pub(super) fn badge(&self, entry: Entry<'_>, has_lists: bool) -> Value {
        let payload = entry.logged(has_lists);
        let canonical = serde_json_canonicalizer::to_vec(&payload).unwrap();
        let header = BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"ES256"}"#);
        let signature =
            self.sign(format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(canonical)).as_bytes());
        let signature = format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
        let version = if has_lists { "V2" } else { "V1" };
        json!({ "schemaVersion": version, "status": entry.status, "payload": payload, "signature": signature })
    }

    /// A receipt, and a status token that expires in this many `seconds`.
    pub(super) fn staple(&self, entry: Entry<'_>, seconds: i64) -> [Vec<u8>; 2] {
        let map = |pairs: Vec<(i64, Cbor)>| {
            Cbor::Map(pairs.into_iter().map(|(key, it)| (key.into(), it)).collect())
        };
        let now = Timestamp::now().millis() / 1000;
        let listed = Cbor::Array(vec![map(vec![
            (1, entry.fingerprint().into()),
            (2, "X509-OV-CLIENT".into()),
        ])]);
        let claims =
            [AGENT_ID.into(), entry.status.into(), (now - 3600).into(), (now + seconds).into()];
        let claims = claims.into_iter().chain([entry.name().into(), listed.clone(), listed]);
        let proof = map(vec![
            (-1, 2.into()),
            (-2, 1.into()),
            (-3, Cbor::Array(vec![Cbor::Bytes(vec![7; 32])])),
        ]);
        let header =
            || HeaderBuilder::new().algorithm(Algorithm::ES256).key_id(self.key_id.clone());
        let receipt = CoseSign1Builder::new()
            .protected(header().value(395, 1.into()).build())
            .unprotected(HeaderBuilder::new().value(396, proof).build())
            .payload(json!({ "payload": entry.logged(false) }).to_string().into_bytes());
        let token = CoseSign1Builder::new().protected(header().build());
        let token = token.payload(map((1..).zip(claims).collect()).to_vec().unwrap());
        [receipt, token].map(|it| {
            it.create_signature(&[], |bytes| self.sign(bytes)).build().to_tagged_vec().unwrap()
        })
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.key.sign(&SystemRandom::new(), message).unwrap().as_ref().to_vec()
    }
}

impl Entry<'_> {
    fn name(self) -> String {
        format!("ans://v1.0.0.{}", self.host)
    }

    fn fingerprint(self) -> String {
        format!("SHA256:{}", hex::encode(Sha256::digest(self.certificate)))
    }

    fn logged(self, has_lists: bool) -> Value {
        let (one, time) = (
            json!({ "fingerprint": self.fingerprint(), "type": "X509-DV-SERVER" }),
            "2026-01-01T00:00:00Z",
        );
        let attestations = match has_lists {
            true => json!({ "serverCerts": [one], "identityCerts": [one] }),
            false => {
                json!({ "domainValidation": "ACME-DNS-01", "serverCert": one, "identityCert": one })
            }
        };
        let event = json!({
            "ansId": AGENT_ID, "ansName": self.name(), "eventType": "AGENT_REGISTERED", "raId": "ra",
            "agent": { "host": self.host, "name": "Desk", "version": "v1.0.0" }, "attestations": attestations,
            "issuedAt": time, "timestamp": time, "expiresAt": "2126-01-01T00:00:00Z",
        });
        json!({ "logId": AGENT_ID, "producer": { "event": event, "keyId": "ra", "signature": "" } })
    }
}
