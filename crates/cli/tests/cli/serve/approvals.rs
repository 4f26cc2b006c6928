//! `duta approval`, the keys for rules, and a budget that goes from agent to agent.

use std::fs::File;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::http::{Http, message, state, text, until};
use crate::call::shell::{Ran, Shell};
use crate::harness::Served;

const BUDGET: &str = "https://a2a-protocol.org/extensions/budget/v1";

#[tokio::test]
async fn an_operator_sees_the_exact_input_and_decides_beside_the_server_across_a_kill() {
    let config = r#"
        admin = "127.0.0.1:0"
        agents.a.sources = [{ exec = ["cat"], env = { SECRET = "${SECRET}" } }]
        agents.a.skills.run = { approval = true, allow = "!input.contains('never')" }
    "#;
    let shell = Shell::new().with("SECRET", "known to the server alone");
    let served = Served::config(&shell, config).await;
    let http = Http::new(&served.url);
    let (one, two) = (http.begin("pay \u{202e}10\u{1b}[2K é").await, http.begin("pay 20").await);
    assert!(
        shell.run(&format!("send -a {} never", served.url)).await.stderr.contains("not allowed")
    );
    served.kill().await;

    let (operator, file) = (Shell::new(), shell.write("work/duta.toml", config));
    let line = |rest: &str| format!("approval {rest} --config {}", file.display());
    assert!(operator.run(&line("list")).await.stderr.contains("Is the server running?"));
    let served = Served::start(&shell, "serve").await;
    let http = Http::new(&served.url);
    let listed = operator.text(&line("list")).await;
    assert!(listed.contains(&one) && listed.contains(r#""pay \u202e10\u001b[2K é""#), "{listed}");
    assert_eq!(operator.json(&line("list")).await["approvals"][1]["input"], "pay 20");

    operator.text(&line(&format!("grant {two}"))).await;
    assert_eq!(text(&http.once(&two, "COMPLETED").await), "pay 20");
    operator.text(&line(&format!("deny {one}"))).await;
    http.once(&one, "REJECTED").await;
    for task in [&*one, &two, "../approvals"] {
        assert_eq!(operator.run(&line(&format!("grant {task}"))).await.code, 1, "{task}");
    }
}

#[tokio::test]
async fn a_chat_and_a_subscription_wait_for_the_decision() {
    let shell = Shell::new();
    let config = "agents.a = { sources = [{ exec = ['rev'] }], skills.run.approval = true }";
    let served = Served::config(&shell, config).await;
    let start = |line: &str| {
        let input = File::open(shell.write("input", "first\nsecond\n")).unwrap();
        shell.command(&format!("{line} -a {}", served.url)).stdin(input).spawn().unwrap()
    };
    let grant_next = async || {
        let next = async || shell.json("approval list").await["approvals"][0]["taskId"].clone();
        until(async || next().await.is_string()).await;
        shell.text(&format!("approval grant {}", next().await.as_str().unwrap())).await;
    };
    for line in ["chat", "chat -o json"] {
        let chat = start(line);
        grant_next().await;
        grant_next().await;
        let ran = Ran::of(chat).await;
        assert!(
            ran.code == 0 && ["tsrif", "dnoces"].iter().all(|it| ran.stdout.contains(it)),
            "{ran:?}"
        );
    }
    let id = Http::new(&served.url).begin("third").await;
    let mut follower = start(&format!("task subscribe {id}"));
    let said = BufReader::new(follower.stderr.as_mut().unwrap()).lines().next_line().await;
    assert!(said.unwrap().unwrap().contains("Waiting"));
    grant_next().await;
    assert!(Ran::of(follower).await.stdout.contains("driht"));
}

#[tokio::test]
async fn a_budget_shrinks_across_three_agents_and_what_was_spent_comes_back() {
    let shells = [Shell::new(), Shell::new(), Shell::new()];
    let last = "agents.a = { sources = [{ echo = true }], skills.echo.cost = \"0.3 USD\" }";
    let mut chain = vec![Served::config(&shells[0], last).await];
    for shell in &shells[1..] {
        let next = &chain.last().unwrap().url;
        let config =
            format!("agents.a = {{ sources = [{{ upstream = \"{next}\" }}], cost = \"0.1 USD\" }}");
        chain.push(Served::config(shell, &config).await);
    }
    let send = async |amount: Value| {
        let budget =
            json!({ BUDGET: { "budget": { "cost": { "amount": amount, "currency": "USD" } } } });
        let request = json!({ "message": message(json!({ "text": "hi" })), "metadata": budget });
        Http::new(&chain[2].url).call("POST /message:send", request).await.json["task"].take()
    };
    let done = send(json!(0.5)).await;
    let incurred = &done["metadata"][BUDGET]["incurred"];
    assert_eq!((state(&done), &incurred["cost"]["amount"]), ("COMPLETED", &json!("0.1")));
    assert_eq!(incurred["aggregatedChildCost"]["amount"], "0.4");
    let spent = send(json!("0.49")).await;
    assert!(state(&spent) == "REJECTED" && text(&spent).contains("0.29 USD left"), "{spent}");
}

#[tokio::test]
async fn a_rule_or_a_cost_that_is_wrong_is_refused_with_its_line() {
    for (table, why) in [
        ("allow = \"input.kg <\"", "not CEL"),
        ("approval = \"inptu.kg > 1\"", "no `inptu`"),
        ("approval = 1", "expected true"),
        ("cost = \"$5\"", "0.05 USD"),
        ("cost = \"5 EUR\"", "must be in USD"),
    ] {
        let shell = Shell::new();
        let config = format!(
            "limits.daily_quota = \"1 USD\"\n[[agents.a.sources]]\necho = true\n[agents.a.skills.echo]\n{table}"
        );
        shell.write("work/duta.toml", config);
        let refusal = shell.run("serve --dry-run").await.stderr;
        assert!(refusal.contains(why) && refusal.contains("line 5"), "{refusal}");
    }
}

#[tokio::test]
async fn a_command_s_rule_is_not_passed_by_a_repeated_key_or_by_json_in_text() {
    let config = "agents.a.sources = [{ exec = ['cat'] }]\n\
                  agents.a.skills.run.approval = 'has(input.amount) && input.amount > 1000'";
    let shell = Shell::new();
    let served = Served::config(&shell, config).await;
    for (part, status) in [
        (r#"{"data": {"amount": 5000, "amount": 1}}"#, 400),
        (r#"{"data": {"amount": 5000, "\u0061mount": 1}}"#, 400),
        (r#"{"text": "{\"amount\": 5000}"}"#, 403),
        (r#"{"data": {"amount": 1, "of": [{"amount": "a:"}, {"amount": 2}]}}"#, 200),
    ] {
        let body = format!(
            r#"{{"message": {{"messageId": "m", "role": "ROLE_USER", "parts": [{part}]}}}}"#
        );
        let reply = Http::new(&served.url).call("POST /message:send", body).await;
        assert_eq!(reply.status, status, "{part}: {reply:?}");
    }
}

#[tokio::test]
async fn a_grant_rejects_the_call_of_one_whose_key_or_scope_has_gone() {
    let config = |keys: &[(&str, &str)]| {
        let key = |(name, scope): &(_, _)| {
            format!("[[auth.api_keys]]\ncaller = '{name}'\nkey = '{name}'\nscopes = ['{scope}']\n")
        };
        "agents.a.sources = [{ exec = ['cat'] }]\n\
         agents.a.skills.run = { approval = true, scopes = ['m'] }\n"
            .to_owned()
            + &keys.iter().map(key).collect::<String>()
    };
    let shell = Shell::new();
    let served =
        Served::config(&shell, &config(&[("gone", "m"), ("less", "m"), ("kept", "m")])).await;
    let caller = |name| Http::new(&served.url).with("x-api-key", name);
    let mut tasks = Vec::new();
    for name in ["gone", "less", "kept"] {
        tasks.push(caller(name).begin("pay").await);
    }
    shell.write("work/duta.toml", config(&[("less", "other"), ("kept", "m")]));
    served.logged("was reloaded").await;
    for task in &tasks[..2] {
        let ran = shell.run(&format!("approval grant {task}")).await;
        assert!(ran.code == 1 && ran.stderr.contains("credential was removed"), "{ran:?}");
    }
    // A key reads a task only while it has the scope that the task needed.
    shell.write("work/duta.toml", config(&[("less", "m"), ("kept", "m")]));
    caller("less").once(&tasks[1], "REJECTED").await;
    shell.text(&format!("approval grant {}", tasks[2])).await;
    caller("kept").once(&tasks[2], "COMPLETED").await;
}

#[tokio::test]
async fn a_caller_that_waits_for_approval_is_told_to_read_and_not_to_answer() {
    let config = "agents.a = { sources = [{ exec = ['cat'] }], skills.run.approval = true }";
    let shell = Shell::new();
    let served = Served::config(&shell, config).await;
    let said = shell.text(&format!("send -a {} pay", served.url)).await;
    assert!(said.contains("Resume: duta task subscribe"), "{said}");

    let params = json!({ "name": "run", "arguments": { "text": "pay" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let host = Http::new(&served.url).with("accept", "application/json");
    let said = host.call("POST /mcp", call).await.text;
    assert!(said.contains("duta_task") && !said.contains("YOUR ANSWER"), "{said}");
}
