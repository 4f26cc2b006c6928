//! A UCP checkout that is completed only within its user's AP2 mandates.

use serde_json::{Value, json};

use super::{KEYS, NOW, Platform, Shop, action, cart, checkout, code, instrument, judge, with};
use crate::harness::Served;
use crate::provider::claims;
use crate::serve::http::{state, text, until};

const AP2: &str = "ap2 = { merchant = { id = 'teas', name = 'Teas' }, key = 'merchant.pem', trusted = ['user.json']";
const BY_USER: &str = "--signing-key user.pem";
const BY_AGENT: &str = "--signing-key agent.pem --open open.json";

impl Shop {
    async fn with_mandates(more: &str) -> (Self, Served, Platform) {
        let shop = Self::open(NOW).await;
        for who in ["merchant", "user", "agent"] {
            let key = shop.shell.text(&format!("mandate key {who}.pem")).await;
            shop.shell.write(&format!("work/{who}.json"), key);
        }
        let served = shop.serve(KEYS, &format!("{AP2}{more} }}")).await;
        let platform = shop.platform(&served, "ann", "mandates");
        (shop, served, platform)
    }

    /// Has the user let the agent buy one box of tea, within this time.
    async fn allow(&self, lifetime: &str) {
        let tea = json!({ "id": "1", "acceptable_items": [{ "id": "tea", "title": "Tea" }], "quantity": 1 });
        self.shell.write(
            "work/terms.json",
            json!({ "checkout": [{ "type": "checkout.line_items", "items": [tea] }] }).to_string(),
        );
        let line = format!(
            "mandate open terms.json {BY_USER} --agent-key agent.json --expires {lifetime}"
        );
        self.shell.write("work/open.json", self.shell.text(&line).await);
    }

    /// Creates a checkout of one box, and returns the fields that complete it with the instrument `card`.
    async fn sign(&self, platform: &Platform, signer: &str, card: &str) -> Value {
        let reply = platform.send(action("create", cart("tea", 1))).await;
        self.shell.write("work/task.json", reply.to_string());
        let closed = self
            .shell
            .text(&format!("mandate close task.json --instrument card:{card} {signer}"))
            .await;
        let closed: Value = serde_json::from_str(&closed).unwrap();
        let token = closed["ap2.mandates.PaymentMandateSdJwt"].as_str().unwrap();
        json!({
            "id": checkout(&reply)["id"],
            "payment": { "instruments": [instrument(card, token)] },
            "ap2": { "checkout_mandate": closed["ap2.mandates.CheckoutMandateSdJwt"] },
        })
    }

    async fn completions(&self) -> Vec<Value> {
        let mut requests = self.requests().await;
        requests.retain(|it| it["path"].as_str().unwrap().ends_with("/complete"));
        requests
    }

    async fn ledger(&self) -> Vec<String> {
        crate::serve::payments::states(&self.shell).await
    }
}

#[tokio::test]
async fn a_forged_altered_expired_or_replayed_mandate_never_reaches_the_merchant() {
    let (shop, _served, ann) = Shop::with_mandates("").await;
    let refused = async |request: Value| code(&ann.act("complete", request).await).to_owned();
    let good = shop.sign(&ann, BY_USER, "1").await;
    assert_eq!(refused(with(good.clone(), "ap2", &json!({}))).await, "mandate_required");
    assert_eq!(
        refused(shop.sign(&ann, "--signing-key agent.pem", "1").await).await,
        "mandate_invalid_signature"
    );
    assert_eq!(refused(with(good.clone(), "id", &json!("2"))).await, "mandate_scope_mismatch");
    let mut other_card = good.clone();
    other_card["payment"]["instruments"][0]["id"] = "2".into();
    assert_eq!(refused(other_card).await, "mandate_scope_mismatch");
    ann.act("update", with(cart("tea", 9), "id", &good["id"])).await;
    assert_eq!(refused(good).await, "mandate_scope_mismatch");

    shop.allow("8s").await;
    let late = shop.sign(&ann, BY_AGENT, "1").await;
    let mut probe = late.clone();
    probe["payment"]["instruments"][0]["id"] = "2".into();
    until(async || refused(probe.clone()).await == "mandate_expired").await;
    assert_eq!(refused(late).await, "mandate_expired");
    assert_eq!(shop.completions().await.len(), 0);

    shop.allow("1h").await;
    let request =
        with(shop.sign(&ann, BY_AGENT, "1").await, "line_items", &cart("wine", 9)["line_items"]);
    let done = ann.act("complete", request.clone()).await;
    assert_eq!(
        claims(done["ap2"]["checkout_receipt"].as_str().unwrap())["order_id"],
        done["order"]["id"]
    );
    assert_eq!(
        ann.act("complete", request).await["ap2"]["checkout_receipt"],
        done["ap2"]["checkout_receipt"]
    );
    assert_eq!(refused(shop.sign(&ann, BY_AGENT, "1").await).await, "mandate_scope_mismatch");
    let completions = shop.completions().await;
    assert_eq!((completions.len(), completions[0]["body"].get("line_items")), (1, None));

    let (profile, dearer) = (
        ann.http.get("/.well-known/ucp").await.text,
        with(done.clone(), "currency", &json!("EUR")),
    );
    assert_eq!(
        judge(["models".to_owned(), profile, done.to_string(), dearer.to_string()]).await,
        "signed\nforged\n"
    );
    let listed = shop.shell.text("payment list").await;
    let purchase = listed.split(['"', ' ', '\n']).find(|word| word.starts_with("ap2-")).unwrap();
    shop.shell
        .write("work/evidence.json", shop.shell.text(&format!("payment export {purchase}")).await);
    assert!(
        shop.shell
            .text("payment verify evidence.json --key merchant.json --key user.json")
            .await
            .contains("placed the order")
    );
}

#[tokio::test]
async fn a_declined_order_gives_its_mandate_back_and_a_lost_one_is_concluded_by_the_next_read() {
    let (shop, _served, ann) = Shop::with_mandates("").await;
    shop.allow("1h").await;
    assert_eq!(
        code(&ann.act("complete", shop.sign(&ann, BY_AGENT, "declined").await).await),
        "payment_failed"
    );
    let request = shop.sign(&ann, BY_AGENT, "lost").await;
    let lost = ann.send(action("complete", request.clone())).await;
    assert!(state(&lost) == "FAILED" && text(&lost).contains("outcome is unknown"), "{lost}");
    assert_eq!(shop.ledger().await, ["void", "settling"]);
    let read = ann.act("get", json!({ "id": request["id"] })).await;
    assert_eq!(claims(read["ap2"]["payment_receipt"].as_str().unwrap())["status"], "Success");
    assert_eq!(shop.ledger().await, ["void", "ordered"]);
}

#[tokio::test]
async fn a_checkout_cannot_be_changed_while_it_is_being_completed() {
    let (shop, _served, ann) = Shop::with_mandates("").await;
    let request = shop.sign(&ann, BY_USER, "slow").await;
    let change = with(cart("tea", 9), "id", &request["id"]);
    let meanwhile = async {
        until(async || shop.completions().await.len() == 1).await;
        assert_eq!(code(&ann.act("update", change).await), "checkout_busy");
        shop.merchant.call("POST /release", "").await;
    };
    let (done, ()) = tokio::join!(ann.act("complete", request), meanwhile);
    assert_eq!(
        (&done["status"], &done["line_items"][0]["quantity"]),
        (&json!("completed"), &json!(1))
    );
}

#[tokio::test]
async fn where_mandates_are_optional_a_checkout_that_has_negotiated_them_still_needs_them() {
    let (shop, served, ann) = Shop::with_mandates(", required = false").await;
    let plain = shop.platform(&served, "ann", "plain");
    let pay = |checkout: Value| json!({ "id": checkout["id"], "payment": { "instruments": [instrument("1", "t")] } });
    let locked = ann.act("create", cart("tea", 1)).await;
    assert_eq!(code(&plain.act("complete", pay(locked)).await), "mandate_required");
    let free = plain.act("create", cart("tea", 1)).await;
    assert!(free.get("ap2").is_none());
    assert_eq!(plain.act("complete", pay(free)).await["status"], "completed");
}

#[tokio::test]
async fn mandates_whose_order_failed_can_be_presented_again_and_are_counted_once() {
    let (shop, _served, ann) = Shop::with_mandates("").await;
    shop.allow("1h").await;
    let declined = shop.sign(&ann, BY_AGENT, "declined").await;
    for _ in 0..2 {
        assert_eq!(code(&ann.act("complete", declined.clone()).await), "payment_failed");
    }
    let request = shop.sign(&ann, BY_AGENT, "busy").await;
    assert_eq!(state(&ann.send(action("complete", request.clone())).await), "FAILED");
    assert_eq!(ann.act("complete", request).await["status"], "completed");
    assert_eq!(shop.ledger().await, ["void", "void", "void", "ordered"]);
    let another = shop.sign(&ann, BY_AGENT, "1").await;
    assert_eq!(code(&ann.act("complete", another).await), "mandate_scope_mismatch");
}
