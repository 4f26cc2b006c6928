//! Every check can fail, and does so only for its own fault.

use duta_check::{CheckStatus, catalog};
use futures_util::stream::{self, StreamExt};

use crate::mock::Mock;
use crate::{check, failures, outcome};

/// The mock has no 0.3.
const NEED_V03: [&str; 3] = ["reach.strands", "reach.crewai", "reach.gemini"];

#[tokio::test(flavor = "multi_thread")]
async fn the_mock_is_sound_until_it_is_broken() {
    let report = check(&Mock::start("").await.options()).await;
    assert_eq!(failures(&report), NEED_V03, "{report:#?}");
    let report = check(&Mock::start("generation.none").await.options()).await;
    for of in catalog::all().filter(|it| it.id.starts_with("generation.")) {
        assert_eq!(
            outcome(&report, of.id).status(),
            CheckStatus::Pass,
            "{:#?}",
            outcome(&report, of.id)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_check_fails_the_mock_that_is_broken_for_it_and_shows_why() {
    let missed = stream::iter(catalog::all()).map(async |of| {
        let mut options = Mock::start(of.id).await.options();
        // Some of these cards name addresses that are not the mock's.
        options.is_card_only = of.id.starts_with("card.") || of.id == "reach.adk";
        let report = check(&options).await;
        let found = outcome(&report, of.id).decisive();
        let is_shown = ![&found.detail, &found.sent, &found.seen].iter().any(|it| it.is_empty());
        let is_caught = found.status == CheckStatus::Fail && is_shown && found.spec.contains('§');
        (!is_caught).then(|| format!("{}: {found:?}", of.id))
    });
    let missed: Vec<_> = missed.buffer_unordered(8).filter_map(async |it| it).collect().await;
    assert_eq!(missed, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistake_that_the_client_tolerates_is_still_reported() {
    for (mistake, id) in [("no zone", "reply.timestamps"), ("old state", "reply.names")] {
        let report = check(&Mock::start(mistake).await.options()).await;
        assert!(failures(&report).contains(&id), "{mistake}: {report:#?}");
    }
}

#[test]
fn ids_are_distinct() {
    let ids = std::collections::HashSet::<_>::from_iter(catalog::all().map(|check| check.id));
    assert_eq!(ids.len(), catalog::all().count());
}
