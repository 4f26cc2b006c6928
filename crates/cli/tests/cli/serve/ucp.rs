//! A `ucp` source, in front of a merchant that is written on `ucp-sdk`'s models.

mod mandates;

use serde_json::{Value, json};
use tokio::process::Command;

use super::admin::installed;
use super::http::{Http, message, state, text, until};
use crate::call::shell::{Shell, in_time};
use crate::harness::Served;
use crate::interop::sdk::Running;
use crate::manual::PROJECT;
use crate::relay::Relay;

const NOW: &str = "2026-08-25";
const KEYS: &str = "auth.api_keys = [{ caller = 'ann', key = 'ann-0123456789abcdef0123456789abcdef' }, \
                    { caller = 'bob', key = 'bob-0123456789abcdef0123456789abcdef' }]";

fn python(script: &str) -> Command {
    let mut command = Command::new(installed("ucp", "bin/python"));
    command.arg("-B").arg(format!("{PROJECT}/testing/interop/ucp/{script}"));
    command
}

async fn judge(arguments: impl IntoIterator<Item = impl ToString>) -> String {
    let output =
        in_time(python("judge.py").args(arguments.into_iter().map(|it| it.to_string())).output())
            .await
            .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

struct Shop {
    shell: Shell,
    _process: Running,
    url: String,
    merchant: Http,
}

/// A caller, and the profile of its platform.
#[derive(Clone)]
struct Platform {
    http: Http,
    profile: String,
}

impl Shop {
    async fn open(version: &str) -> Self {
        let mut process = Running::start(python("merchant.py").arg(version));
        let url = process.url().await;
        Self { shell: Shell::new(), _process: process, merchant: Http::new(&url), url }
    }

    async fn serve(&self, top: &str, source: &str) -> Served {
        let (url, host) = (&self.url, self.url.trim_start_matches("http://"));
        let config = format!(
            "{top}\negress.allow = ['{host}']\n[[agents.shop.sources]]\nucp = '{url}'\n{source}"
        );
        Served::config(&self.shell, &config).await
    }

    fn platform(&self, served: &Served, caller: &str, kind: &str) -> Platform {
        let http = Http::new(&served.url)
            .with("x-api-key", &format!("{caller}-0123456789abcdef0123456789abcdef"));
        Platform { http, profile: format!("{}/platforms/{kind}", self.url) }
    }

    async fn requests(&self) -> Vec<Value> {
        self.merchant.get("/requests").await.json.as_array().unwrap().clone()
    }
}

impl Platform {
    async fn send(&self, message: Value) -> Value {
        self.http.with("ucp-agent", &format!("profile=\"{}\"", self.profile)).send(message).await
    }

    async fn act(&self, action: &str, fields: Value) -> Value {
        checkout(&self.send(self::action(action, fields)).await)
    }

    /// The JSON-RPC response to a call of an MCP tool.
    async fn tool(&self, name: &str, mut arguments: Value) -> Value {
        arguments["meta"]["ucp-agent"] = json!({ "profile": self.profile });
        let params = json!({ "name": name, "arguments": arguments });
        self.http
            .call(
                "POST /mcp",
                json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }),
            )
            .await
            .json
    }
}

fn action(name: &str, mut fields: Value) -> Value {
    fields["action"] = format!("{name}_checkout").into();
    message(json!({ "data": fields }))
}

fn checkout(reply: &Value) -> Value {
    let found = &reply["task"]["artifacts"][0]["parts"][1]["data"]["a2a.ucp.checkout"];
    assert!(found.is_object(), "{reply}");
    found.clone()
}

fn cart(product: &str, quantity: u32) -> Value {
    json!({ "line_items": [{ "item": { "id": product }, "quantity": quantity }] })
}

fn instrument(id: &str, token: &str) -> Value {
    json!({ "id": id, "handler_id": "cards", "type": "card", "credential": { "type": "token", "token": token } })
}

fn with(mut object: Value, name: &str, value: &Value) -> Value {
    object[name] = value.clone();
    object
}

fn code(response: &Value) -> &str {
    response["messages"][0]["code"].as_str().unwrap_or_else(|| panic!("{response}"))
}

#[tokio::test]
async fn a_checkout_goes_from_its_creation_to_its_order_over_a2a_and_all_fits_the_sdks_models() {
    let shop = Shop::open(NOW).await;
    let served = shop.serve(KEYS, "").await;
    let ann = shop.platform(&served, "ann", "discounts");
    let profile = Http::new(&served.url).get("/.well-known/ucp").await;
    let ucp = &profile.json["ucp"];
    assert!(!profile.text.contains(&shop.url) && !profile.text.contains("shopping.order"), "{ucp}");
    let card = Http::new(ucp["services"]["dev.ucp.shopping"][0]["endpoint"].as_str().unwrap());
    assert!(card.get("").await.text.contains("https://ucp.dev/2026-08-25/specification/reference"));

    let first = action("create", cart("wine", 1));
    let reply = ann.send(first.clone()).await;
    let created = checkout(&reply);
    assert!(
        text(&reply).ends_with("The buyer must go on at https://shop.example/age/1"),
        "{reply}"
    );
    assert_eq!(
        Vec::from_iter(created["ucp"]["capabilities"].as_object().unwrap().keys()),
        ["dev.ucp.shopping.checkout", "dev.ucp.shopping.discount"]
    );
    assert_eq!(checkout(&ann.send(first).await), created);

    // The binding's examples name no checkout, and rely on the context.
    let in_context = async |message| {
        checkout(&ann.send(with(message, "contextId", &reply["task"]["contextId"])).await)
    };
    let updated = in_context(action("update", json!({ "checkout": cart("tea", 2) }))).await;
    assert_eq!((&updated["id"], &updated["totals"][2]["amount"]), (&json!("1"), &json!(850)));
    let mut paying = action("complete", json!({}));
    paying["parts"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "data": { "a2a.ucp.checkout.payment": instrument("card", "t") } }));
    let done = in_context(paying).await;
    assert_eq!(done["order"]["id"], "order-1");
    assert_eq!(
        judge(["models".to_owned(), profile.text, created.to_string(), done.to_string()]).await,
        "unsigned\nunsigned\n"
    );
    let requests = shop.requests().await;
    assert_eq!(
        (requests.len(), &requests[0]["headers"]["ucp-agent"]),
        (3, &json!(format!("profile=\"{}\"", ann.profile)))
    );
    assert_eq!(code(&ann.act("create", cart("gin", 1)).await), "out_of_stock");
}

#[tokio::test]
async fn over_mcp_a_retry_has_one_effect_and_a_checkout_is_its_creators_alone_through_a_restart() {
    let shop = Shop::open(NOW).await;
    let served = shop.serve(KEYS, "").await;
    let [ann, bob] = ["ann", "bob"].map(|caller| shop.platform(&served, caller, "plain"));
    let create =
        |quantity| json!({ "meta": { "idempotency-key": "k" }, "checkout": cart("tea", quantity) });
    let id = |response: Value| response["result"]["structuredContent"]["id"].clone();
    for (caller, expected) in [(&ann, "1"), (&ann, "1"), (&bob, "2")] {
        assert_eq!(id(caller.tool("create_checkout", create(1)).await), expected);
    }
    let conflict = ann.tool("create_checkout", create(2)).await["error"].take();
    assert_eq!((&conflict["code"], &conflict["data"]["status"]), (&json!(-32000), &json!(409)));
    served.kill().await;

    let served = shop.serve(KEYS, "").await;
    let [ann, bob] = ["ann", "bob"].map(|caller| shop.platform(&served, caller, "plain"));
    for tool in ["get_checkout", "cancel_checkout"] {
        assert_eq!(
            code(&bob.tool(tool, json!({ "id": "1" })).await["result"]["structuredContent"]),
            "not_found"
        );
    }
    for (tool, status) in [("get_checkout", "ready_for_complete"), ("cancel_checkout", "canceled")]
    {
        assert_eq!(
            ann.tool(tool, json!({ "id": "1" })).await["result"]["structuredContent"]["status"],
            status
        );
    }
}

#[tokio::test]
async fn a_platform_that_cannot_be_served_is_told_why_and_the_merchant_is_not_called() {
    let shop = Shop::open(NOW).await;
    let served = shop.serve(KEYS, "").await;
    let at = |kind| shop.platform(&served, "ann", kind);
    // The server's own address is private, and is not on the allow list.
    let private = Platform { profile: format!("{}/.well-known/ucp", served.url), ..at("") };
    let unsecured = Platform { profile: "ftp://127.0.0.1/ucp".to_owned(), ..at("") };
    for (platform, expected) in [
        (at("missing"), "profile_unreachable"),
        (at("huge"), "profile_malformed"),
        (at("old"), "version_unsupported"),
        (private, "invalid_profile_url"),
        (unsecured, "invalid_profile_url"),
    ] {
        let error =
            platform.tool("create_checkout", json!({ "checkout": cart("tea", 1) })).await["error"]
                .take();
        assert_eq!((&error["code"], &error["data"]["code"]), (&json!(-32001), &json!(expected)));
        let task = platform.send(action("create", cart("tea", 1))).await;
        assert!(state(&task) == "REJECTED" && task.to_string().contains(expected), "{task}");
    }
    assert_eq!(
        code(&at("orphan").act("create", cart("tea", 1)).await),
        "capabilities_incompatible"
    );
    let nameless = at("plain").http.send(action("create", cart("tea", 1))).await;
    assert!(nameless["error"]["message"].as_str().unwrap().starts_with("UCP-Agent"), "{nameless}");
    assert_eq!(shop.requests().await.len(), 0);
}

#[tokio::test]
async fn spck_conformance_finds_no_deviation() {
    // Its checks of MCP and A2A are for this version only.
    let shop = Shop::open("2026-04-08").await;
    let served = shop.serve("", "").await;
    let found = judge(["conformance", &served.url, &format!("{}/platforms/plain", shop.url)]).await;
    let statuses: serde_json::Map<_, _> = serde_json::from_str(&found).unwrap();
    assert!(statuses.values().all(|status| status == "clean-pass"), "{found}");
    for check in
        ["mcp.checkout_via_tools_call", "mcp.error_conformance", "a2a.checkout_in_datapart"]
    {
        assert!(statuses.contains_key(check), "{found}");
    }
}

#[tokio::test]
async fn a_merchant_that_is_down_at_start_is_served_once_it_answers() {
    let (shop, relay) = (Shop::open(NOW).await, Relay::start().await);
    let source = format!("[[agents.shop.sources]]\nucp = '{}'\n", relay.url);
    let served =
        Served::config(&shop.shell, &format!("{source}base_url = '{}/v1'", shop.url)).await;
    let http = Http::new(&served.url);
    assert_eq!(http.get("/.well-known/ucp").await.status, 503);
    let early = shop.platform(&served, "ann", "plain");
    let early =
        Platform { http: http.clone(), ..early }.send(action("create", cart("tea", 1))).await;
    assert_eq!(text(&early), "The merchant is not answering yet.");
    relay.lead_to(&shop.url);
    until(async || http.get("/.well-known/ucp").await.status == 200).await;

    shop.shell.write("work/other.toml", source);
    let refusal = shop.shell.run("serve other.toml --dry-run").await.stderr;
    assert!(refusal.contains("names no REST service at its own origin"), "{refusal}");
}

#[tokio::test]
async fn a_misnamed_id_touches_no_checkout_and_a_repeat_after_an_error_has_the_same_key() {
    let shop = Shop::open(NOW).await;
    let served = shop.serve(KEYS, "").await;
    let ann = shop.platform(&served, "ann", "plain");
    let in_context = async |message| ann.send(with(message, "contextId", &json!("c"))).await;
    for _ in 0..2 {
        in_context(action("create", cart("tea", 1))).await;
    }
    let payment = json!({ "instruments": [instrument("busy", "t")] });
    let misnamed = action("complete", json!({ "checkout_id": "1", "payment": payment }));
    assert_eq!(code(&checkout(&in_context(misnamed).await)), "invalid");
    assert_eq!(shop.requests().await.len(), 2);

    let pay = action("complete", json!({ "id": "1", "payment": payment }));
    assert_eq!(state(&ann.send(pay.clone()).await), "FAILED");
    assert_eq!(checkout(&ann.send(pay).await)["status"], "completed");
    let requests = shop.requests().await;
    let [first, again] = [2, 3].map(|at| &requests[at]["headers"]["idempotency-key"]);
    assert!(first.is_string() && first == again, "{requests:?}");
}
