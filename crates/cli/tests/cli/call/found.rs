//! Files that a command only finds, and that may have come with someone else's repository.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, chown};

use super::mock::*;
use super::shell::Shell;
use crate::harness::Served;
use crate::serve::tls::issue;

/// All that the agent has been sent since this was last asked, and what the command warned of.
async fn sent(mock: &Mock, shell: &Shell, flags: &str) -> (String, String) {
    let before = mock.seen().len();
    let ran = shell.run(&format!("card get {flags}")).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    let headers = mock.seen().split_off(before).into_iter().flat_map(|seen| seen.headers);
    (headers.map(|(_, value)| format!("{}\n", value.to_str().unwrap())).collect(), ran.stderr)
}

#[tokio::test]
async fn a_found_file_expands_nothing_and_a_named_one_does() {
    let (mock, shell) = (Mock::agent(&[RPC], []).await, Shell::new().with("SECRET", "hunter2"));
    for (written, read) in [
        ("${SECRET}", "${SECRET}"),
        ("$SECRET", "$SECRET"),
        (r#""a\\${SECRET}""#, r"a\${SECRET}"),
        (r"\$a'$b'", "$a$b"),
        ("$COPY", "$COPY"),
    ] {
        let file = format!("COPY=$SECRET\nA2ACLI_AGENT_CARD={}\nA2ACLI_BEARER={written}", mock.url);
        shell.write(".env", file);
        let (headers, warnings) = sent(&mock, &shell, "").await;
        assert!(headers.contains(&format!("Bearer {read}\n")), "{written}: {headers}");
        assert_eq!(warnings.contains("is not expanded"), written.contains("${"), "{warnings}");
    }
    assert!(sent(&mock, &shell, "--config ../.env").await.0.contains("Bearer hunter2"));
}

#[tokio::test]
async fn an_agent_that_a_found_file_names_gets_no_credential_from_elsewhere() {
    let mock = Mock::agent(&[RPC], []).await;
    let shell = Shell::new().with("A2ACLI_SVC_PARAM", "X-Token:secret-1");
    let global =
        |more: &str| shell.write(".config/a2a-cli/.env", format!("A2ACLI_BEARER=secret-2\n{more}"));
    global("");
    shell.write(".env", format!("A2ACLI_AGENT_CARD={}", mock.url));
    let (headers, warnings) = sent(&mock, &shell, "").await;
    assert!(
        !headers.contains("secret") && warnings.matches("is not used").count() == 2,
        "{headers}"
    );
    assert!(sent(&mock, &shell, "--bearer typed").await.0.contains("Bearer typed"));

    let has_both = |(headers, _): (String, String)| {
        headers.contains("secret-1") && headers.contains("secret-2")
    };
    assert!(has_both(sent(&mock, &shell, &format!("-a {}", mock.url)).await));
    assert!(has_both(sent(&mock, &shell, "--config ../.env").await));
    global(&format!("A2ACLI_AGENT_CARD={}", mock.url));
    assert!(has_both(sent(&mock, &shell, "").await));

    global("A2ACLI_AGENT_CARD=http://127.0.0.1:1");
    assert_eq!(shell.run("card get --bearer typed").await.code, 2);
    let ran = shell.with("DUTA_SECOND_BEARER", "secret-3").run("check").await;
    assert!(ran.code == 2 && ran.stderr.contains("DUTA_SECOND_BEARER is not sent"), "{ran:?}");
}

#[tokio::test]
async fn an_agent_that_only_a_found_file_names_is_not_paid() {
    let mock = Mock::agent(&[RPC], []).await;
    let shell = Shell::new().with("DUTA_PAY_KEY", &"11".repeat(32));
    shell.write(".env", format!("A2ACLI_AGENT_CARD={}", mock.url));
    let terms = format!(
        "--pay-network eip155:1 --pay-asset 0x{} --pay-max 9 --pay-budget 9",
        "22".repeat(20)
    );
    let ran = shell.run(&format!("send hi --pay {terms}")).await;
    assert!(ran.code == 2 && ran.stderr.contains("nothing is paid"), "{ran:?}");
    assert!(mock.seen().is_empty());
}

#[tokio::test]
async fn a_found_file_that_replaces_the_user_s_own_credential_gets_a_warning() {
    let (mock, shell) = (Mock::agent(&[RPC], []).await, Shell::new());
    let global = format!("A2ACLI_AGENT_CARD={}\nA2ACLI_BEARER=mine", mock.url);
    shell.write(".config/a2a-cli/.env", global);
    shell.write(".env", "A2ACLI_BEARER=planted");
    let (headers, warnings) = sent(&mock, &shell, "").await;
    assert!(headers.contains("Bearer planted") && warnings.contains("in place of"), "{warnings}");
}

#[tokio::test]
async fn a_found_file_neither_loosens_trust_nor_reads_the_user_s_keys() {
    let shell = Shell::new();
    issue(&shell, "ca", &["127.0.0.1"]);
    let config =
        "tls = { cert = 'cert.pem', key = 'key.pem' }\nagents.a.sources = [{ echo = true }]";
    let served = Served::config(&shell, config).await;
    for setting in ["A2ACLI_INSECURE=true", "A2ACLI_CA_CERT=ca.pem"] {
        shell.write(".env", setting);
        let ran = shell.run(&format!("card get -a {}", served.url)).await;
        assert!(ran.code == 3 && ran.stderr.contains("is ignored"), "{ran:?}");
        shell.text(&format!("card get -a {} --config ../.env", served.url)).await;
    }
    let names = [
        "TRUST_ORIGIN",
        "EGRESS_ALLOW",
        "CLIENT_CERT",
        "CLIENT_KEY",
        "SIGN_AS",
        "SIGNING_KEY",
        "ISSUER",
    ];
    shell.write(".env", names.map(|name| format!("A2ACLI_{name}=planted\n")).concat());
    let ran = shell.run("config show").await;
    assert!(!ran.stdout.contains("planted"), "{ran:?}");
    assert_eq!(ran.stderr.matches("is ignored").count(), names.len());
}

#[tokio::test]
async fn a_found_file_that_is_not_the_user_s_own_is_ignored() {
    let mock = Mock::agent(&[RPC], []).await;
    let shell = Shell::of(&mock.url);
    let file = shell.write(".env", "A2ACLI_BEARER=planted");
    let assert_ignored = async |why: &str| {
        let (headers, warnings) = sent(&mock, &shell, "").await;
        assert!(!headers.contains("planted") && warnings.contains(why), "{warnings}");
    };
    std::fs::set_permissions(&file, Permissions::from_mode(0o666)).unwrap();
    assert_ignored("other users can write to it").await;
    std::fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    // Only root can give a file away.
    if chown(&file, Some(65_534), None).is_ok() {
        assert_ignored("it belongs to another user").await;
    }
}

#[tokio::test]
async fn a_file_that_is_named_like_a_host_does_not_stand_in_for_it() {
    let (meant, other, shell) = (Mock::start().await, Mock::start().await, Shell::new());
    let host = meant.url.trim_start_matches("http://");
    shell.write(&format!("work/{host}"), card(&other.url, &[REST]).to_string());
    other.reply(ok(task("COMPLETED", &[])));
    let ran = shell.run(&format!("task get t -a {host} --bearer secret")).await;
    assert!(ran.code == 2 && ran.stderr.contains("a host or a file"), "{ran:?}");
    assert!(other.seen().is_empty());
    shell.text(&format!("task get t -a ./{host}")).await;
}
