//! Gitea, published from its own Swagger document.

use serde_json::{Value, json};

use super::{assert_says, call_in, data};
use crate::call::shell::Shell;
use crate::gitea::Gitea;
use crate::harness::Served;
use crate::serve::http::{Http, message, text};

pub(super) const ISSUES: u64 = 130;

/// A Gitea with the repository `ann/shop`, which has so many `issues`.
pub(super) async fn with_issues(shell: &Shell, issues: u64) -> Gitea {
    let gitea = Gitea::start(shell, &["ann"]).await;
    let api = gitea.api(0);
    assert_eq!(api.call("POST /user/repos", json!({ "name": "shop" })).await.status, 201);
    for number in 1..=issues {
        let issue = json!({ "title": format!("Issue {number}") });
        assert_eq!(api.call("POST /repos/ann/shop/issues", issue).await.status, 201);
    }
    gitea
}

pub(super) async fn published(shell: &Shell, gitea: &Gitea) -> Served {
    let (url, token) = (&gitea.url, &gitea.tokens[0]);
    let config = format!(
        "[[agents.git.sources]]\nopenapi = '{url}/swagger.v1.json'\nbase_url = '{url}/api/v1?token={token}'"
    );
    Served::config(shell, &config).await
}

fn numbers(reply: &Value) -> Vec<u64> {
    let issues = data(reply).as_array().unwrap_or_else(|| panic!("{reply}"));
    issues.iter().map(|issue| issue["number"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn all_issues_come_through_duta_pages_and_a_page_says_that_it_is_partial() {
    let shell = Shell::new();
    let gitea = with_issues(&shell, ISSUES).await;
    let (served, token) = (published(&shell, &gitea).await, &gitea.tokens[0]);
    let http = Http::new(&served.url);
    let list = async |more| http.say(&format!("issueListIssues owner=ann repo=shop {more}")).await;
    let sorted = |mut numbers: Vec<u64>| {
        numbers.sort_unstable();
        numbers
    };

    let whole = list("duta_pages=10").await;
    assert_eq!(sorted(numbers(&whole)), Vec::from_iter(1..=ISSUES));
    assert!(text(&whole).starts_with("This is the whole list. It has 130 items, from 5 pages."));

    // Gitea gives at most 50, whatever it is asked for.
    let mut page = list("limit=100").await;
    let mut seen = numbers(&page);
    for _ in 0..2 {
        assert!(text(&page).starts_with("This is not the whole list. It has 50 of 130 items."));
        assert_says(&text(&page), &["x-total-count: 130", "link: </api/v1/repos/ann/shop/issues?"]);
        assert!(!page.to_string().contains(token));
        page = http.say(call_in(&text(&page))).await;
        seen.extend(numbers(&page));
    }
    assert_says(&text(&page), &["the end of the list", "30 of 130"]);
    assert_eq!(sorted(seen), Vec::from_iter(1..=ISSUES));

    let one = http.say("issueGetIssue owner=ann repo=shop index=7").await;
    assert_eq!(serde_json::from_str::<Value>(&text(&one)).unwrap(), *data(&one));
}

#[tokio::test]
async fn a_key_that_a_go_api_reads_in_any_case_is_no_way_round_a_rule() {
    let shell = Shell::new();
    let gitea = with_issues(&shell, 0).await;
    let (url, token) = (&gitea.url, &gitea.tokens[0]);
    let config = format!(
        "[[agents.git.sources]]\nopenapi = '{url}/swagger.v1.json'\nbase_url = '{url}/api/v1?token={token}'\n\
         [agents.git.skills.repoEdit]\nallow = '!has(input.internal_tracker.enable_time_tracker) \
         || !input.internal_tracker.enable_time_tracker'"
    );
    let served = Served::config(&shell, &config).await;
    let (http, api) = (Http::new(&served.url), Http::new(&format!("{url}/api/v1")));
    let repository = format!("/repos/ann/shop?token={token}");
    let edit = async |tracker: Value| {
        let input = json!({ "owner": "ann", "repo": "shop", "has_issues": true, "internal_tracker": tracker });
        let call = message(json!({ "data": { "skill": "repoEdit", "input": input } }));
        http.call("POST /message:send", json!({ "message": call })).await.status
    };
    let is_on =
        async || api.get(&repository).await.json["internal_tracker"]["enable_time_tracker"] == true;
    assert_eq!(edit(json!({ "enable_time_tracker": false })).await, 200);
    assert_eq!(edit(json!({ "enable_time_tracker": true })).await, 403);
    for tracker in [
        json!({ "enable_time_tracker": false, "enable_time_trackeR": true }),
        json!({ "Enable_Time_Tracker": true }),
        json!({ "enable_time_trac\u{212a}er": true }),
    ] {
        assert_eq!((edit(tracker.clone()).await, is_on().await), (400, false), "{tracker}");
    }
    // Gitea itself does take such a key for the field.
    let direct = json!({ "has_issues": true, "internal_tracker": { "Enable_Time_Tracker": true } });
    api.call(&format!("PATCH {repository}"), direct).await;
    assert!(is_on().await);
}
