//! What a signature covers in each dialect, and what is refused.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_trust::card::{CardError, Dialect, SignedCard, VerifiedCard};
use serde_json::{Value, json};

struct Signer(Ed25519KeyPair);

impl Signer {
    fn new() -> Self {
        Self(Ed25519KeyPair::generate().unwrap())
    }

    fn signed(&self, dialect: Dialect, header: &str) -> Value {
        let mut card = card();
        let (protected, payload) =
            (BASE64.encode(header), dialect.payload(card.as_object().unwrap()));
        let signature =
            self.0.sign(format!("{protected}.{}", BASE64.encode(payload.unwrap())).as_bytes());
        card["signatures"] =
            json!([{ "protected": protected, "signature": BASE64.encode(signature) }]);
        card
    }

    fn verify(&self, card: &impl ToString) -> Result<VerifiedCard, CardError> {
        let key =
            json!({ "kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(self.0.public_key()) });
        SignedCard::parse(card.to_string().as_bytes())?
            .verify(&[serde_json::from_value(key).unwrap()])
    }
}

const HEADER: &str = r#"{"alg":"EdDSA"}"#;

/// No two dialects agree on it.
fn card() -> Value {
    json!({
        "name": "Café", "description": "", "version": "1", "url": "https://old.example/",
        "supportedInterfaces": [{ "url": "https://a.example/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0" }],
        "securitySchemes": { "b": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } },
        "securityRequirements": [{ "schemes": { "b": {} } }],
    })
}

#[test]
fn each_dialect_is_named_and_only_what_it_covered_is_kept() {
    let signer = Signer::new();
    for (dialect, kept) in Dialect::ALL.into_iter().zip([(1, 1), (1, 1), (1, 0), (1, 0), (0, 0)]) {
        let mut signed = signer.signed(dialect, HEADER);
        let VerifiedCard { card, dialect: found, uncovered, .. } = signer.verify(&signed).unwrap();
        assert_eq!(found, dialect);
        assert_eq!((card.security_schemes.len(), card.security_requirements.len()), kept);
        assert_eq!(uncovered.contains(&"url".to_owned()), dialect != Dialect::AsServed);
        assert_eq!(Signer::new().verify(&signed).unwrap_err(), CardError::Mismatch);
        signed["name"] = "Cafe".into();
        assert_eq!(signer.verify(&signed).unwrap_err(), CardError::Mismatch);
    }
}

#[test]
fn what_is_added_outside_a_signature_is_not_used() {
    let signer = Signer::new();
    let mut signed = signer.signed(Dialect::Pruned, HEADER);
    let genuine = signer.verify(&signed).unwrap().card;
    signed["supportsAuthenticatedExtendedCard"] = true.into();
    signed["securityRequirements"] = json!([{}]);
    signed["securitySchemes"]["m"] = json!({ "mtlsSecurityScheme": {} });
    assert_eq!(signer.verify(&signed).unwrap().card, genuine);
}

#[test]
fn the_spec_dialect_keeps_required_and_set_fields_and_drops_other_defaults() {
    let card = json!({ "name": "A", "iconUrl": "", "capabilities": { "streaming": false, "extensions": [] } });
    assert_eq!(
        Dialect::Spec.payload(card.as_object().unwrap()).unwrap(),
        r#"{"capabilities":{"streaming":false},"defaultInputModes":[],"defaultOutputModes":[],"description":"","iconUrl":"","name":"A","skills":[],"supportedInterfaces":[],"version":""}"#
    );
}

#[test]
fn duplicate_keys_and_signatures_that_prove_nothing_are_refused() {
    let signer = Signer::new();
    let text = signer.signed(Dialect::AsServed, HEADER).to_string();
    assert!(signer.verify(&format!("\u{feff}{text}")).is_ok());
    for twice in [r#""scheme":"Basic","scheme""#, r#""\u0073cheme":"Basic","scheme""#] {
        let error = signer.verify(&text.replace(r#""scheme""#, twice)).unwrap_err();
        assert!(error.to_string().contains("duplicate key \"scheme\""), "{error}");
    }
    for header in [
        r#"{"alg":"none"}"#,
        r#"{"alg":"HS256"}"#,
        r#"{"alg":"none","alg":"EdDSA"}"#,
        r#"{"alg":"EdDSA","crit":["b64"],"b64":false}"#,
        "{}",
        "[]",
    ] {
        let verdict = signer.verify(&signer.signed(Dialect::AsServed, header));
        assert!(matches!(verdict, Err(CardError::Refused(_))), "{header}");
    }
    let mislabelled = signer.signed(Dialect::AsServed, r#"{"alg":"ES256"}"#);
    assert_eq!(signer.verify(&mislabelled).unwrap_err(), CardError::Mismatch);
    assert_eq!(signer.verify(&card()).unwrap_err(), CardError::Unsigned);
}
