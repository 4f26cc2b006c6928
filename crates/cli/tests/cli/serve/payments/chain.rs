//! anvil, a token on it, and `testing/interop/chain/facilitator.js`.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::work;
use crate::call::shell::{Shell, in_time};
use crate::harness::Served;
use crate::serve::admin::installed;
use crate::serve::http::{Http, message, until};

pub(crate) const PRICE: u64 = 10_000;

pub(crate) struct Chain {
    http: Http,
    facilitator: Served,
    node: String,
    _anvil: Child,
}

impl Chain {
    pub(crate) async fn start() -> Self {
        let mut anvil = Command::new(installed("chain", "anvil"));
        let mut anvil =
            anvil.args(["--port", "0"]).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(anvil.stdout.take().unwrap()).lines();
        let address = loop {
            let line = in_time(lines.next_line()).await.unwrap().unwrap();
            if let Some(address) = line.strip_prefix("Listening on ") {
                break format!("http://{address}");
            }
        };
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        let mut node = Command::new("node");
        node.arg(installed("chain", "facilitator.js")).arg(&address);
        node.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let facilitator = Served::spawn(node).await;
        Self { http: Http::new(&facilitator.url), facilitator, node: address, _anvil: anvil }
    }

    /// A priced skill `run`, which anyone may call, and which has effects unless `more` says otherwise.
    pub(crate) async fn config(&self, shell: &Shell, more: &str) -> String {
        let state = self.state().await;
        format!(
            "auth.public = true\nlimits.per_ip = ['9999/s']\n\
             payments.x402 = {{ facilitator = '{}', network = 'eip155:31337', asset = {}, pay_to = {}, \
             extra = {{ name = 'Test', version = '1' }} }}\n\
             agents.a.sources = [{{ {} }}]\n\
             agents.a.skills.run = {{ public = true, price = '{PRICE}', {more} }}\n",
            self.facilitator.url,
            state["asset"],
            state["payTo"],
            work(shell)
        )
    }

    /// The same, with an `rpc_url`.
    pub(crate) async fn config_with_node(&self, shell: &Shell, more: &str) -> String {
        let node = format!("rpc_url = '{}', network = ", self.node);
        self.config(shell, more).await.replace("network = ", &node)
    }

    /// Does what a dishonest buyer could. `drain` moves its funds to the wallet of the poor one.
    pub(crate) async fn misuse(&self, how: &str, payment: &Value) {
        let misuse = json!({ "how": how, "payment": payment });
        let reply = self.http.call("POST /test/misuse", misuse).await;
        assert_eq!(reply.status, 200, "{reply:?}");
    }

    /// Lets the call go on that a fault has made wait.
    pub(crate) async fn resume(&self) {
        self.http.call("POST /test/resume", "").await;
    }

    /// Settles a payment behind the seller's back.
    pub(crate) async fn settle(&self, payment: &Value) {
        let sale = json!({ "paymentPayload": payment, "paymentRequirements": payment["accepted"] });
        assert_eq!(self.http.call("POST /settle", sale).await.json["success"], true);
    }

    /// Pays for a new task without waiting, and returns its id and the payment.
    pub(crate) async fn pay(&self, http: &Http) -> (String, Value) {
        let offer = http.say("goods").await;
        let payment = self.sign(said(&offer, "required")).await;
        (begin(http, paying(&offer, &payment)).await, payment)
    }

    pub(crate) async fn state(&self) -> Value {
        self.http.get("/test/state").await.json
    }

    /// How many prices have gone from the buyer to the seller, by the token's own account.
    pub(crate) async fn charges(&self) -> u64 {
        let state = self.state().await;
        assert!(
            state["spent"] == state["earned"] && state["earned"].as_u64().unwrap() % PRICE == 0,
            "{state}"
        );
        state["earned"].as_u64().unwrap() / PRICE
    }

    /// A payment by the makers' client.
    pub(crate) async fn sign(&self, required: &Value) -> Value {
        self.sign_as(required, false).await
    }

    pub(crate) async fn sign_as(&self, required: &Value, is_poor: bool) -> Value {
        let reply = self
            .http
            .call("POST /test/sign", json!({ "required": required, "isPoor": is_poor }))
            .await;
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json
    }

    /// Returns what waits until the fault has struck.
    pub(crate) async fn fault(&self, point: &str, does: &str) -> impl Future<Output = ()> {
        let before = self.state().await["struck"].clone();
        self.http.call("POST /test/fault", json!({ "point": point, "does": does })).await;
        until(async move || self.state().await["struck"] != before)
    }

    pub(crate) fn url(&self) -> &str {
        &self.facilitator.url
    }
}

/// A field of the status message's metadata, by the end of its name.
pub(crate) fn said<'a>(task: &'a Value, name: &str) -> &'a Value {
    &task.get("task").unwrap_or(task)["status"]["message"]["metadata"]
        [format!("x402.payment.{name}")]
}

pub(crate) fn paying(task: &Value, payment: &Value) -> Value {
    let mut paying = message(json!({ "text": "a text that changes nothing" }));
    paying["taskId"] = task.get("task").unwrap_or(task)["id"].clone();
    paying["metadata"] =
        json!({ "x402.payment.status": "payment-submitted", "x402.payment.payload": payment });
    paying
}

/// Sends a follow-up without waiting, and returns its task's id.
pub(crate) async fn begin(http: &Http, message: Value) -> String {
    let request = json!({ "message": message, "configuration": { "returnImmediately": true } });
    let reply = http.call("POST /message:send", request).await;
    reply.json["task"]["id"].as_str().unwrap_or_else(|| panic!("{reply:?}")).to_owned()
}
