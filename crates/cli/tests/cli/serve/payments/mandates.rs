//! A merchant from a configuration, and a buyer with `duta mandate`.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{runs, states, work};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::claims;
use crate::serve::admin::installed;
use crate::serve::http::{Http, message, state, text, until};
use crate::serve::scratch::Scratch;

/// Tea at 4.50 USD a box, and the keys of its merchant, of a user and of their agent.
pub(crate) struct Store {
    pub(crate) shell: Shell,
    pub(crate) config: String,
}

impl Store {
    pub(crate) async fn new(more: &str) -> Self {
        let shell = Shell::new();
        for who in ["merchant", "user", "agent"] {
            shell.write(
                &format!("work/{who}.json"),
                shell.text(&format!("mandate key {who}.pem")).await,
            );
        }
        let cart = json!({ "currency": "USD", "line_items": [{ "id": "tea", "title": "Tea", "price": 450 }] });
        let config = format!(
            "{more}\nauth.public = true\nlimits.per_ip = ['9999/s']\n[agents.a]\n\
             sources = [{{ {}, skill = 'order' }}, {{ exec = ['/bin/echo', '{cart}'], skill = 'cart', read_only = true }}]\n\
             skills.order.public = true\n\
             checkout = {{ merchant = {{ id = 'teas', name = 'Teas' }}, key = 'merchant.pem', \
             trusted = ['user.json'], cart = 'cart', order = 'order' }}",
            work(&shell)
        );
        Self { shell, config }
    }

    pub(crate) async fn serve(&self) -> (Served, Http) {
        let served = Served::config(&self.shell, &self.config).await;
        let http = Http::new(&served.url);
        (served, http)
    }

    /// Signs open mandates for one box, with these constraints on the payment.
    pub(crate) async fn allow(&self, payment: Value) {
        let tea = json!({ "id": "1", "acceptable_items": [{ "id": "tea", "title": "Tea" }], "quantity": 1 });
        let terms = json!({ "checkout": [{ "type": "checkout.line_items", "items": [tea] }], "payment": payment });
        self.shell.write("work/terms.json", format!("\u{feff}{terms:#}").replace('\n', "\r\n"));
        let open = self
            .shell
            .text("mandate open terms.json --signing-key user.pem --agent-key agent.json")
            .await;
        self.shell.write("work/open.json", open);
    }

    /// Orders, and returns the message that answers the checkout.
    pub(crate) async fn close(&self, http: &Http, order: &str) -> Value {
        let offer =
            http.send(message(json!({ "data": { "skill": "order", "input": order } }))).await;
        self.answer(&offer, "--signing-key agent.pem --open open.json").await
    }

    pub(super) async fn answer(&self, offer: &Value, flags: &str) -> Value {
        let id = offer["task"]["id"].as_str().unwrap();
        self.shell.write(&format!("work/{id}"), offer.to_string());
        let closed =
            self.shell.text(&format!("mandate close {id} --instrument card:1 {flags}")).await;
        let mut answer =
            message(json!({ "data": serde_json::from_str::<Value>(&closed).unwrap() }));
        answer["taskId"] = id.into();
        answer
    }
}

/// The error of its two receipts, or else `Success`.
pub(crate) fn receipt(task: &Value) -> String {
    let parts = task.get("task").unwrap_or(task)["status"]["message"]["parts"].as_array().unwrap();
    let [checkout, payment] = ["ap2.CheckoutReceipt", "ap2.PaymentReceipt"].map(|name| {
        let claims = claims(
            parts.last().unwrap()["data"][name].as_str().unwrap_or_else(|| panic!("{task}")),
        );
        claims.get("error").unwrap_or(&claims["status"]).as_str().unwrap().to_owned()
    });
    assert_eq!(checkout, payment);
    checkout
}

#[tokio::test]
async fn an_open_mandate_buys_once_a_closed_one_fits_one_checkout_and_a_failed_order_takes_nothing()
{
    let store = Store::new("").await;
    let (_served, http) = store.serve().await;
    store.allow(json!([])).await;
    let failed = http.send(store.close(&http, "fail").await).await;
    assert_eq!((state(&failed), &*receipt(&failed)), ("FAILED", "order_failed"));
    let answer = store.close(&http, "green").await;
    let done = http.send(answer.clone()).await;
    assert_eq!((&*text(&done), &*receipt(&done)), ("green", "Success"));

    let mut replayed = store.close(&http, "black").await;
    replayed["parts"] = answer["parts"].clone();
    assert_eq!(receipt(&http.send(replayed).await), "invalid_credential");
    let again = http.send(store.close(&http, "white").await).await;
    assert_eq!(
        (state(&again), &*receipt(&again), runs(&store.shell)),
        ("REJECTED", "invalid_mandate", 2)
    );

    store.allow(json!([])).await;
    assert_eq!(receipt(&http.send(store.close(&http, "die").await).await), "order_unknown");
    assert_eq!(receipt(&http.send(store.close(&http, "green").await).await), "invalid_mandate");
    assert_eq!(states(&store.shell).await, ["void", "ordered", "interrupted"]);
}

#[tokio::test]
async fn an_unknown_constraint_goes_back_to_the_user_who_then_signs_in_person() {
    let store = Store::new("").await;
    let (_served, http) = store.serve().await;
    store.allow(json!([{ "type": "com.example.only_if_it_rains" }])).await;
    let waiting = http.send(store.close(&http, "green").await).await;
    assert_eq!(
        (state(&waiting), &*receipt(&waiting), runs(&store.shell)),
        ("INPUT_REQUIRED", "unresolved_constraint", 0)
    );
    assert_eq!(
        text(&http.send(store.answer(&waiting, "--signing-key user.pem").await).await),
        "green"
    );
}

#[tokio::test]
async fn a_budget_holds_against_purchases_at_once_on_two_replicas() {
    let store = Store::new(&format!("database = '{}'", Scratch::new().await.url())).await;
    let replicas = [store.serve().await, store.serve().await];
    let budget = json!({ "type": "payment.budget", "currency": "USD", "max": 13.5 });
    store
        .allow(json!([{ "type": "payment.agent_recurrence", "frequency": "ON_DEMAND" }, budget]))
        .await;
    let answers = join_all((0..10).map(|_| store.close(&replicas[0].1, "green"))).await;
    let sent = answers
        .into_iter()
        .zip(replicas.iter().cycle())
        .map(|(answer, (_, http))| http.send(answer));
    let mut ends = Vec::from_iter(join_all(sent).await.iter().map(receipt));
    ends.sort();
    assert_eq!(
        (ends, runs(&store.shell)),
        ([vec!["Success".to_owned(); 3], vec!["invalid_mandate".to_owned(); 7]].concat(), 3)
    );
}

#[tokio::test]
async fn an_order_that_a_kill_cuts_short_is_not_placed_again_and_its_mandate_stays_used() {
    let store = Store::new("").await;
    let (served, http) = store.serve().await;
    store.allow(json!([])).await;
    store.shell.write("work/hold", "");
    let answer = store.close(&http, "green").await;
    http.call(
        "POST /message:send",
        json!({ "message": answer, "configuration": { "returnImmediately": true } }),
    )
    .await;
    until(async || runs(&store.shell) == 1).await;
    served.kill().await;
    std::fs::remove_file(store.shell.path("work/hold")).unwrap();
    let (_served, http) = store.serve().await;
    assert_eq!(
        receipt(&http.once(answer["taskId"].as_str().unwrap(), "FAILED").await),
        "order_unknown"
    );
    assert_eq!(receipt(&http.send(store.close(&http, "green").await).await), "invalid_mandate");
    assert_eq!(
        (runs(&store.shell), states(&store.shell).await),
        (1, vec!["interrupted".to_owned()])
    );
}

#[tokio::test]
async fn another_library_reads_each_token_and_the_agent_shows_only_the_instrument_that_it_uses() {
    let store = Store::new("").await;
    let (_served, http) = store.serve().await;
    let cards = json!([{ "id": "1", "type": "card" }, { "id": "2", "type": "card" }]);
    store.allow(json!([{ "type": "payment.allowed_payment_instruments", "allowed": cards }])).await;
    let answer = store.close(&http, "green").await;
    let read = async |token: &str, signer: &str| {
        let key =
            std::fs::read_to_string(store.shell.path(&format!("work/{signer}.json"))).unwrap();
        let ran = Command::new("node")
            .arg(installed("chain", "sd-jwt.js"))
            .args([token, &key])
            .output()
            .await
            .unwrap();
        serde_json::from_slice::<Value>(&ran.stdout)
            .ok()
            .map(|it| it["delegate_payload"][0].clone())
    };
    for (name, kind) in [("Checkout", "checkout"), ("Payment", "payment")] {
        let chain = answer["parts"][0]["data"][format!("ap2.mandates.{name}MandateSdJwt")]
            .as_str()
            .unwrap();
        let (open, closed) = chain.split_once("~~").unwrap();
        let open = read(&format!("{open}~"), "user").await.unwrap();
        assert_eq!(open["vct"], format!("mandate.{kind}.open.1"));
        assert!(
            kind == "checkout" || open["constraints"][0]["allowed"] == json!([cards[0]]),
            "{open}"
        );
        assert_eq!(read(closed, "agent").await.unwrap()["vct"], format!("mandate.{kind}.1"));
        assert_eq!(read(closed, "user").await, None);
    }
    assert_eq!(receipt(&http.send(answer.clone()).await), "Success");

    let task = answer["taskId"].as_str().unwrap();
    for (flags, why) in [
        ("--signing-key agent.pem --instrument card:3", "does not allow this instrument"),
        ("--signing-key user.pem --instrument card:1", "another agent's key"),
        ("--signing-key agent.pem --instrument card:1 --merchant-key x", "signed by another key"),
    ] {
        let ran = store.shell.run(&format!("mandate close {task} --open open.json {flags}")).await;
        assert!(ran.code == 1 && ran.stderr.contains(why), "{ran:?}");
    }
}

#[tokio::test]
async fn a_checkout_that_could_not_work_is_refused_at_start() {
    let store = Store::new("").await;
    for (from, to, why) in [
        ("order = 'order'", "order = 'ordre'", "did you mean `order`"),
        ("cart = 'cart'", "cart = 'order'", "must be read-only"),
        ("'user.json'", "'user.pem'", "no JWK"),
        ("'merchant.pem'", "'user.json'", "no P-256 private key"),
    ] {
        store.shell.write("work/duta.toml", store.config.replace(from, to));
        let ran = store.shell.run("serve --dry-run").await;
        assert!(ran.code == 1 && ran.stderr.contains(why), "{ran:?}");
    }
}

#[tokio::test]
async fn the_demos_booking_is_bought_with_a_mandate_as_the_manual_says() {
    let shell = Shell::new();
    let demo = Served::start(&shell, "demo").await;
    let banner = demo.said("Nothing is kept").await;
    let given = |label| banner.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    let manual = include_str!("../../../../../../docs/reference/payments.md");
    shell.write(
        "work/terms.json",
        manual
            .split("```json\n")
            .find(|it| it.contains("line_items\","))
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
    );
    shell.write("work/agent.json", shell.text("mandate key agent.pem").await);
    let open = format!(
        "mandate open terms.json --signing-key {} --agent-key agent.json",
        given("User key: ")
    );
    shell.write("work/open.json", shell.text(&open).await);
    let send = format!("send -a {} --api-key {}", demo.url, given("Member key: "));
    let order = format!(
        "{send} --extension {} 'book weight_kg=2 mode=air contents=Tea'",
        duta::ap2::EXTENSION
    );
    let offer = shell.json(&order).await;
    shell.write("work/task.json", offer.to_string());
    let closed = shell
        .text("mandate close task.json --signing-key agent.pem --open open.json --instrument card:4242")
        .await;
    shell.write("work/closed.json", closed);
    let done =
        shell.json(&format!("{send} --task-id {} --data closed.json", offer["task"]["id"])).await;
    assert!(receipt(&done) == "Success" && text(&done).contains("Tea"), "{done}");
}

#[tokio::test]
async fn an_order_that_the_cart_and_the_shop_could_read_differently_gets_no_checkout() {
    let store = Store::new("").await;
    let (_served, http) = store.serve().await;
    let order = async |input: Value| {
        let call = message(json!({ "data": { "skill": "order", "input": input } }));
        http.call("POST /message:send", json!({ "message": call })).await
    };
    assert_eq!(state(&order(json!({ "boxes": 1 })).await.json), "INPUT_REQUIRED");
    for input in [json!({ "boxes": 1, "Boxes": 99 }), json!({ "AP2": { "amount": 1 } })] {
        assert_eq!(order(input).await.status, 400);
    }
}
