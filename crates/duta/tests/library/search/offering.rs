//! Whom a skill is shown to, and what a caller is told of one that it cannot call.

use duta::{Access, Publisher, SkillSettings, Skills, Upstream};

use super::*;
use crate::fixtures::{serve, sums};

#[tokio::test]
async fn a_caller_is_shown_only_what_it_may_use() {
    let api = Api::tracker().await;
    let restricted = SkillSettings::from(Access::new().scopes(["hr"])).id("salaries");
    let ada = as_ada(api.publisher().configure("payrollList", restricted)).await;
    for message in [
        "duta_search",
        r#"duta_search query="list pay""#,
        "list the payroll",
        "Salaries",
        "payrollList",
        r#"{"skill": "salarys"}"#,
    ] {
        let reply = said(&ada, message).await;
        assert!(!reply.contains("salaries") && !reply.contains("payroll ("), "{message}: {reply}");
    }
    for message in ["salaries", "salaries year=1", "salaries year=", "duta_describe skill=salaries"]
    {
        let reply = said(&ada, message).await;
        assert!(reply.contains("needs the scope \"hr\"") && !reply.contains("List sal"), "{reply}");
    }
    assert_eq!(found(&ada.signed_in("bo", &["hr"]), "payroll").await, ["salaries"]);

    let (text, _) = search(&ada.anonymous(), json!({ "query": "create an issue" })).await;
    assert!(!text.contains("issueCreate") && text.contains("who sign in"), "{text}");
}

#[tokio::test]
async fn a_call_of_a_withheld_renamed_or_miscased_skill_is_told_what_happened() {
    let api = Api::tracker().await;
    let publisher = Publisher::new()
        .source(api.source().exclude(["payrollList", "issueDelete"]))
        .configure("issueList", SkillSettings::new().id("list_issues"));
    let agent = as_ada(publisher).await;
    for (message, told) in [
        ("issueEdit id=1", "`issueEdit` is withheld: it has effects"),
        (r#"{"skill": "issueCreate"}"#, "`issueCreate` is withheld"),
        ("duta_describe skill=issueCreate", "`issueCreate` is withheld"),
        ("create an issue", "published no skill that changes anything"),
        ("issueList", "It is published as `list_issues`. Nothing was run."),
        ("ISSUEGET id=1", "write `issueGet`. Nothing was run."),
        (
            r#"{"skill": "payrollList"}"#,
            "There is no skill `payrollList`. Nothing was run. The near",
        ),
        (
            r#"{"skill": "issueDelete"}"#,
            "There is no skill `issueDelete`. Nothing was run. The near",
        ),
    ] {
        let reply = said(&agent, message).await;
        assert!(reply.contains(told), "{message}: {reply}");
    }

    let closed = Publisher::new().source(api.source()).access(Access::new().scopes(["staff"]));
    let reply = said(&as_ada(closed).await, "issueEdit id=1").await;
    assert!(reply.contains("no skill that you may use") && !reply.contains("issue"), "{reply}");
}

#[tokio::test]
async fn plain_text_stays_the_input_of_a_lone_skill() {
    let lone = Skills::new("One", "").read_only("repeat", "Repeats", async |text: String| Ok(text));
    let agent = TestAgent::start(lone).await;
    for message in ["duta_search", "duta_search query=repeat", "try duta_describe skill=a b"] {
        assert_eq!(said(&agent, message).await, message);
    }
    assert_eq!(found(&agent, "repeat").await, ["repeat"]);
}

#[tokio::test]
async fn plain_text_still_goes_to_an_upstream() {
    let lone = Skills::new("One", "").read_only("repeat", "Repeats", async |text: String| Ok(text));
    let upstream = Upstream::new(serve(lone).await);
    let agent = as_ada(Publisher::new().source(sums()).source(upstream)).await;
    assert_eq!(said(&agent, "duta_search query=double").await, "duta_search query=double");
    assert_eq!(found(&agent, "doubling").await, ["double"]);
}

#[tokio::test]
async fn an_agents_own_skill_wins_over_a_built_in_one() {
    let skills = sums().read_only("duta_search", "Mine", async |(): ()| Ok("mine"));
    assert_eq!(said(&TestAgent::start(skills).await, "duta_search").await, "mine");
}
