//! The fuzz target for mandates. A fuzzer cannot guess a digest or a signature, so those are made
//! for it.

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use duta_trust::Es256KeyExt;
use duta_types::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::buyer::issue;
use super::checkout::Cart;
use super::sd_jwt::SdHash;
use super::verify::SignedCheckout;
use super::{ClaimMap, Es256Key, Mandates, Offer, Party, Trusted, receipt};

/// One key serves the user, the agent and the merchant.
static KEY: LazyLock<Es256Key> = LazyLock::new(Es256Key::generate);

static OFFER: LazyLock<Offer> = LazyLock::new(|| {
    let tea = json!({ "id": "tea", "title": "Tea", "price": 450, "quantity": 2 });
    let cart = Cart::deserialize(json!({ "currency": "USD", "line_items": [tea] }));
    let ends = Timestamp::now().after(Duration::from_secs(86_400));
    let checkout = cart.expect("it is a cart").check_out(Party::new("shop", "Shop", None), ends);
    let checkout = checkout.expect("its sums are small");
    let signed = SignedCheckout { jwt: KEY.sign("JWT", &checkout), checkout };
    Offer { signed, merchant_key: KEY.public().clone() }
});

/// The first line lists changes to the two open mandates, the two closed ones and the last link. Each
/// later one is a disclosure in the open Payment Mandate, and `#N` is the digest of the one on line N.
pub fn fuzz(text: &str) {
    let trusted = Trusted::default().key(KEY.public().clone());
    let verify = |mandates| drop(OFFER.signed.verify(&mandates, &trusted, Timestamp::now()));
    verify(Mandates { checkout: text.to_owned(), payment: text.to_owned() });

    let mut lines: Vec<_> = text.lines().take(10).map(str::to_owned).collect();
    let mut disclosures = Vec::new();
    while let [before @ .., last] = &mut lines[..]
        && !before.is_empty()
    {
        let (disclosure, mark) = (BASE64.encode(last), format!("#{}", before.len()));
        let digest = SdHash::Sha256.of(&disclosure);
        before.iter_mut().for_each(|line| *line = line.replacen(&mark, &digest, 2));
        disclosures.push(disclosure);
        lines.pop();
    }
    if let Ok(changes) = serde_json::from_str(&lines.concat()) {
        verify(signed(changes, disclosures));
    }
}

fn signed(changes: [ClaimMap; 5], disclosures: Vec<String>) -> Mandates {
    let changed = |mut content: Value, which: usize| {
        changes[which].iter().for_each(|(name, value)| content[name] = value.clone());
        content
    };
    let open = |kind: &str| json!({ "vct": format!("mandate.{kind}.open.1"), "cnf": { "jwk": KEY.public() } });
    let checkout = issue(&KEY, "dc+sd-jwt", json!({}), changed(open("checkout"), 0), Vec::new());
    let mut payment = changed(open("payment"), 1);
    if let Some(constraints) = payment["constraints"].as_array_mut() {
        let digest = SdHash::Sha256.of(&checkout);
        constraints
            .push(json!({ "type": "payment.reference", "conditional_transaction_id": digest }));
    }
    let payment = issue(&KEY, "dc+sd-jwt", json!({}), payment, disclosures);
    let closed = OFFER.contents(("card", "1"));
    let close = |chain: String, which: usize| {
        let (nonce, hash) = (&OFFER.signed.checkout.id, receipt::reference(&chain));
        let hop = changed(json!({ "iat": 1, "aud": "shop", "nonce": nonce, "sd_hash": hash }), 4);
        let content = changed(closed[which].clone(), 2 + which);
        format!("{chain}~{}", issue(&KEY, "kb+sd-jwt", hop, content, Vec::new()))
    };
    Mandates { checkout: close(checkout, 0), payment: close(payment, 1) }
}
