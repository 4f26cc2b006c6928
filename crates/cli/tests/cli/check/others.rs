//! The verdicts on agents that are built with others' SDKs. Each failure here has been held against the
//! section that its check cites, and the comment says what the agent does.

use duta_types::{Binding, Version};

use super::Checked;
use crate::call::shell::Shell;
use crate::interop::sdk::{Language, Running, Sdk};

/// None of them has sign-in, and each takes a repeated message for a new one.
const OF_ALL: [&str; 1] = ["safety.repeat"];

/// `wanted` is what fails for an echo. A question or a bare reply may fail those, and one of `more`.
async fn verdict(language: Language, release: Version, role: &str, wanted: &[&str], more: &[&str]) {
    let sdk = Sdk { language, release, binding: Binding::JsonRpc, version: release };
    let mut agent = Running::start(&mut sdk.program(role));
    let shell = Shell::of(&agent.url().await);
    let mut wanted = [wanted, &OF_ALL].concat();
    wanted.sort_unstable();
    for message in ["hello", "ask", "reply"] {
        let checked = Checked::of(&shell, &format!("-m {message} --ignore reach")).await;
        let mut failed = checked.ids("fail");
        // Two tasks may end in one millisecond, and then any order is right.
        if language == Language::Rust && role == "agent" {
            failed.remove("list.order");
        }
        // On a busy machine the cancel may meet the end of an echo, and an SDK may then get it wrong.
        // The task of a question is still waiting, so the check holds there.
        if message == "hello" {
            failed.remove("cancel.running");
        }
        let shown = Vec::from_iter(checked.with("fail"));
        assert!(
            failed.iter().all(|id| wanted.contains(&&**id) || more.contains(&&**id)),
            "{message}: {failed:?}"
        );
        if message == "hello" {
            assert_eq!(Vec::from_iter(failed), wanted);
            assert!(checked.ids("pass").len() >= 35);
            assert_eq!(checked.code == 1, shown.iter().any(|it| it["level"] == "must"));
        }
    }
}

#[tokio::test]
async fn python() {
    let wanted = [
        "card.cache-control",  // It sends only an ETag.
        "privacy.list",        // Anyone lists everyone's tasks.
        "safety.webhook",      // It stores a webhook at any address.
        "version.unsupported", // On gRPC it serves version 99.0.
    ];
    verdict(Language::Python, Version::V1_0, "agent", &wanted, &[]).await;
}

#[tokio::test]
async fn old_python() {
    let wanted = [
        "reply.envelope", // It leaves out an id that must be null.
        "safety.webhook",
    ];
    // On a busy machine the cancel may also meet the end of the turn that asks the question.
    verdict(Language::Python, Version::V0_3, "agent", &wanted, &["cancel.running"]).await;
}

#[tokio::test]
async fn js() {
    let wanted = [
        "card.old-readers", // This agent serves 0.3, and a card that only 1.0 can read.
        "error.params",     // It runs a message with no parts.
        "error.request",    // It answers -32602 to a request with no method.
        "privacy.list",
        "safety.webhook",
        "version.patch", // It refuses 1.0.7.
    ];
    // This agent's own code throws when a task that has asked a question is canceled.
    verdict(Language::Js, Version::V1_0, "agent", &wanted, &["cancel.running"]).await;
}

#[tokio::test]
async fn old_js() {
    let wanted = [
        "card.shape", // This agent leaves preferredTransport to its default, which §5.6.1 forbids.
        "safety.webhook",
    ];
    verdict(Language::Js, Version::V0_3, "agent", &wanted, &[]).await;
}

/// It also lists the oldest task first.
#[tokio::test]
async fn rust() {
    let wanted = [
        "capability.extended-card", // It answers -32007 where none is declared.
        "card.revalidation",        // It ignores If-None-Match.
        "error.params",
        "list.artifacts", // It lists them unasked.
        "privacy.list",
        "version.unsupported", // On HTTP+JSON and gRPC it serves version 99.0.
    ];
    // It leaves two required fields out of an empty list, and finds no waiting task to subscribe to.
    verdict(
        Language::Rust,
        Version::V1_0,
        "agent",
        &wanted,
        &["list.answers", "subscribe.opening"],
    )
    .await;
}

#[tokio::test]
async fn a2a_protocol_server() {
    verdict(Language::Rust, Version::V1_0, "other", &["privacy.list"], &[]).await;
}
