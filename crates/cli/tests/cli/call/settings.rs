//! Where options come from: flags, variables and dotenv files.

use serde_json::json;

use super::mock::*;
use super::shell::Shell;

/// The bearer token that a command sends.
async fn token(mock: &Mock, shell: &Shell, flags: &str) -> String {
    shell.text(&format!("card get -a {} {flags}", mock.url)).await;
    let seen = mock.seen().pop().unwrap();
    seen.header("authorization").unwrap_or_default().replace("Bearer ", "")
}

#[tokio::test]
async fn a_flag_beats_a_variable_beats_the_local_file_beats_the_global_one() {
    let (mock, shell) = (Mock::agent(&[RPC], []).await, Shell::new());
    assert_eq!(token(&mock, &shell, "").await, "");
    shell.write(".config/a2a-cli/.env", "A2ACLI_BEARER=global");
    assert_eq!(token(&mock, &shell, "").await, "global");
    shell.write(".env", "A2ACLI_BEARER=above");
    assert_eq!(token(&mock, &shell, "").await, "above");
    shell.write("work/agent.env", "A2ACLI_BEARER=named");
    assert_eq!(token(&mock, &shell, "--config agent.env").await, "named");
    shell.write("work/empty.env", "");
    assert_eq!(token(&mock, &shell, "--config empty.env").await, "global");
    let shell = shell.with("A2ACLI_BEARER", "variable");
    assert_eq!(token(&mock, &shell, "--config agent.env").await, "variable");
    assert_eq!(token(&mock, &shell, "--bearer flag").await, "flag");
}

#[tokio::test]
async fn a_file_with_a_byte_order_mark_and_crlf_reads_like_a_clean_one() {
    let (mock, shell) = (Mock::agent(&[RPC], []).await, Shell::new());
    let lines = "A2ACLI_OUTPUT=json\n\n# The key.\nexport A2ACLI_BEARER='a b' \n";
    shell.write("work/.env", format!("\u{feff}{}", lines.replace('\n', "\r\n")));
    assert_eq!(token(&mock, &shell, "").await, "a b");
    assert!(shell.text(&format!("card get -a {}", mock.url)).await.starts_with('{'));
}

#[tokio::test]
async fn a_bad_line_of_ours_is_pointed_at_without_its_value_and_another_tools_is_passed_over() {
    let (mock, shell) = (Mock::agent(&[RPC], []).await, Shell::new());
    shell.write("work/.env", "TITLE=two words\nA2ACLI_BEARER=token\n");
    assert_eq!(token(&mock, &shell, "").await, "token");
    shell.write("work/.env", "# Sign-in\nA2ACLI_BEARER=secret words\n");
    let (code, error) = shell.error("card get").await;
    let message = error["message"].as_str().unwrap();
    assert!(code == 2 && message.contains(".env:2:") && !message.contains("secret"), "{error}");
}

#[tokio::test]
async fn a_bad_value_is_blamed_on_where_it_came_from() {
    let shell = Shell::of("127.0.0.1");
    shell.write("work/a.env", "A2ACLI_TIMEOUT=soon");
    let (code, error) = shell.error("card get --config a.env").await;
    let message = error["message"].as_str().unwrap();
    assert!(code == 2 && message.starts_with("A2ACLI_TIMEOUT in a.env: \"soon\""), "{error}");
}

#[tokio::test]
async fn streaming_cannot_be_configured() {
    let done = json!({ "task": task("COMPLETED", &[]) });
    let mock = Mock::agent(&[REST], [ok(done.clone())]).await;
    assert_eq!(Shell::of(&mock.url).with("A2ACLI_STREAM", "true").json("send hi").await, done);
    assert_eq!(mock.lines(), ["POST /message:send"]);
}

#[tokio::test]
async fn config_show_gives_each_value_and_its_source_but_no_credential() {
    let shell = Shell::new().with("A2ACLI_TIMEOUT", "soon").with("A2ACLI_API_KEY", "secret-1");
    let global = shell.write(".config/a2a-cli/.env", "A2ACLI_BEARER=secret-2\nA2ACLI_TIMEOUT=1s");
    shell.write("work/a.env", "A2ACLI_AGENT_CARD=https://me:secret-3@agents.example/");
    let line = "config show --config a.env --transport grpc --svc-param X-Own:secret-4";
    let shown = shell.text(line).await;
    for expected in [
        "agent-card: https://me@agents.example/ (file a.env)\n",
        "a2a-version: 1.0 (default)\n",
        "transport: grpc (flag --transport)\n",
        "timeout: soon (environment A2ACLI_TIMEOUT)\n",
        &format!("bearer: [redacted] (file {})\n", global.display()),
    ] {
        assert!(shown.contains(expected), "{expected} in {shown}");
    }
    let json = shell.json(line).await;
    assert_eq!(
        json["settings"][1],
        json!({ "name": "a2a-version", "value": "1.0", "source": "default" })
    );
    assert!(!format!("{shown}{json}").contains("secret"));
}

#[tokio::test]
async fn bash_completes_a_command_with_the_script() {
    let shell = Shell::new();
    let script = shell.write("duta.bash", shell.text("completion bash").await);
    let press_tab = r#"source "$0"; COMP_WORDS=(duta task dow); COMP_CWORD=2
        _duta duta dow task; echo "${COMPREPLY[@]}""#;
    let mut bash = tokio::process::Command::new("bash");
    let output = bash.args(["-c", press_tab]).arg(script).output().await.unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "download\n");
    for other in ["zsh", "fish", "powershell"] {
        assert!(shell.text(&format!("completion {other}")).await.contains("push-config"));
    }
    assert_eq!(shell.run("completion abacus").await.code, 2);
}

#[tokio::test]
async fn config_show_hides_the_query_of_the_agent_s_url() {
    let shown = Shell::of("http://127.0.0.1:9000/a?key=hunter2").text("config show").await;
    assert!(shown.contains("9000/a?[redacted]") && !shown.contains("hunter2"), "{shown}");
}
