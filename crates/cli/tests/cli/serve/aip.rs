//! AIP: Duta as a partner, and as the leader of an upstream, both against `acps-sdk`.

mod streams;
mod upstream;

use futures_util::future::join_all;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use serde_json::{Value, json};
use tokio::process::Command;

use super::admin::installed;
use super::http::{Http, Reply, until};
use crate::call::shell::{Ran, Shell};
use crate::harness::Served;
use crate::manual::PROJECT;

const CODE: &str = "1.2.156.3088.1.34C2.478BDF.3GF546.1.0SEN";
/// `book` notes each run in a file, and waits for the file `go` if its input is "slow".
const DESK: &str = r#"
auth.public = true
auth.api_keys = [
    { caller = "ann", key = "ann-0123456789abcdef0123456789abcdef", scopes = ["book"] },
    { caller = "bob", key = "bob-0123456789abcdef0123456789abcdef" },
]
[agents.other]
sources = [{ echo = true }]
[agents.desk]
aip = true
sources = [
    { echo = true },
    { skill = "book", exec = ["sh", "-c", 'it=$(cat); echo "$it" >>runs; printf "$it"; while [ "$it" = slow -a ! -f go ]; do sleep 0.05; done'] },
]
skills.book.scopes = ["book"]
"#;

fn python(script: &str) -> Command {
    let mut command = Command::new(installed("aip", "bin/python"));
    command.arg("-B").arg(format!("{PROJECT}/testing/interop/aip/{script}"));
    command
}

fn signed_in(served: &Served, caller: &str) -> Http {
    Http::new(&served.url).with("x-api-key", &format!("{caller}-0123456789abcdef0123456789abcdef"))
}

/// A command. With a `text`, it calls the skill `book` on that text, and its own id is the text.
fn command(kind: &str, task: &str, text: &str) -> Value {
    let mut command = json!({ "id": text, "senderId": "leader", "command": kind, "taskId": task, "commandParams": {} });
    if !text.is_empty() {
        command["dataItems"] = json!([{ "type": "text", "text": text }]);
        command["commandParams"]["skill_id"] = "book".into();
    }
    command
}

fn with_param(mut command: Value, name: &str, value: impl Into<Value>) -> Value {
    command["commandParams"][name] = value.into();
    command
}

fn request(method: &str, command: Value) -> Value {
    let name = if method == "stream" { "message" } else { "command" };
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": { name: command } })
}

async fn rpc(http: &Http, command: Value) -> Reply {
    http.call("POST /desk/aip", request("rpc", command)).await
}

/// The state and the products' text of the task that answers `command`.
async fn ask(http: &Http, command: Value) -> String {
    let reply = rpc(http, command).await;
    let task = &reply.json["result"];
    let products = task["products"].as_array().unwrap_or_else(|| panic!("{reply:?}"));
    let items = products.iter().flat_map(|product| product["dataItems"].as_array().unwrap());
    let text = String::from_iter(items.filter_map(|item| item["text"].as_str()));
    format!("{} {text}", task["status"]["state"].as_str().unwrap()).trim_end().to_owned()
}

fn runs(shell: &Shell) -> String {
    std::fs::read_to_string(shell.path("work/runs")).unwrap_or_default().replace('\n', " ")
}

/// Writes `ca.pem`, the server's `server.pem`, and a `leader.pem` that names [`CODE`].
fn issue_certificates(shell: &Shell) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    shell.write("work/ca.pem", authority.pem());
    let mut leader = CertificateParams::default();
    leader.subject_alt_names = vec![SanType::URI(format!("acps://{CODE}").try_into().unwrap())];
    for (name, params) in
        [("server", CertificateParams::new(["127.0.0.1".into()]).unwrap()), ("leader", leader)]
    {
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &authority).unwrap();
        shell.write(&format!("work/{name}.pem"), certificate.pem() + &key.serialize_pem());
    }
}

async fn serve_over_mutual_tls(shell: &Shell) -> Served {
    issue_certificates(shell);
    let tls = "tls = { cert = 'server.pem', key = 'server.pem', client_ca = 'ca.pem' }";
    Served::config(
        shell,
        &format!(
            "{tls}\n[agents.a]\naip = true\naip_id = 'partner'\nsources = [{{ echo = true }}]"
        ),
    )
    .await
}

#[tokio::test]
async fn the_sdks_leader_signs_in_by_its_certificate_and_must_send_as_the_agent_that_it_names() {
    let shell = Shell::new();
    let served = serve_over_mutual_tls(&shell).await;
    let lead = async |leader: &str| {
        let mut python = python("leader.py");
        python
            .args([&format!("{}/a/aip", served.url), leader, "ca.pem", "leader.pem"])
            .current_dir(shell.path("work"));
        Ran::of(
            python
                .stdout(std::process::Stdio::piped())
                .stderr(std::process::Stdio::piped())
                .spawn()
                .unwrap(),
        )
        .await
    };
    let forged = lead("1.2.156.3088.1.another").await;
    assert!(forged.stderr.contains("403") && forged.stderr.contains("-32009"), "{forged:?}");
    let ran = lead(CODE).await;
    let expected = [
        "partner one awaiting-completion hello",
        "partner one awaiting-completion hello",
        "partner one awaiting-completion more",
        "partner one completed more",
        "partner one completed more",
        "partner one completed more",
        "product-chunk task-result task-status-update",
    ];
    assert_eq!(Vec::from_iter(ran.stdout.lines()), expected, "{}", ran.stderr);
    assert!(shell.text("audit export").await.contains(&format!("x509#acps://{CODE}")));
}

#[tokio::test]
async fn a_chosen_id_is_its_callers_alone_runs_once_and_outlasts_a_kill() {
    let shell = Shell::new();
    let served = Served::config(&shell, DESK).await;
    let ann = signed_in(&served, "ann");
    let answers = join_all((0..8).map(|_| ask(&ann, command("start", "t", "one")))).await;
    assert!(answers.iter().all(|it| it == "awaiting-completion one"), "{answers:?}");
    for _replay in 0..2 {
        assert_eq!(ask(&ann, command("continue", "t", "two")).await, "awaiting-completion two");
    }
    assert_eq!(ask(&ann, command("continue", "t", "three")).await, "awaiting-completion three");
    served.kill().await;

    let served = Served::config(&shell, DESK).await;
    let (ann, bob) = (signed_in(&served, "ann"), signed_in(&served, "bob"));
    for replay in
        [command("start", "t", "other"), command("continue", "t", "two"), command("get", "t", "")]
    {
        assert_eq!(ask(&ann, replay).await, "awaiting-completion three");
    }
    assert_eq!(rpc(&bob, command("cancel", "t", "")).await.json["error"]["code"], -32001);
    let denied = rpc(&bob, command("start", "t", "his")).await;
    assert_eq!((denied.status, &denied.json["error"]["code"]), (403, &json!(-32009)));
    // A start that was refused leaves its id free.
    assert_eq!(
        ask(&bob, with_param(command("start", "t", "his"), "skill_id", "echo")).await,
        "awaiting-completion his"
    );
    assert_eq!(ask(&ann, command("complete", "t", "")).await, "completed three");
    assert_eq!(ask(&ann, command("continue", "t", "four")).await, "completed three");
    assert_eq!(runs(&shell), "one two three ");
}

#[tokio::test]
async fn words_that_name_no_skill_are_answered_with_a_hint_and_running_work_can_be_canceled() {
    let shell = Shell::new();
    let served = Served::config(&shell, DESK).await;
    let ann = signed_in(&served, "ann");
    let mut words = command("start", "t", "a room, please");
    words["commandParams"] = Value::Null;
    let status = rpc(&ann, words).await.json["result"]["status"].take();
    assert!(
        status["state"] == "awaiting-input" && status["dataItems"].to_string().contains("book"),
        "{status}"
    );
    assert!(
        ask(&ann, with_param(command("continue", "t", "slow"), "timeout", 0))
            .await
            .starts_with(['a', 'w'])
    );
    until(async || ask(&ann, command("get", "t", "")).await == "working slow").await;
    for ignored in [command("complete", "t", ""), command("continue", "t", "more")] {
        assert_eq!(ask(&ann, ignored).await, "working slow");
    }
    assert_eq!(ask(&ann, command("cancel", "t", "")).await, "canceled slow");
    let history = rpc(&ann, command("get", "t", "")).await.json["result"]["statusHistory"].take();
    let states =
        Vec::from_iter(history.as_array().unwrap().iter().map(|it| it["state"].as_str().unwrap()));
    assert!(states.ends_with(&["working", "canceled"]), "{states:?}");
    let later =
        with_param(command("get", "t", ""), "lastStateChangedAt", "2100-01-01T00:00:00+08:00");
    assert_eq!(rpc(&ann, later).await.json["result"]["statusHistory"], json!([]));
    assert_eq!(
        ask(&ann, with_param(command("start", "u", "large"), "maxProductsBytes", 4)).await,
        "failed"
    );
}

#[tokio::test]
async fn a_start_with_no_id_runs_once_and_a_command_that_runs_nothing_does_not_look_done() {
    let shell = Shell::new();
    let served = Served::config(&shell, DESK).await;
    let (ann, anonymous) = (signed_in(&served, "ann"), Http::new(&served.url));
    for _repeat in 0..2 {
        assert_eq!(ask(&ann, command("start", "", "one")).await, "awaiting-completion one");
    }
    ask(&ann, command("start", "t", "two")).await;
    let mut words = command("continue", "t", "a room, please");
    words["commandParams"] = Value::Null;
    assert_eq!(ask(&ann, words).await, "awaiting-input");
    let unsigned = rpc(&anonymous, command("start", "", "three")).await;
    assert!(unsigned.text.contains("Start a new task with a credential"), "{unsigned:?}");
    let nil = rpc(&anonymous, command("start", &"0".repeat(32), "four")).await;
    assert!(nil.text.contains("random UUID"), "{nil:?}");
    assert_eq!(runs(&shell), "one two ");
}

#[tokio::test]
async fn each_refusal_has_aips_own_code() {
    let shell = Shell::new();
    let served = Served::config(&shell, DESK).await;
    let (ann, anonymous) = (signed_in(&served, "ann"), Http::new(&served.url));
    let start = command("start", "t", "x");
    let changed = |name: &str, value: Value| {
        let mut command = start.clone();
        command[name] = value;
        request("rpc", command)
    };
    for (http, agent, body, code, words) in [
        (&signed_in(&served, "eve"), "desk", request("rpc", start.clone()), -32008, "credential"),
        (&anonymous, "desk", request("rpc", start.clone()), -32602, "random UUID"),
        (&ann, "other", request("rpc", start.clone()), -32601, "does not speak AIP"),
        (&ann, "desk", request("group", start.clone()), -32007, "groups"),
        (&ann, "desk", changed("groupId", json!("g")), -32007, "groups"),
        (&ann, "desk", request("notification/set", start.clone()), -32003, "notifications"),
        (&ann, "desk", changed("dataItems", json!([])), -32602, "dataItems"),
        (
            &ann,
            "desk",
            changed("dataItems", json!([{ "type": "file" }])),
            -32602,
            "`bytes` and `uri`",
        ),
        (&ann, "desk", changed("taskId", json!("t".repeat(2000))), -32602, "at most 1024"),
        (&ann, "desk", changed("commandParams", json!({ "timeout": "soon" })), -32602, "timeout"),
    ] {
        let error = http.call(&format!("POST /{agent}/aip"), body).await.json["error"].take();
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(words),
            "{words}: {error}"
        );
    }
    let guarded = with_param(
        command("start", "task-9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", "x"),
        "skill_id",
        "echo",
    );
    assert_eq!(ask(&anonymous, guarded).await, "awaiting-completion x");
}
