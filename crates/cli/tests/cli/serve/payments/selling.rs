//! A priced skill, bought with the makers' client.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::chain::{Chain, paying, said};
use super::{book, runs, states};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, message, state, text};
use crate::serve::scratch::Scratch;

async fn shop(more: &str) -> (Chain, Shell, Served, Http) {
    let (chain, shell) = (Chain::start().await, Shell::new());
    let served = Served::config(&shell, &chain.config(&shell, more).await).await;
    let http = Http::new(&served.url);
    (chain, shell, served, http)
}

#[tokio::test]
async fn the_result_comes_with_its_receipt_once_the_balances_have_moved_and_failed_work_is_free() {
    let (chain, shell, _served, http) = shop("").await;
    let card = http.get("/.well-known/agent-card.json").await.json;
    let extensions = card["capabilities"]["extensions"].as_array().unwrap();
    assert_eq!(extensions.iter().filter(|it| it["params"]["prices"]["run"] == "10000").count(), 2);

    let offer = http.say("frozen").await;
    assert_eq!(
        (state(&offer), said(&offer, "status"), runs(&shell)),
        ("INPUT_REQUIRED", &json!("payment-required"), 0)
    );
    let payment = chain.sign(said(&offer, "required")).await;
    let request = json!({ "message": paying(&offer, &payment) });
    let events = http.events("POST /message:stream", request).await.rest().await;
    let steps = events.iter().filter_map(|(_, event)| match &event["statusUpdate"] {
        _ if event["artifactUpdate"].is_object() => Some("result"),
        update => said(update, "status").as_str(),
    });
    assert_eq!(Vec::from_iter(steps), ["payment-verified", "result", "payment-completed"]);
    let done = http.once(offer["task"]["id"].as_str().unwrap(), "COMPLETED").await;
    assert_eq!((&*text(&done), chain.charges().await), ("frozen", 1));
    assert_eq!(said(&done, "receipts")[0]["transaction"], book(&shell, "").await[0]["reference"]);

    let offer = http.say("fail").await;
    let failed = http.send(paying(&offer, &chain.sign(said(&offer, "required")).await)).await;
    assert!(state(&failed) == "FAILED" && !failed.to_string().contains("secret"), "{failed}");
    assert_eq!(
        (chain.charges().await, states(&shell).await),
        (1, ["paid", "void"].map(String::from).into())
    );
    let trail = shell.text("audit export").await;
    assert!(
        trail.lines().any(
            |it| it.contains(r#""amount":"10000 eip155"#) && it.contains(r#""outcome":"paid""#)
        )
    );
}

#[tokio::test]
async fn a_reload_changes_the_payee_of_new_offers_and_an_open_offer_keeps_its_terms() {
    let (chain, shell, served, http) = shop("").await;
    let open = http.say("goods").await;
    let payee = |offer: &Value| said(offer, "required")["accepts"][0]["payTo"].to_string();
    let (old, new) =
        (chain.state().await["payTo"].to_string(), format!("\"0x{}\"", "1".repeat(40)));
    shell.write("work/duta.toml", chain.config(&shell, "").await.replace(&old, &new));
    served.logged("the configuration was reloaded").await;
    assert_eq!(payee(&http.say("goods").await), new);

    let done = http.send(paying(&open, &chain.sign(said(&open, "required")).await)).await;
    assert_eq!((state(&done), chain.charges().await), ("COMPLETED", 1));
}

#[tokio::test]
async fn a_payment_of_x402s_first_version_is_taken_in_0_3_under_the_old_uri() {
    let (chain, _shell, _served, http) = shop("").await;
    let uri = "https://github.com/google-a2a/a2a-x402/v0.1";
    let old = http.without("a2a-version").with("x-a2a-extensions", uri);
    let send = async |id: &str, task: &Value, metadata: Value| {
        let parts = json!([{ "kind": "text", "text": "old" }]);
        let message = json!({ "kind": "message", "messageId": id, "role": "user", "parts": parts, "taskId": task, "metadata": metadata });
        old.rpc("message/send", json!({ "message": message })).await
    };
    let offer = send("1", &Value::Null, json!({})).await;
    assert_eq!(offer.headers["x-a2a-extensions"], uri);
    let signed = chain.sign(said(&offer.json["result"], "required")).await;
    let payment = json!({ "x402Version": 1.0, "scheme": "exact", "network": "eip155:31337", "payload": signed["payload"] });
    let done = send("2", &offer.json["result"]["id"], json!({ "x402.payment.payload": payment }))
        .await
        .json;
    assert_eq!(
        (&done["result"]["status"]["state"], chain.charges().await),
        (&json!("completed"), 1)
    );
}

#[tokio::test]
async fn each_wrong_payment_gets_its_error_runs_nothing_and_leaves_the_task_payable() {
    let (chain, shell, _served, http) = shop("").await;
    let offer = http.say("hello").await;
    let (required, other) = (said(&offer, "required"), json!(format!("0x{}", "1".repeat(40))));
    let signed_for = async |field: &str, value: Value| {
        let mut changed = required.clone();
        changed["accepts"][0][field] = value;
        chain.sign(&changed).await
    };
    // It says that it is for our asset, and is signed for another.
    let mut forged = signed_for("asset", other.clone()).await;
    forged["accepted"] = required["accepts"][0].clone();
    for (payment, code) in [
        (signed_for("amount", json!("9999")).await, "INVALID_AMOUNT"),
        (signed_for("network", json!("eip155:1")).await, "NETWORK_MISMATCH"),
        (signed_for("asset", other.clone()).await, "INVALID_SIGNATURE"),
        (signed_for("payTo", other.clone()).await, "INVALID_SIGNATURE"),
        (signed_for("maxTimeoutSeconds", json!(1)).await, "EXPIRED_PAYMENT"),
        (forged, "INVALID_SIGNATURE"),
        (chain.sign_as(required, true).await, "INSUFFICIENT_FUNDS"),
        (json!("junk"), "INVALID_PAYLOAD"),
    ] {
        let refused = http.send(paying(&offer, &payment)).await;
        assert_eq!(
            (state(&refused), said(&refused, "error")),
            ("INPUT_REQUIRED", &json!(code)),
            "{refused}"
        );
    }
    assert_eq!((runs(&shell), chain.state().await["settlements"].as_u64()), (0, Some(0)));
    let mut payment = chain.sign(required).await;
    let done = http.send(paying(&offer, &payment)).await;
    assert_eq!((&*text(&done), said(&done, "receipts").as_array().unwrap().len()), ("hello", 9));

    let nonce = &mut payment["payload"]["authorization"]["nonce"];
    *nonce = format!("0x{}", nonce.as_str().unwrap()[2..].to_uppercase()).into();
    let second = http.say("again").await;
    assert_eq!(said(&http.send(paying(&second, &payment)).await, "error"), "DUPLICATE_NONCE");
    let mut declining = paying(&second, &Value::Null);
    declining["metadata"] = json!({ "x402.payment.status": "payment-rejected" });
    assert_eq!((state(&http.send(declining).await), runs(&shell)), ("REJECTED", 1));
}

#[tokio::test]
async fn one_payment_for_ten_tasks_at_once_buys_one_run_on_one_server_and_on_two_replicas() {
    for replicas in [1, 2] {
        let (chain, shell, database) = (Chain::start().await, Shell::new(), Scratch::new().await);
        let store = if replicas == 2 {
            format!("database = '{}'\n", database.url())
        } else {
            String::new()
        };
        let config = store + &chain.config(&shell, "").await;
        let servers = join_all((0..replicas).map(|_| Served::config(&shell, &config))).await;
        let at = |index: usize| Http::new(&servers[index % replicas].url);
        let offers = join_all((0..10).map(async |index| at(index).say("hello").await)).await;
        let payment = chain.sign(said(&offers[0], "required")).await;
        let paid = offers
            .iter()
            .enumerate()
            .map(async |(index, it)| at(index + 1).send(paying(it, &payment)).await);
        let mut ends = Vec::from_iter(
            join_all(paid).await.iter().map(|it| format!("{} {}", state(it), said(it, "error"))),
        );
        ends.sort();
        assert_eq!(ends[0], "COMPLETED null");
        assert_eq!(ends[1..], [r#"INPUT_REQUIRED "DUPLICATE_NONCE""#; 9]);
        assert_eq!(
            (runs(&shell), chain.charges().await, chain.state().await["settlements"].as_u64()),
            (1, 1, Some(1))
        );
    }
}

#[tokio::test]
async fn an_mcp_host_is_told_the_price_pays_with_its_next_call_and_leaves_no_task_waiting() {
    let (chain, shell, _served, http) = shop("").await;
    let host = http.with("accept", "application/json").with("mcp-protocol-version", "2025-11-25");
    let call = async |meta: Value| {
        let params = json!({ "name": "run", "arguments": { "text": "tool" }, "_meta": meta });
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        host.call("POST /mcp", request).await.json["result"].take()
    };
    let asked = call(json!({})).await;
    let required = &asked["structuredContent"];
    assert_eq!(
        (&asked["isError"], &asked["content"][0]["text"]),
        (&json!(true), &json!(required.to_string()))
    );
    http.once(asked["_meta"]["duta/taskId"].as_str().unwrap(), "REJECTED").await;

    let payment = json!({ "x402/payment": chain.sign(required).await });
    let done = call(payment.clone()).await;
    assert_eq!(
        (&done["content"][0]["text"], &done["_meta"]["x402/payment-response"]["success"]),
        (&json!("tool"), &json!(true))
    );
    let again = call(payment).await;
    assert!(
        again["structuredContent"]["error"].as_str().unwrap().contains("has been used"),
        "{again}"
    );
    assert_eq!((runs(&shell), chain.charges().await), (1, 1));
}

#[tokio::test]
async fn rules_and_an_approval_come_before_the_offer_and_are_not_asked_again() {
    let (chain, shell, _served, http) = shop("approval = true, allow = \"input != 'no'\"").await;
    assert!(http.send(message(json!({ "text": "no" }))).await["error"].is_object());
    let held = http.say("yes").await;
    let id = held["task"]["id"].as_str().unwrap();
    assert_eq!(state(&held), "AUTH_REQUIRED");
    shell.text(&format!("approval grant {id}")).await;
    let offer = http.once(id, "INPUT_REQUIRED").await;
    assert_eq!(
        text(&http.send(paying(&offer, &chain.sign(said(&offer, "required")).await)).await),
        "yes"
    );
}

#[tokio::test]
async fn an_mcp_host_waits_for_the_approval_and_then_pays_for_the_same_task() {
    let (chain, shell, _served, http) = shop("approval = true").await;
    let host = http.with("accept", "application/json").with("mcp-protocol-version", "2025-11-25");
    let call = async |name: &str, arguments: Value, meta: Value| {
        let params = json!({ "name": name, "arguments": arguments, "_meta": meta });
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        host.call("POST /mcp", request).await.json["result"].take()
    };
    let held = call("run", json!({ "text": "tool" }), json!({})).await;
    assert!(held["content"].to_string().contains("a person's approval"), "{held}");
    let id = held["_meta"]["duta/taskId"].as_str().unwrap();
    shell.text(&format!("approval grant {id}")).await;

    let asked = call("duta_task", json!({ "task_id": id, "action": "get" }), json!({})).await;
    assert_eq!((&asked["isError"], runs(&shell)), (&json!(true), 0), "{asked}");
    let payment = json!({ "x402/payment": chain.sign(&asked["structuredContent"]).await });
    let answer = json!({ "task_id": id, "action": "answer", "text": "another input" });
    let done = call("duta_task", answer, payment).await;
    assert_eq!(
        (&done["content"][0]["text"], &done["_meta"]["x402/payment-response"]["success"]),
        (&json!("tool"), &json!(true))
    );
    assert_eq!((runs(&shell), chain.charges().await), (1, 1));
}

#[tokio::test]
async fn a_price_that_could_not_be_paid_or_is_not_exact_is_refused_at_start() {
    let (shell, address) = (Shell::new(), "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed");
    let agent = "agents.a = { sources = [{ echo = true }], skills.echo.price = '5' }\n";
    let config = format!(
        "{agent}[payments.x402]\nfacilitator = 'http://127.0.0.1:1'\nnetwork = 'eip155:1'\nasset = '{address}'\n\
         pay_to = '{address}'\nextra = {{ name = 'T', version = '1' }}"
    );
    for (text, why) in [
        (agent.to_owned(), "[payments.x402]"),
        (config.replace("'5'", "0.05"), "whole number"),
        (config.replace("'5'", "'0'"), "above zero"),
        (config.replace("6053", "6054"), "checksum"),
        (config.replace(&address[2..], &"0".repeat(40)), "zero address"),
        (format!("{config}\nmax_timeout = '5s'"), "a minute or more"),
        (config.replace("eip155", "solana"), "no EVM network"),
    ] {
        shell.write("work/duta.toml", text);
        let ran = shell.run("serve --dry-run").await;
        assert!(
            ran.code == 1 && ran.stderr.contains(why) && ran.stderr.contains("duta.toml"),
            "{ran:?}"
        );
    }
}
