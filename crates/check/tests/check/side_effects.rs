//! What a run sends to the agent, and what it leaves behind.

use duta_check::{CheckOptions, CheckStatus, IncompleteReason};
use duta_client::Client;

use crate::mock::Mock;
use crate::{RecordingObserver, check, check_with, outcome};

#[tokio::test]
async fn it_says_what_it_will_send_keeps_to_that_and_leaves_nothing_running() {
    let (mock, observer) = (Mock::start("safety.webhook").await, RecordingObserver::default());
    let report = check_with(&mock.options(), &observer).await;
    let told = observer.0.lock();
    let announced = told.iter().position(|it| it.contains("up to 21 real messages: `hello`"));
    assert!(announced.unwrap() < told.iter().position(|it| it.contains("SendMessage")).unwrap());
    assert!(report.messages <= 21 && report.requests < 80, "{report:?}");

    let state = mock.state.lock();
    assert_eq!(report.messages, state.calls.iter().filter(|it| it.starts_with("Send")).count());
    assert!(state.tasks.iter().any(|it| it.json["status"]["state"] == "TASK_STATE_CANCELED"));
    assert!(state.tasks.iter().all(|it| it.json["status"]["state"] != "TASK_STATE_WORKING"));
    assert!(state.webhooks.is_empty() && report.notes.is_empty());
}

#[tokio::test]
async fn it_cleans_up_when_it_is_interrupted() {
    let mock = Mock::start("").await;
    let has_open_task =
        || mock.state.lock().calls.iter().filter(|it| *it == "SubscribeToTask").count() > 1;
    let interrupted = async {
        while !has_open_task() {
            tokio::task::yield_now().await;
        }
    };
    let report =
        duta_check::run(&mock.options(), &RecordingObserver::default(), interrupted).await.unwrap();
    assert_eq!(report.notes, ["Not all was checked: the check was interrupted"]);
    assert_eq!(
        mock.state.lock().tasks.last().unwrap().json["status"]["state"],
        "TASK_STATE_CANCELED"
    );
}

#[tokio::test]
async fn with_the_card_only_it_calls_nothing_and_passes_nothing_that_it_did_not_see() {
    let mock = Mock::start("").await;
    let report = check(&duta_check::CheckOptions { is_card_only: true, ..mock.options() }).await;
    assert_eq!(mock.state.lock().calls, [""; 0]);
    let passed =
        report.outcomes.iter().filter(|it| it.status() == CheckStatus::Pass).map(|it| it.check.id);
    assert_eq!(Vec::from_iter(passed.filter(|id| !id.starts_with("card."))), ["reach.foundry"]);
    assert_eq!(outcome(&report, "send.answers").detail(), "only the card was asked for");
}

#[tokio::test]
async fn without_the_credential_that_an_agent_needs_its_checks_are_skipped() {
    let mock = Mock::start("").await;
    let report =
        check(&duta_check::CheckOptions::new(duta_client::Client::builder(&mock.url))).await;
    assert_eq!(outcome(&report, "signin.required").status(), CheckStatus::Pass);
    for id in ["interface.answers", "send.answers", "task.get", "error.parse"] {
        let outcome = outcome(&report, id);
        assert!(
            outcome.status() == CheckStatus::Skip && outcome.detail().contains("--bearer"),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn a_credential_does_not_follow_the_card_to_another_origin() {
    let (named, other) = (Mock::start("").await, Mock::start("").await);
    named.state.lock().advertised.clone_from(&other.url);
    let report = check(&named.options()).await;
    assert!(outcome(&report, "interface.answers").detail().contains("--trust-origin"));
    assert_eq!(other.state.lock().calls, [""; 0]);
}

#[tokio::test]
async fn a_run_that_reaches_nothing_says_so_unless_the_card_asks_for_sign_in() {
    let (declared, silent) = (Mock::start("").await, Mock::start("signin.declared").await);
    let anonymous = |mock: &Mock| CheckOptions::new(Client::builder(&mock.url));
    let expired = Client::builder(&declared.url).bearer("expired");
    for (options, incomplete) in [
        (anonymous(&declared), None),
        (anonymous(&silent), Some(IncompleteReason::AccessDenied)),
        (
            CheckOptions { is_signed_in: true, ..CheckOptions::new(expired) },
            Some(IncompleteReason::AccessDenied),
        ),
    ] {
        assert_eq!(check(&options).await.incomplete, incomplete);
    }
    silent.state.lock().advertised.clone_from(&declared.url);
    assert_eq!(check(&silent.options()).await.incomplete, Some(IncompleteReason::NothingAnswered));
}
