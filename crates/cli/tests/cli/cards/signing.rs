//! A server's own signatures, `duta key rotate` and `duta card sign`.

use serde_json::{Value, json};

use super::verifying::refusal;
use crate::call::mock::{CARD, OLD, RPC, card};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::Http;

const KEYS: &str = "/.well-known/jwks.json";

#[tokio::test]
async fn every_form_of_the_card_is_signed_in_full_and_fits_a_registry_during_an_overlap() {
    let shell = Shell::new();
    let config =
        "auth.api_keys = [{ caller = 'a', key = 'key of a' }]\n[[agents.a.sources]]\necho = true";
    let served = Served::config(&shell, config).await;
    let verify = format!("card verify -a {}", served.url);
    for (version, dialect) in [("1.0", "spec"), ("0.3", "as-served")] {
        let report = shell.json(&format!("{verify} --a2a-version {version}")).await;
        assert_eq!((&report["dialect"], &report["uncovered"]), (&json!(dialect), &json!([])));
    }
    for wire in
        ["JSONRPC", "HTTP+JSON", "GRPC", "JSONRPC --a2a-version 0.3", "HTTP+JSON --a2a-version 0.3"]
    {
        let get = format!(
            "card get --extended -a {} --api-key 'key of a' --transport {wire}",
            served.url
        );
        assert!(shell.text(&get).await.contains("Signature: verified\n"), "{wire}");
    }

    let demo = Served::start(&shell, "demo").await;
    let both = Http::new(&demo.url).without("a2a-version").get(CARD).await;
    let signatures = both.json["signatures"].to_string().len();
    assert!(both.text.len() - signatures + 1_500 <= 10 << 10, "{} bytes", both.text.len());
    shell.text("key rotate").await;
    let rotating = Http::new(&served.url).without("a2a-version").get(CARD).await.json;
    assert_eq!(rotating["signatures"].as_array().unwrap().len(), 4);
    assert!(rotating["signatures"].to_string().len() <= 1_500);
}

#[tokio::test]
async fn the_etag_outlasts_a_restart_and_a_running_server_follows_a_rotation() {
    let shell = Shell::new();
    assert!(shell.run("key rotate").await.stderr.contains("there are no keys"));
    let line = "serve --echo --public --public-url https://a.example --data-dir data";
    shell.text(&format!("{line} --dry-run")).await;
    assert_eq!(shell.path("work").read_dir().unwrap().count(), 1);

    let served = Served::start(&shell, line).await;
    let first = Http::new(&served.url).get(CARD).await;
    served.stop().await;
    let served = Served::start(&shell, line).await;
    let http =
        Http::new(&served.url).with("if-none-match", first.headers["etag"].to_str().unwrap());
    assert_eq!(http.get(CARD).await.status, 304);

    let keys = async || http.get(KEYS).await.json["keys"].as_array().unwrap().clone();
    let old = keys().await;
    let said = shell.text("key rotate --data-dir data --overlap 1h").await;
    let (during, card) = (keys().await, http.get(CARD).await);
    assert_eq!(card.json["signatures"].as_array().unwrap().len(), 2);
    assert!(during.len() == 8 && old.iter().all(|key| during.contains(key)));
    assert_eq!(during.iter().filter(|key| said.contains(key["kid"].as_str().unwrap())).count(), 4);

    shell.text("key rotate --data-dir data --overlap 0").await;
    assert!(keys().await.iter().all(|key| !during.contains(key)));
    assert_eq!(http.get(CARD).await.json["signatures"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_file_is_signed_as_it_is_and_verifies_only_with_its_key() {
    let shell = Shell::new();
    let old = json!({ "name": "Old", "url": "https://a.example/", "n": 9_007_199_254_740_993_u64 });
    for unsigned in [card("https://a.example/", &[RPC, OLD]), old] {
        shell.write("work/card.json", unsigned.to_string());
        let text = shell.text("card sign card.json --jwks keys.json").await;
        shell.write("work/signed.json", &text);
        assert_eq!(shell.text("card sign signed.json").await, text);
        let verify = "card verify -a signed.json --key keys.json";
        assert_eq!(shell.json(verify).await["uncovered"], json!([]));
        refusal(&shell, "card verify -a signed.json").await;

        let mut signed: Value = serde_json::from_str(&text).unwrap();
        signed.as_object_mut().unwrap().remove("signatures");
        assert_eq!(signed, unsigned);
        shell.write("work/signed.json", text.replace("a.example", "b.example"));
        refusal(&shell, verify).await;
        shell.write("work/signed.json", text.replacen('{', r#"{"name":"Twice","#, 1));
        assert!(refusal(&shell, verify).await.contains("duplicate key"));
        assert!(shell.run("card sign signed.json").await.stderr.contains("duplicate key"));
    }
}
