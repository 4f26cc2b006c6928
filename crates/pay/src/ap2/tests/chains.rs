use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64};
use duta_trust::{Es256KeyExt, JwkExt};
use duta_types::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};

use super::{DAY, Deal};
use crate::ap2::buyer::issue;
use crate::ap2::chain::{MAX_BYTES, MAX_LINKS};
use crate::ap2::sd_jwt::{MAX_DISCLOSURES, SdHash, SdJwt, conceal};
use crate::ap2::verify::SignedCheckout;
use crate::ap2::{Es256Key, Mandates, Trusted};

const FORGED: &str = "invalid_credential";
const NO: &str = "invalid_mandate";

type Change = fn(&mut Deal);

#[test]
fn each_flaw_of_a_chain_gets_the_specifications_error() {
    let cases: [(Change, &str); 17] = [
        (|_| {}, "ok"),
        (|it| it.hop["aud"] = json!("other"), FORGED),
        (|it| it.hop["nonce"] = json!("other"), FORGED),
        (|it| it.hop["sd_hash"] = json!("other"), FORGED),
        (|it| it.hop["issuer_jwt_hash"] = json!("as well"), FORGED),
        (|it| it.hop["iat"] = json!(u32::MAX), FORGED),
        // With this type the reference SDK looks at neither `aud` nor `nonce`.
        (|it| (it.typ, it.hop["nonce"]) = ("kb+sd-jwt+kb", json!("other")), FORGED),
        (|it| it.agent = Es256Key::generate(), FORGED),
        (|it| it.open[1]["exp"] = json!(Timestamp::now().millis() / 1000 - 1), FORGED),
        (|it| it.open[0]["vct"] = json!("mandate.checkout.open.2"), NO),
        (|it| it.open[1]["payment_instrument"] = json!({ "id": "1", "type": "card" }), "ok"),
        (|it| it.open[1]["payment_instrument"] = json!({ "id": "2", "type": "card" }), NO),
        (|it| it.closed[0]["checkout_hash"] = json!("other"), NO),
        (|it| it.closed[1]["transaction_id"] = json!("other"), NO),
        (|it| it.closed[1]["payment_amount"]["amount"] = json!(4499), NO),
        (|it| it.closed[1]["payment_amount"]["amount"] = json!(4500.5), NO),
        (|it| it.closed[1]["payee"]["id"] = json!("other"), NO),
    ];
    for (index, (change, code)) in cases.into_iter().enumerate() {
        let mut deal = Deal::new();
        change(&mut deal);
        assert_eq!(deal.code(), code, "case {index}");
    }
}

#[test]
fn a_user_who_is_present_signs_the_closed_mandates_and_a_stranger_cannot() {
    let deal = Deal::new();
    assert_eq!(deal.code_of(&deal.offer.approve(&deal.user, ("card", "1"))), "ok");
    assert_eq!(deal.code_of(&deal.offer.approve(&deal.agent, ("card", "1"))), FORGED);
    let open = deal.mandates().checkout.split("~~").next().unwrap().to_owned() + "~";
    assert_eq!(deal.code_of(&Mandates { checkout: open, ..deal.mandates() }), NO);
}

#[test]
fn a_checkout_counts_only_if_it_is_the_one_that_was_signed_here_and_has_not_expired() {
    let mut deal = Deal::new();
    let (signed, trusted) =
        (deal.offer.signed.clone(), Trusted::default().key(deal.user.public().clone()));
    let later = Timestamp::now().after(DAY * 2);
    assert_eq!(signed.verify(&deal.mandates(), &trusted, later).unwrap_err().code, NO);

    let copy = Es256Key::generate().sign("JWT", &signed.checkout);
    assert!(SignedCheckout::read(&copy, Some(&deal.offer.merchant_key)).is_none());
    deal.closed[1]["transaction_id"] = json!(SdHash::Sha256.of(&copy));
    (deal.closed[0]["checkout_hash"], deal.closed[0]["checkout_jwt"]) =
        (json!(SdHash::Sha256.of(&copy)), json!(copy));
    assert_eq!(deal.code(), NO);
}

#[test]
fn a_credential_lets_its_holder_sign_and_another_token_of_its_issuer_does_not() {
    let deal = Deal::new();
    for (vct, code) in [("vct", "ok"), ("scope", FORGED)] {
        let claims = json!({ vct: "com.example.card", "cnf": { "jwk": deal.agent.public() } });
        let root = deal.user.sign("dc+sd-jwt", &claims) + "~";
        assert_eq!(
            deal.code_of(&Mandates {
                checkout: deal.extend(&root, 0),
                payment: deal.extend(&root, 1)
            }),
            code
        );
    }
}

#[test]
fn an_agent_that_passes_a_mandate_on_cannot_widen_it_and_the_chain_has_an_end() {
    let passed_on = |deal: &Deal, hops: usize| {
        let (mut chain, mut wider) = (
            deal.mandates().checkout.split("~~").next().unwrap().to_owned() + "~",
            deal.open[0].clone(),
        );
        wider["constraints"] = json!([super::items(&[("shoe sock", 3)])]);
        for _ in 0..hops {
            let hop = json!({ "iat": 1, "sd_hash": crate::ap2::receipt::reference(&chain) });
            chain = format!(
                "{chain}~{}",
                issue(&deal.agent, "kb+sd-jwt+kb", hop, wider.clone(), Vec::new())
            );
        }
        deal.code_of(&Mandates {
            checkout: deal.extend(&chain, 0),
            ..deal.offer.approve(&deal.user, ("card", "1"))
        })
    };
    assert_eq!(
        [MAX_LINKS - 2, MAX_LINKS - 1].map(|hops| passed_on(&Deal::new(), hops)),
        ["ok", FORGED]
    );
    assert_eq!(passed_on(&Deal::with(super::items(&[("hat", 3)])), 1), NO);
}

#[test]
fn disclosures_must_be_signed_single_and_few() {
    let key = Es256Key::generate();
    let token = |count| {
        let mut list = vec![json!(0); count];
        let disclosures = list.iter_mut().map(conceal).collect();
        issue(&key, "", json!({}), list.into(), disclosures)
    };
    let (sound, extra) = (token(MAX_DISCLOSURES - 1), conceal(&mut json!(1)));
    assert!(SdJwt::parse(&sound).is_ok());
    let twice = format!("{}{}~", token(0), token(0).split('~').nth(1).unwrap());
    let again = token(1);
    let repeated = format!("{again}{}~", again.split('~').nth(1).unwrap());
    for text in [
        token(MAX_DISCLOSURES),
        format!("{}{extra}~", token(0)),
        twice,
        repeated,
        "~".into(),
        String::new(),
    ] {
        assert!(SdJwt::parse(&text).is_err(), "{text}");
    }
    let mut deal = Deal::new();
    deal.closed[1]["risk_data"] = json!({ "padding": "x".repeat(MAX_BYTES) });
    assert_eq!(deal.code(), FORGED);
}

#[test]
fn a_certificate_counts_only_under_a_root_that_is_trusted() {
    let verified = || {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (root, other, key) = (verified(), verified(), Es256Key::generate());
    let pair = KeyPair::from_pem(&key.to_pem()).unwrap();
    let leaf = CertificateParams::default().signed_by(&pair, &root).unwrap();
    let header = json!({ "alg": "ES256", "x5c": [BASE64_STANDARD.encode(leaf.der())] });
    let signed = format!(
        "{}.{}",
        BASE64.encode(header.to_string()),
        BASE64.encode(Value::Object(Default::default()).to_string())
    );
    let document = rustls_pki_types::PrivateKeyDer::try_from(pair.serialize_der()).unwrap();
    let algorithm = &aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED_SIGNING;
    let signer =
        aws_lc_rs::signature::EcdsaKeyPair::from_pkcs8(algorithm, document.secret_der()).unwrap();
    let signature = signer.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
    let jwt = format!("{signed}.{}", BASE64.encode(signature));
    let signer = |trusted: Trusted| trusted.signer(&duta_trust::Jws::parse(&jwt).unwrap());
    assert_eq!(signer(Trusted::default().file(&root.pem()).unwrap()), Some(key.public().bare()));
    assert_eq!(signer(Trusted::default().file(&other.pem()).unwrap()), None);
    assert_eq!(signer(Trusted::default()), None);
}
