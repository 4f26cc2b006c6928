//! `duta payment export` and `verify`.

use serde_json::{Value, json};

use super::book;
use super::mandates::{Store, receipt};
use crate::harness::Served;
use crate::serve::http::until;

/// The place of every value in it.
fn leaves(value: &Value, at: &str) -> Vec<String> {
    match value {
        Value::Object(all) => {
            all.iter().flat_map(|(name, it)| leaves(it, &format!("{at}/{name}"))).collect()
        }
        Value::Array(all) => all
            .iter()
            .zip(0..)
            .flat_map(|(it, index)| leaves(it, &format!("{at}/{index}")))
            .collect(),
        _ => vec![at.to_owned()],
    }
}

#[tokio::test]
async fn evidence_outlasts_its_task_says_who_allowed_what_and_fails_after_any_change() {
    let store =
        Store::new("limits.retention = '1s'\nauth.api_keys = [{ caller = 'a', key = 'key' }]")
            .await;
    let ((served, http), shell) = (store.serve().await, &store.shell);
    let http = http.with("x-api-key", "key");
    let range = json!({ "type": "payment.amount_range", "currency": "USD", "max": 500 });
    let mut bundles = Vec::new();
    for order in ["green", "black"] {
        store.allow(json!([range])).await;
        assert_eq!(receipt(&http.send(store.close(&http, order).await).await), "Success");
    }
    until(async || http.get("/tasks").await.json["tasks"] == json!([])).await;
    served.stop().await;
    for entry in book(shell, "").await {
        let export = shell.text(&format!("payment export {}", entry["id"])).await;
        bundles.push(serde_json::from_str::<Value>(&export).unwrap());
    }
    let mut audits = Vec::new();
    let export = format!("audit export --task {}", bundles[0]["purchase"]["taskId"]);
    audits.push(shell.text(&format!("{export} --caller nobody")).await);
    Served::start(shell, "serve --echo --data-dir other").await.stop().await;
    audits.extend([shell.text(&format!("{export} --data-dir other")).await, String::new()]);
    std::fs::remove_dir_all(shell.path("work/.duta")).unwrap();
    let verify = async |bundle: &Value, flags: &str| {
        shell.write("work/bundle.json", format!("\u{feff}{bundle:#}").replace('\n', "\r\n"));
        shell.run(&format!("payment verify bundle.json {flags}")).await
    };
    let said = verify(&bundles[0], "--key merchant.json --key user.json").await.stdout;
    for words in [
        "1 × Tea (tea) from Teas (teas), for 4.50 USD",
        "to 5.00 USD at a time",
        "the card 1, within those limits",
    ] {
        assert!(said.contains(words), "{said}");
    }
    assert!(
        verify(&bundles[0], "--key merchant.json --key agent.json")
            .await
            .stderr
            .contains("user's key")
    );

    let changed = |place: &str, to: Value| {
        let mut changed = bundles[0].clone();
        *changed.pointer_mut(place).unwrap() = to;
        (place.to_owned(), changed)
    };
    let flipped = leaves(&bundles[0], "").into_iter().map(|place| {
        let text = bundles[0].pointer(&place).unwrap().as_str().unwrap_or("1");
        let at = text.len() * 3 / 4;
        changed(
            &place,
            format!(
                "{}{}{}",
                &text[..at],
                if text[at..].starts_with('1') { 2 } else { 1 },
                &text[at + 1..]
            )
            .into(),
        )
    });
    let swapped = ["/purchase", "/receipts", "/audit"]
        .map(|place| changed(place, bundles[1].pointer(place).unwrap().clone()));
    let audits = audits.iter().map(|it| changed("/audit", it.lines().collect()));
    for (place, bundle) in flipped.chain(swapped).chain(audits) {
        assert_eq!(verify(&bundle, "").await.code, 1, "{place}");
    }
}
