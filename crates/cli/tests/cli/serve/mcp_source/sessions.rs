//! Keeping a stateful server's state apart, and what a server sees of Duta and its callers.

use rustix::process::{Pid, test_kill_process};

use super::*;

pub(super) const KEYS: &str = "[auth]\napi_keys = [{ caller = 'a', key = 'first-callers-key' }, \
                    { caller = 'b', key = 'second-callers-key' }]\n";

pub(super) fn callers(http: &Http) -> [Http; 2] {
    ["first-callers-key", "second-callers-key"].map(|key| http.with("x-api-key", key))
}

pub(super) async fn count(http: &Http, context: &str) -> String {
    result(&say_in(http, context, "count").await)
}

/// An orphan that nobody has reaped has ended too.
pub(super) fn has_ended(pid: i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    test_kill_process(Pid::from_raw(pid).unwrap()).is_err()
        || stat.is_ok_and(|stat| stat.contains(") Z "))
}

#[tokio::test]
async fn a_reload_changes_a_tool_s_rules_and_leaves_its_server_running() {
    let site = Site::new("mock.py stdio old").await;
    let (served, http) = site.serve(KEYS).await;
    let [a, b] = callers(&http);
    assert_eq!(count(&a, "x").await, "1");
    let rule = "[agents.a.skills.count]\nscopes = ['member']";
    let keys = KEYS.replace("'a',", "'a', scopes = ['member'],");
    site.shell.write("work/duta.toml", site.config(&format!("allow_writes = true\n{keys}{rule}")));
    served.logged("was reloaded").await;
    assert_eq!(count(&a, "x").await, "2");
    assert_eq!(b.say("count").await["error"]["code"], 403);
}

#[tokio::test]
async fn state_is_kept_for_each_caller_and_context_unless_the_server_has_none() {
    let (apart, shared) = (["1", "2", "1", "1"], ["1", "2", "3", "4"]);
    for (line, key, expected) in [
        ("mock.py stdio old", "", apart),
        ("mock.py http old", "", apart),
        ("mock.py stdio new", "", apart),
        ("mock.py stdio new", "stateful = false", shared),
        ("mock.py stdio old", "stateful = false", shared),
        ("mock.py http old", "stateful = false", shared),
    ] {
        let site = Site::new(line).await;
        let (_served, http) = site.serve(&format!("{key}\n{KEYS}")).await;
        let [a, b] = callers(&http);
        let counts = [
            count(&a, "x").await,
            count(&a, "x").await,
            count(&b, "x").await,
            count(&a, "y").await,
        ];
        assert_eq!(counts, expected, "{line} {key}");
        let sent = json!(site.seen("tools/call")).to_string();
        assert!(!sent.contains("callers-key") && !sent.to_lowercase().contains("cookie"));
    }
}

#[tokio::test]
async fn at_the_cap_whoever_has_most_sessions_gives_one_up() {
    let site = Site::new("mock.py http old").await;
    let (_served, http) = site.serve(&format!("{KEYS}[limits]\nmax_sessions = 2")).await;
    let [a, b] = callers(&http);
    assert_eq!(count(&a, "kept").await, "1");
    for context in ["w", "x", "y", "z"] {
        assert_eq!(count(&b, context).await, "1");
    }
    assert_eq!(count(&a, "kept").await, "2");
    until(async || site.seen("DELETE").len() == 3).await;
}

#[tokio::test]
async fn a_child_sees_little_and_ends_when_it_is_unused_or_duta_ends() {
    let mut site = Site::new("mock.py stdio old").await;
    site.shell = Shell::new().with("UNRELATED", "secret");
    let (served, http) =
        site.serve("env = { OWN = 'given' }\n[limits]\nsession_timeout = 0.1").await;
    let seen: Value = serde_json::from_str(&result(&say_in(&http, "x", "env").await)).unwrap();
    assert_eq!(["OWN", "UNRELATED"].map(|name| seen[name].as_str()), [Some("given"), None]);

    until(async || site.children().len() == 3).await;
    let [lister, session, spare] = site.children().try_into().unwrap();
    until(async || has_ended(session)).await;
    assert!(!has_ended(lister) && !has_ended(spare));
    assert_eq!(served.stop().await.code, 0);
    until(async || has_ended(lister) && has_ended(spare)).await;
}
