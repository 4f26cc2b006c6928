//! What is said and written at start, and the commands that prepare for one.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::http::{Http, text};
use super::publishing::DOCUMENT;
use crate::call::shell::Shell;
use crate::harness::Served;

#[tokio::test]
async fn a_dry_run_prints_the_card_says_what_it_left_out_and_writes_nothing() {
    let shell = Shell::new();
    let document = shell.write("work/api.yaml", DOCUMENT);
    let ran = shell.run("serve --openapi api.yaml --dry-run").await;
    let card: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(
        [&card["name"], &card["version"], &card["supportedInterfaces"][0]["url"]],
        ["Café", "2.1.0", "http://127.0.0.1:9000"]
    );
    assert!(card.get("url").is_none());
    for reason in [
        "`broken`: GET /broken",
        "`remove`: it has effects",
        "--allow-writes",
        "Calls go to http",
        "1 published, 3 left out",
    ] {
        assert!(ran.stderr.contains(reason), "{ran:?}");
    }
    assert!(!document.with_file_name(".duta").exists());
}

#[tokio::test]
async fn the_start_names_the_skills_and_their_callers_and_gives_a_command_that_works() {
    let shell = Shell::new();
    let config = "auth.public = true\n[[agents.a.sources]]\nexec = 'cat'\n[agents.a.skills.run]\nscopes = ['ops']\n[[agents.a.sources]]\necho = true";
    let served = Served::config(&shell, config).await;
    let banner = served.said("duta send").await;
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = banner.lines().map(words).collect();
    for skill in ["run with effects signed-in callers with the scope ops", "echo read-only anyone"]
    {
        assert!(lines.iter().any(|line| line == skill), "{banner}");
    }
    assert!(
        shell
            .text(lines.last().unwrap().strip_prefix("duta ").unwrap())
            .await
            .contains("TASK_STATE_COMPLETED")
    );
}

#[tokio::test]
async fn a_start_that_would_be_unsafe_or_cannot_work_is_refused_with_the_way_out() {
    let shell = Shell::new();
    shell.write("work/api.yaml", DOCUMENT);
    shell.write("work/curly.toml", "listen = “127.0.0.1:0”");
    shell.write("work/typo.conf", "listn = '127.0.0.1:0'");
    let first = Served::start(&shell, "serve --echo").await;
    let taken = format!(
        "serve --echo --data-dir other --listen {}",
        first.url.trim_start_matches("http://")
    );
    for (line, fix) in [
        ("serve --echo --listen 0.0.0.0:0", "duta key create"),
        ("serve --echo --public-url https://agents.example.com", "--public"),
        ("serve --echo --public --public-url agents.example.com", "like \"https://"),
        ("serve --openapi api.yaml --read-only", "[agents.NAME.skills.ID]"),
        ("serve --echo --base-url http://127.0.0.1:1", "OpenAPI source"),
        ("serve --echo --listen 127.0.0.1:0", "another server is using"),
        (&taken, "--listen"),
        (&taken.replace("--listen", "--listen 127.0.0.1:0 --admin"), "with --admin"),
        ("serve", "duta init"),
        ("serve api.yaml", "duta serve --openapi api.yaml"),
        ("serve --exec python3 track.py", "whole command in quotes"),
        ("serve --openapi 127.0.0.1:1/api.json", "its http://"),
        ("serve curly.toml", "quotes are curly"),
        ("serve typo.conf --exec cat", "did you mean `listen`?"),
        ("backup absent/duta.db", "folder does not exist"),
        ("init --openapi absent.yaml", "cannot read absent.yaml"),
        ("approval list", "name its --config, --data-dir or --admin-url"),
    ] {
        let ran = shell.run(line).await;
        assert!(
            ran.code == 1 && ran.stdout.is_empty() && ran.stderr.contains(fix),
            "{line}: {ran:?}"
        );
    }
}

#[tokio::test]
async fn a_configuration_that_cannot_be_meant_gets_a_warning() {
    let shell = Shell::new();
    shell.write("work/api.yaml", DOCUMENT);
    let ruled = "[[agents.a.sources]]\nopenapi = 'api.yaml'\n[agents.a.skills.quote]\nallow = ";
    shell.write("work/right.toml", format!("{ruled}'input.cups < 9'"));
    shell.write("work/wrong.toml", format!("{ruled}'!has(input.cup) || input.cup < 9'"));
    shell.write(
        "work/bare.toml",
        "[[agents.a.sources]]\nopenapi = 'api.yaml'\nheaders.A = 'Bearer $KEY'",
    );
    for (wrong, right, warning) in [
        ("bare.toml", "right.toml", "write `${NAME}`"),
        (
            "--exec /bin/cat --public",
            "--exec /bin/cat --public --read-only",
            "nobody can call `run`",
        ),
        ("wrong.toml", "right.toml", "`input.cup`, which it does not take; did you mean `cups`?"),
    ] {
        let said = async |flags| shell.run(&format!("serve --dry-run {flags}")).await.stderr;
        assert!(said(wrong).await.contains(warning), "{wrong}");
        assert!(!said(right).await.contains("warning"), "{right}");
    }
}

#[tokio::test]
async fn a_first_call_that_is_typed_wrong_is_told_how_to_type_it() {
    let shell = Shell::new();
    let served = Served::config(&shell, "[[agents.a.sources]]\necho = true").await;
    let (url, secure) = (&served.url, served.url.replace("http:", "https:"));
    for (line, code, fix) in [
        (format!("send -a {url} quote weight_kg=2"), 2, "put it in quotes"),
        ("send --config duta.toml hi".to_owned(), 2, "name the agent with -a"),
        (format!("send -a {secure} hi"), 3, "try http://"),
        (format!("send -a {url}/other hi"), 3, "404 Not Found ("),
        ("serve --echo --port 1".to_owned(), 2, "--listen"),
        ("serve --mcp localhost:1/mcp".to_owned(), 2, "URL is like"),
        ("audit verify trail.jsonl".to_owned(), 2, "--file"),
    ] {
        let ran = shell.run(&line).await;
        assert!(ran.code == code && ran.stderr.contains(fix), "{line}: {ran:?}");
    }
    shell.text(&format!("send -a {url} hi")).await;
    assert_eq!(shell.json(&format!("card get {url}")).await["name"], "Echo");
    for (since, tasks) in [("2h", 1), ("2999-01-01", 0)] {
        let listed = shell.json(&format!("task list -a {url} --since {since}")).await;
        assert_eq!(listed["totalSize"], tasks);
    }
}

#[tokio::test]
async fn paths_in_a_file_are_relative_to_it_and_flags_override_it() {
    let shell = Shell::new();
    let config = shell.write(
        "etc/agent.toml",
        "listen = '192.0.2.1:1'\n[[agents.a.sources]]\nexec = ['./tell.sh']",
    );
    let script = shell.write("etc/tell.sh", "#!/bin/sh\ncat beside");
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    shell.write("etc/beside", "found");
    let served = Served::start(&shell, "serve ../etc/agent.toml").await;
    assert_eq!(text(&Http::new(&served.url).say("").await), "found");
    assert!(config.with_file_name(".duta").exists());
}

#[tokio::test]
async fn init_writes_what_the_same_flags_would_serve_and_never_overwrites() {
    for flags in [
        "--echo",
        r#"--exec '/bin/echo "a \"b\"" ${c} AGENT' --read-only"#,
        "--openapi api.yaml --allow-writes --base-url http://127.0.0.1:2",
    ] {
        let shell = Shell::new();
        shell.write("work/api.yaml", DOCUMENT);
        shell.text(&format!("init {flags}")).await;
        let card = async |flags| shell.text(&format!("serve --dry-run --public {flags}")).await;
        assert_eq!(card("").await, card(flags).await);
        if flags.contains("exec") {
            let served = Served::start(&shell, "serve").await;
            assert_eq!(text(&Http::new(&served.url).say("").await), "a \"b\" ${c} AGENT\n");
        }
        assert!(shell.run("init").await.stderr.contains("already exists"));
    }
}

#[tokio::test]
async fn a_created_key_signs_in_by_its_digest_and_no_credential_reaches_the_log() {
    let shell = Shell::new().with("DUTA_LOG", "debug");
    let created = shell.text("key create acme --scope member").await;
    let (key, table) = created.split_once('\n').unwrap();
    assert!(!table.contains(key) && !shell.text("key create acme").await.contains(key));

    let config = format!(
        "[[agents.a.sources]]\necho = true\n[agents.a.skills.echo]\nscopes = ['member']\n{table}"
    );
    let served = Served::config(&shell, &config).await;
    let http = Http::new(&served.url);
    assert_eq!(text(&http.with("x-api-key", key).say("in").await), "in");
    assert_eq!(http.with("x-api-key", &format!("{key}x")).get("/tasks").await.status, 401);
    let malformed =
        format!(r#"{{"configuration": {{"taskPushNotificationConfig": {{"token": ["{key}"#);
    assert_eq!(
        http.with("authorization", &format!("Bearer {key}"))
            .call("POST /message:send", malformed)
            .await
            .status,
        400
    );
    let ran = served.stop().await;
    assert!(!ran.stderr.contains(key) && !ran.stdout.contains(key));
}
