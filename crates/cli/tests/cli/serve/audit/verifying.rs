//! What `audit verify` finds.

use futures_util::future::join_all;
use serde_json::Value;

use super::{ECHO, KEYS, as_caller, records, stores};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, until};
use crate::serve::scratch::Scratch;

/// A server whose trail has three links of a record each.
async fn with_three_tasks(shell: &Shell, store: &str) -> Served {
    let served = Served::config(shell, &format!("{store}{KEYS}{ECHO}")).await;
    for caller in ["acme", "bolt", "acme"] {
        as_caller(&served, caller).say("hello").await;
    }
    served
}

async fn refuses(shell: &Shell, flags: &str, cause: &str) {
    let ran = shell.run(&format!("audit verify {flags}")).await;
    assert!(ran.code == 1 && ran.stderr.contains(cause), "{cause}: {}{}", ran.stdout, ran.stderr);
}

#[tokio::test]
async fn any_line_of_an_export_that_is_changed_dropped_repeated_or_moved_is_found() {
    let (shell, auditor) = (Shell::new(), Shell::new());
    let _served = with_three_tasks(&shell, "").await;
    for filter in ["", "--caller acme"] {
        let export = shell.text(&format!("audit export {filter}")).await;
        let whole = Vec::from_iter(export.lines().map(str::to_owned));
        let spoilers: [fn(&mut Vec<String>, usize); 4] = [
            |lines, at| lines[at] = lines[at].replacen("\":\"", "\":\"1", 1),
            |lines, at| drop(lines.remove(at)),
            |lines, at| lines.insert(at, lines[at].clone()),
            |lines, at| {
                let other = (at + 2) % lines.len();
                lines.swap(at, other);
            },
        ];
        for (at, spoil) in (0..whole.len()).flat_map(|at| spoilers.map(|spoil| (at, spoil))) {
            let mut lines = whole.clone();
            spoil(&mut lines, at);
            auditor.write("work/spoilt", lines.join("\n"));
            refuses(&auditor, "--file spoilt", "does not verify").await;
        }
        let saved = format!("\u{feff}{}\r\n\r\n", whole.join("\r\n"));
        auditor.write("work/utf8", &saved);
        auditor
            .write("work/utf16", Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes)));
        let said = auditor.text("audit verify --file utf8").await;
        assert_eq!(auditor.text("audit verify --file utf16").await, said);
        assert!(["--key", "tail", "stolen"].iter().all(|limit| said.contains(limit)), "{said}");
    }
}

#[tokio::test]
async fn records_that_are_changed_dropped_or_moved_in_the_database_are_found() {
    let second = "(SELECT records FROM duta_links WHERE number = 2)";
    let forged = "convert_to(replace(convert_from(records, 'UTF8'), 'bolt', 'acme'), 'UTF8')";
    for (change, cause) in [
        (format!("UPDATE duta_links SET records = {forged}"), "a record of checkpoint 2"),
        (
            format!("UPDATE duta_links SET records = records || {second} WHERE number = 1"),
            "checkpoint 1",
        ),
        (
            "UPDATE duta_links SET records = '' WHERE number = 3".to_owned(),
            "a record of checkpoint 3",
        ),
        ("UPDATE duta_links SET records = '' WHERE number = 1".to_owned(), "no purge accounts"),
        ("DELETE FROM duta_links WHERE number = 1".to_owned(), "checkpoint 1 is missing"),
        ("DELETE FROM duta_links WHERE number = 2".to_owned(), "checkpoint 2 is missing"),
        (
            "UPDATE duta_links SET place = place - (1 << 30) * 1024::bigint WHERE number = 3"
                .to_owned(),
            "has been changed",
        ),
        (
            "UPDATE duta_links SET digest = sha256(records) WHERE number = 2".to_owned(),
            "has been changed",
        ),
    ] {
        let (shell, database) = (Shell::new(), Scratch::new().await);
        with_three_tasks(&shell, &format!("database = \"{}\"", database.url())).await.kill().await;
        shell.text("audit verify").await;
        database.sql(&change).await;
        refuses(&shell, "", cause).await;
        shell.write("work/export", shell.text("audit export").await);
        refuses(&shell, "--file export", cause).await;
        let filtered = shell.run("audit export --caller bolt").await;
        assert!(filtered.code == 1 && !filtered.stdout.contains("seal"), "{change}");
    }
}

#[tokio::test]
async fn a_pin_tells_the_servers_trail_from_a_forgers_across_a_rotation() {
    let (shell, forger) = (Shell::new(), Shell::new());
    let (served, _other) =
        tokio::join!(with_three_tasks(&shell, ""), with_three_tasks(&forger, ""));
    let rotated = shell.text("key rotate --overlap 0").await;
    let id = rotated.lines().find_map(|line| line.strip_prefix("New audit key: ")).unwrap();
    as_caller(&served, "acme").say("hello").await;
    let keys: Value = Http::new(&served.url).get("/.well-known/jwks.json").await.json;
    shell.write("work/jwks.json", keys.to_string());
    shell.write("work/real", shell.text("audit export").await);
    shell.write("work/forged", forger.text("audit export").await);
    for key in [id, "jwks.json"] {
        let said = shell.text(&format!("audit verify --file real --key {key}")).await;
        assert!(said.contains("4 records") && !said.contains("--key"), "{said}");
        refuses(&shell, &format!("--file forged --key {key}"), "not the key that you named").await;
    }
    refuses(&shell, "--file real --key duta.toml", "neither a key's id nor").await;

    served.kill().await;
    std::fs::copy(shell.path("work/.duta/keys.json"), forger.path("work/.duta/keys.json")).unwrap();
    refuses(&forger, "", "none of the server's keys").await;
}

#[tokio::test]
async fn a_filter_withholds_the_other_records_of_a_commit_and_still_verifies() {
    let shell = Shell::new();
    let served = Served::config(&shell, &format!("{KEYS}{ECHO}")).await;
    let callers = [as_caller(&served, "acme"), as_caller(&served, "bolt")];
    until(async || {
        join_all(callers.iter().cycle().take(40).map(|caller| caller.say("hello"))).await;
        shell.text("audit export --caller acme").await.contains("withheld")
    })
    .await;
    let all = records(&shell, "").await;
    assert_eq!(records(&shell, "--caller key:acme").await.len(), all.len() / 2);
    assert!(!shell.text("audit export --caller acme").await.contains("key:bolt"));

    let time = all[all.len() / 2]["time"].as_str().unwrap();
    let later = all.iter().filter(|record| record["time"].as_str().unwrap() >= time).count();
    assert_eq!(records(&shell, &format!("--since {time}")).await.len(), later);
    assert_eq!(
        records(&shell, &format!("--since 1day --until {time}")).await.len(),
        all.len() - later
    );
    assert!(records(&shell, "--until 2020-01-01").await.is_empty());
    assert_eq!(shell.run("audit export --since yesterday").await.code, 2);
}

#[tokio::test]
async fn the_trail_verifies_after_its_old_records_are_purged() {
    for store in stores().await {
        let shell = Shell::new();
        let _served =
            with_three_tasks(&shell, &format!("{store}limits.audit_retention = \"1 s\"")).await;
        until(async || records(&shell, "").await.iter().all(|it| it["operation"] == "PurgeAudit"))
            .await;
        assert!(shell.text("audit verify").await.contains("were purged"));
    }
}

#[tokio::test]
async fn a_cut_tail_that_has_grown_again_is_found_by_an_earlier_end() {
    let (shell, database) = (Shell::new(), Scratch::new().await);
    let store = format!("database = \"{}\"", database.url());
    with_three_tasks(&shell, &store).await.stop().await;
    let said = shell.text("audit verify").await;
    let end = said.split_whitespace().find(|word| word.len() == 64).unwrap();
    with_three_tasks(&shell, &store).await.stop().await;
    shell.text(&format!("audit verify --checkpoint {end}")).await;
    database.sql("DELETE FROM duta_links WHERE number > 2").await;
    with_three_tasks(&shell, &store).await.stop().await;
    shell.text("audit verify").await;
    refuses(&shell, &format!("--checkpoint {end}"), "was cut").await;
}
