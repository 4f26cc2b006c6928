//! What replicas do about the commits that a promoted standby lacks.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{LOST, Pair, at, gaps, runs, until_ping_is};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::admin::console_address;
use crate::serve::http::{Http, message, state, text, until};
use crate::serve::inbox::Inbox;
use crate::serve::scratch::run;

fn id(reply: &Value) -> &str {
    reply["task"]["id"].as_str().unwrap_or_else(|| panic!("{reply}"))
}

async fn refuses(shell: &Shell, flags: &str, cause: &str) {
    let ran = shell.run(&format!("audit verify {flags}")).await;
    assert!(ran.code == 1 && ran.stderr.contains(cause), "{cause}: {ran:?}");
}

/// Waits until the replica with this data directory has noted the end of the audit trail.
async fn until_noted(shell: &Shell, directory: &str) {
    let said = shell.text("audit verify").await;
    let end = said.split_whitespace().find(|word| word.len() == 64).unwrap();
    let file = shell.path(&format!("work/{directory}/postgres.json"));
    until(async || std::fs::read_to_string(&file).unwrap().contains(end)).await;
}

#[tokio::test]
async fn lost_tasks_are_logged_counted_and_recorded_as_a_gap_that_cannot_be_forged() {
    let pair = Pair::start().await;
    let shell = pair.shell("admin = '127.0.0.1:0'\nmetrics_token = 'the-scrapers-own-token'");
    let served = Served::start(&shell, "serve").await;
    let http = at(&served, "a");
    let kept = http.say("kept").await;
    pair.cut_replication().await;
    let lost = [http.say("one").await, http.say("two").await];
    let said = shell.text("audit verify").await;
    let end = said.split_whitespace().find(|word| word.len() == 64).unwrap();
    pair.fail_over();

    until_ping_is(&served, 200).await;
    until(async || state_of(&http.say("later").await) == Some("COMPLETED")).await;
    let found = gaps(&shell, "").await;
    let log = served.logged(&format!("task {} is gone", id(&lost[1]))).await;
    assert!(
        log.contains(LOST) && log.contains("Tasks gone: 2.") && !log.contains(id(&kept)),
        "{log}"
    );
    assert_eq!(http.get(&format!("/tasks/{}", id(&kept))).await.status, 200);
    let admin = Http::new(&console_address(&served).await);
    let scrape = admin.with("authorization", "Bearer the-scrapers-own-token").get("/metrics").await;
    assert!(scrape.text.contains("\nduta_lost_tasks_total 2\n"), "{}", scrape.text);
    assert!(!scrape.text.contains("\nduta_lost_commits_total 0\n"), "{}", scrape.text);

    assert!(found.len() == 1 && found[0].contains("lost in a failover"), "{found:?}");
    assert!(shell.text(&format!("audit verify --checkpoint {end}")).await.contains("is among"));
    refuses(&shell, &format!("--checkpoint {}", "0".repeat(64)), "was cut").await;
    let export = shell.text(&format!("audit export --task {}", id(&lost[0]))).await;
    assert!(export.contains(r#""operation":"LoseTask""#), "{export}");
    shell.write("work/export", &export);
    assert_eq!(gaps(&shell, "--file export").await, found);
    shell.write("work/export", export.replace(r#""first":"#, r#""first":1"#));
    refuses(&shell, "--file export", "has been changed").await;

    // The gap's numbers have been used again, and it does not account for those links.
    served.kill().await;
    let first = "(SELECT number FROM duta_links WHERE position('LoseAudit' IN records) > 0)";
    pair.sql(&format!("DELETE FROM duta_links WHERE number = {first} + 1")).await;
    refuses(&shell, "", "is missing").await;
}

fn state_of(reply: &Value) -> Option<&str> {
    reply.get("task").map(state)
}

#[tokio::test]
async fn what_lost_commits_had_done_is_not_done_again() {
    let (pair, inbox) = (Pair::start().await, Inbox::start().await);
    let shell = pair.shell(&format!("egress.allow = ['{}']", inbox.url("").replace("http://", "")));
    let served = Served::start(&shell, "serve").await;
    let (http, guarded) = (at(&served, "a"), at(&served, "guarded"));
    let approved = guarded.begin("approved").await;
    let hooks = format!("/tasks/{approved}/pushNotificationConfigs");
    for name in ["kept", "deleted"] {
        let hook = json!({ "id": name, "url": inbox.url(&format!("/{name}")) });
        assert_eq!(guarded.call(&format!("POST {hooks}"), hook).await.status, 200);
    }
    pair.cut_replication().await;
    guarded.call(&format!("DELETE {hooks}/deleted"), "").await;
    shell.text(&format!("approval grant {approved}")).await;
    inbox.until("/kept", "COMPLETED").await;
    let order = message(json!({ "text": "ordered" }));
    let ordered = http.send(order.clone()).await;
    let keys = async || Http::new(&served.url).get("/.well-known/jwks.json").await.json;
    let leaked = keys().await;
    shell.text("key rotate --overlap 0").await;
    until(async || keys().await != leaked).await;
    let rotated = keys().await;
    pair.fail_over();

    served.logged(&format!("task {approved} is rolled back")).await;
    assert_eq!(shell.run(&format!("approval grant {approved}")).await.code, 1);
    assert!(text(&guarded.once(&approved, "FAILED").await).contains("outcome is unknown"));
    let repeat = http.send(order).await.to_string();
    assert!(repeat.contains(&format!("already run, as task {}", id(&ordered))), "{repeat}");
    assert_eq!(runs(&shell), ["approved", "ordered"]);

    // A receiver would drop the failure if it came under the key of a lost event.
    let posts = inbox.until("/kept", "FAILED").await;
    let by_key = BTreeSet::from_iter(posts.iter().map(|it| it.header("idempotency-key")));
    assert_eq!(by_key.len(), posts.len());
    assert!(inbox.posts("/deleted").is_empty());
    served.logged("lost a rotation of the keys").await;
    assert_eq!(keys().await, rotated);
    assert_eq!(gaps(&shell, "").await.len(), 1);
}

#[tokio::test]
async fn a_replica_whose_lease_was_lost_too_joins_anew_and_ends_its_running_turn() {
    let pair = Pair::start().await;
    let shell = pair.shell("");
    let first = Served::start(&shell, "serve --data-dir first").await;
    pair.cut_replication().await;
    let second = Served::start(&shell, "serve --data-dir second").await;
    let slow = at(&second, "slow");
    let running = slow.begin("wait").await;
    let mut stream = slow.events(&format!("POST /tasks/{running}:subscribe"), "").await;
    pair.fail_over();

    second.logged(&format!("task {running} is gone")).await;
    shell.write("work/go", "");
    let (_, last) = stream.rest().await.pop().unwrap();
    assert!(last.to_string().contains("TASK_NOT_FOUND"), "{last}");
    for served in [&first, &second] {
        until_ping_is(served, 200).await;
        assert_eq!(state(&at(served, "a").say("later").await), "COMPLETED");
    }
    assert_eq!(gaps(&shell, "").await.len(), 1);
}

#[tokio::test]
async fn the_gap_of_a_replica_that_died_with_the_primary_is_recorded_by_another_or_at_its_restart()
{
    let pair = Pair::start().await;
    let shell = pair.shell("");
    let doomed = Served::start(&shell, "serve --data-dir doomed").await;
    let witness = Served::start(&shell, "serve --data-dir witness").await;
    at(&doomed, "a").say("kept").await;
    pair.cut_replication().await;
    at(&doomed, "a").say("lost").await;
    until_noted(&shell, "doomed").await;
    until_noted(&shell, "witness").await;
    doomed.kill().await;
    pair.fail_over();

    witness.logged(LOST).await;
    let found = gaps(&shell, "").await;
    assert!(found.len() == 1 && found[0].contains("of chain 1"), "{found:?}");
    Served::start(&shell, "serve --data-dir doomed").await.logged(LOST).await;
    assert_eq!(gaps(&shell, "").await, found);
}

#[tokio::test]
async fn a_failover_to_a_synchronous_standby_loses_nothing_and_reports_nothing() {
    let pair = Pair::start().await;
    run(&pair.primary.url, "ALTER SYSTEM SET synchronous_standby_names = 'standby'").await;
    run(&pair.primary.url, "SELECT pg_reload_conf()").await;
    let mode = "SELECT sync_state FROM pg_stat_replication";
    until(async || run(&pair.primary.url, mode).await == ["sync"]).await;
    let shell = pair.shell("");
    let served = Served::start(&shell, "serve").await;
    let http = at(&served, "a");
    let before = http.say("before").await;
    pair.fail_over();

    until(async || state_of(&http.say("after").await) == Some("COMPLETED")).await;
    assert_eq!(http.get(&format!("/tasks/{}", id(&before))).await.status, 200);
    assert!(gaps(&shell, "").await.is_empty());
    let log = served.stop().await.stderr;
    assert!(log.contains("has a new primary") && !log.contains("has lost"), "{log}");
}
