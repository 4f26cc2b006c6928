//! An old primary that comes back, and still takes writes.

use super::{Pair, at, gaps, runs, until_ping_is};
use crate::harness::Served;
use crate::serve::http::{Http, until};

#[tokio::test]
async fn an_old_primary_is_refused_also_after_a_restart_until_the_loss_is_accepted() {
    let pair = Pair::start().await;
    let shell = pair.shell("");
    let served = Served::start(&shell, "serve").await;
    pair.cut_replication().await;
    pair.fail_over();
    let mut later = String::new();
    until(async || {
        let reply = at(&served, "a").say("later").await;
        reply["task"]["id"].as_str().map(|id| later = format!("/tasks/{id}")).is_some()
    })
    .await;

    pair.primary.script("start", &["fsync=off"]);
    pair.relay.lead_to(pair.primary.address());
    pair.standby.script("stop", &[]);
    until_ping_is(&served, 503).await;
    served.logged("is an old primary").await;
    assert!(at(&served, "a").say("refused").await.get("task").is_none());
    assert_eq!(at(&served, "a").get(&later).await.status, 503);
    pair.standby.script("start", &["fsync=off"]);
    pair.relay.lead_to(pair.standby.address());
    until_ping_is(&served, 200).await;
    assert_eq!(at(&served, "a").get(&later).await.status, 200);
    served.stop().await;

    let old = format!("--database {}", pair.user.url_at(pair.primary.address()));
    let refused = shell.run(&format!("serve --listen 127.0.0.1:0 {old}")).await;
    assert!(refused.code == 1 && refused.stderr.contains("is an old primary"), "{refused:?}");
    for line in ["key rotate", "erase --caller local", "backup old.db"] {
        let refused = shell.run(&format!("{line} {old}")).await;
        assert!(refused.code == 1 && refused.stderr.contains("is an old primary"), "{refused:?}");
    }
    assert!(shell.text("accept-loss").await.contains("Nothing is changed"));

    // With both in its URL, a replica finds the new one, though it remembers nothing.
    let both = pair.user.url_at(&format!("{},{}", pair.primary.address(), pair.standby.address()));
    let line = format!("serve --data-dir new --database {both}?target_session_attrs=read-write");
    let newcomer = Served::start(&shell, &line).await;
    assert_eq!(at(&newcomer, "a").get(&later).await.status, 200);
    let copied = shell.text(&format!("backup new.db --data-dir none --database {both}")).await;
    assert!(copied.contains("Copied 1 task "), "{copied}");

    shell.text(&format!("accept-loss {old}")).await;
    let served = Served::start(&shell, &format!("serve {old}")).await;
    assert_eq!(Http::new(&served.url).get("/ping").await.status, 200);
    assert_eq!(gaps(&shell, &old).await.len(), 1);
    assert_eq!(runs(&shell), ["later"]);
}

#[tokio::test]
async fn a_server_that_will_not_say_which_it_is_is_served_and_its_losses_are_still_noticed() {
    let pair = Pair::start().await;
    let revoke = "REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC";
    crate::serve::scratch::run(&pair.primary.url, revoke).await;
    let shell = pair.shell("");
    let served = Served::start(&shell, "serve").await;
    served.logged("cannot be told from a new one").await;
    pair.cut_replication().await;
    at(&served, "a").say("lost").await;
    pair.fail_over();
    served.logged("the database has lost commits").await;
    assert_eq!(gaps(&shell, "").await.len(), 1);
}
