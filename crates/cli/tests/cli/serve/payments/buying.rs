//! `duta send --pay`.

use super::chain::Chain;
use super::runs;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{state, text};

#[tokio::test]
async fn duta_pays_only_when_told_to_and_within_each_limit() {
    let (chain, seller) = (Chain::start().await, Shell::new());
    let served = Served::config(&seller, &chain.config(&seller, "").await).await;
    let known = chain.state().await;
    let (key, asset) = (known["key"].as_str().unwrap(), known["asset"].as_str().unwrap());
    let buyer = (Shell::of(&served.url).with("DUTA_PAY_KEY", key).with("DUTA_PAY_ASSET", asset))
        .with("DUTA_PAY_NETWORK", "eip155:31337")
        .with("DUTA_PAY_MAX", "10000")
        .with("DUTA_PAY_BUDGET", "35000");
    let offer = buyer.json("send later").await;
    assert_eq!(state(&offer), "INPUT_REQUIRED");
    for (flags, why) in [
        ("--pay-max 9999", "limit for one call"),
        ("--pay-budget 9999", "budget"),
        ("--pay-network eip155:1", "does not take"),
        (&format!("--pay-asset 0x{}", "1".repeat(40)), "does not take"),
    ] {
        let (code, error) = buyer.error(&format!("send hello --pay {flags}")).await;
        assert!(code == 1 && error["message"].as_str().unwrap().contains(why), "{error}");
    }
    assert_eq!((runs(&seller), Shell::of(&served.url).run("send hello --pay").await.code), (0, 2));

    assert_eq!(text(&buyer.json("send hello --pay --transport GRPC").await), "hello");
    let later = format!("send --pay --a2a-version 0.3 --task-id {}", offer["task"]["id"]);
    assert_eq!(text(&buyer.json(&later).await), "later");
    buyer.write("work/key.txt", format!("\u{feff}{}\r\n", &key[2..]));
    let ran = buyer.run("send streamed --pay --stream --debug --pay-key key.txt").await;
    assert!(ran.stdout.contains("COMPLETED") && !format!("{ran:?}").contains(&key[2..]), "{ran:?}");
    assert!(buyer.run("send more --pay").await.stderr.contains("30000 of the budget"));
    assert_eq!(chain.charges().await, 3);
}
