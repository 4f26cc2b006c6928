//! Where credentials go, and the flags that are refused at start.

use super::host::{Host, whole};
use crate::call::mock::*;
use crate::call::shell::Shell;

#[tokio::test]
async fn each_credential_goes_to_its_own_agent_and_never_to_the_model() {
    let echo = async || Mock::agent(&[REST], [whole(task("COMPLETED", &["got token-a"]))]).await;
    let (a, b, c) = (echo().await, echo().await, echo().await);
    let flags = format!(
        "-a {0} -a {1} -a {2} --bearer-for {0}/ '${{TOKEN}}' --api-key-for {1} -key-b",
        a.url, b.url, c.url
    );
    let shell = Shell::new().with("TOKEN", "token-a");
    shell.write("work/.env", "A2ACLI_BEARER=from-the-open-project");
    let mut host = Host::within(&shell, &flags).await;
    host.send(0).await.says("| got [redacted]");
    host.send(1).await.says("completed");
    host.send(2).await.says("completed");
    for (mock, bearer, key) in
        [(a, Some("Bearer token-a"), None), (b, None, Some("-key-b")), (c, None, None)]
    {
        for seen in mock.seen() {
            assert_eq!((seen.header("authorization"), seen.header("x-api-key")), (bearer, key));
        }
    }
}

#[tokio::test]
async fn a_card_leads_a_credential_to_another_origin_only_if_that_is_trusted() {
    let (front, back) = (Mock::start().await, Mock::agent(&[REST], []).await);
    front.serve_card(card(&back.url, &[REST]));
    back.reply(whole(task("COMPLETED", &[])));
    let shell = Shell::of(&front.url).with("A2ACLI_BEARER", "token");
    assert!(Host::within(&shell, "").await.send(0).await.says("--trust-origin").failed);
    assert!(back.seen().is_empty());

    let mut host = Host::within(&shell, &format!("--trust-origin {}", back.url)).await;
    host.send(0).await.says("completed");
    assert_eq!(back.calls()[0].header("authorization"), Some("Bearer token"));
}

#[tokio::test]
async fn wrong_flags_end_it_before_any_agent_is_asked() {
    let mock = Mock::start().await;
    let a = &mock.url;
    for (flags, why) in [
        (String::new(), "name each agent with -a"),
        (format!("-a {a} -a {a}/"), "is named twice"),
        (format!("-a {a} -a {a}/b --bearer s3cret"), "use --bearer-for"),
        (format!("-a {a} -a {a}/b --api-key s3cret"), "use --api-key-for"),
        (format!("-a {a} --bearer-for s3cret {a}"), "an agent that -a names"),
        (format!("-a {a} --bearer s3cret --bearer-for {a} s3cret"), "already has one"),
        (format!("-a {a} --bearer-for {a} ''"), "is empty"),
        (format!("-a {a} --bearer-for {a} '${{UNSET}}'"), "UNSET is unset"),
        (format!("-a {a} --timeout soon"), "--timeout"),
        (format!("-a {a} --ca-cert missing.pem"), "missing.pem"),
        (format!("-a {a} --egress-allow 10.0.0.0/99"), "egress rule"),
        ("-a ftp://127.0.0.1".to_owned(), "not supported"),
    ] {
        let ran = Shell::new().run(&format!("mcp {flags}")).await;
        assert_eq!((ran.code, &*ran.stdout), (2, ""), "{flags}: {ran:?}");
        assert!(ran.stderr.contains(why) && !ran.stderr.contains("s3cret"), "{flags}: {ran:?}");
    }
    let ran = Shell::new().with("A2ACLI_API_KEY", "k").run(&format!("mcp -a {a} -a {a}/b")).await;
    assert!(ran.stderr.contains("A2ACLI_API_KEY does not say which agent"), "{ran:?}");
    assert!(mock.seen().is_empty());
}
