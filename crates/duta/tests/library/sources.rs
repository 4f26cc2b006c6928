//! Each kind of source, published from Rust.

use duta::testing::TestAgent;
use duta::types::{ErrorKind, TaskState};
use duta::{
    Access, Agent, Client, Exec, Mcp, OpenApi, Policy, PublishError, Publisher, Server, Skill,
    SkillSettings, Skills, SourceError,
};

use crate::fixtures::{PetApi, serve, skill_ids, sums};

const TOKEN: &str = "pets-9f27c41be0d35a68";

#[tokio::test]
async fn an_api_an_mcp_server_a_command_and_functions_make_one_agent() {
    let api = PetApi::start().await;
    let tools = format!("{}/mcp", serve(sums()).await);
    let agent = Publisher::new()
        .name("Desk")
        .source(OpenApi::new(&api.document))
        .source(Mcp::url(tools).prefix("mcp_"))
        .source(Exec::new(["tr", "a-z", "A-Z"]).skill("shout"))
        .source(sums())
        .publish()
        .await
        .unwrap();
    assert!(agent.withheld().contains(&"mcp_reset".to_owned()));

    let client = Client::connect(serve(agent).await).await.unwrap();
    assert_eq!(client.card().name, "Desk");
    let text = async |call: &str| client.send(call).await.unwrap().text();
    assert!(text("list_pets").await.contains("Rex"));
    assert!(text("mcp_double value=4").await.contains('8'));
    assert_eq!(text(r#"{"skill": "shout", "input": "hello"}"#).await, "HELLO");
    assert_eq!(text("double value=21").await, "42");
    assert_eq!(text("reset").await, "cleared");
}

#[tokio::test]
async fn a_write_is_withheld_until_it_is_named_or_allowed() {
    let api = PetApi::start().await;
    let source = OpenApi::new(&api.document);

    let plain = Publisher::new().source(source.clone()).publish().await.unwrap();
    assert_eq!(skill_ids(&plain), ["list_pets"]);
    assert_eq!(plain.withheld(), ["add_pet"]);
    assert_eq!((&*plain.profile().name, &*plain.profile().version), ("Pets", "1.2"));

    let named = Publisher::new().source(source.clone()).configure("add_pet", SkillSettings::new());
    let allowed = Publisher::new().source(source.allow_writes(true));
    for publisher in [named, allowed] {
        let agent = TestAgent::start(publisher.publish().await.unwrap()).await;
        assert_eq!(agent.send("add_pet").await.text(), "added");
    }
}

#[tokio::test]
async fn a_credential_makes_a_source_private_and_is_redacted() {
    let api = PetApi::start().await;
    let source = OpenApi::new(&api.document).header("Authorization", format!("Bearer {TOKEN}"));
    assert!(!format!("{source:?}").contains(TOKEN));
    let agent = TestAgent::start(Publisher::new().source(source).publish().await.unwrap()).await;

    assert_eq!(agent.anonymous().send("list_pets").await.status.state, TaskState::AuthRequired);
    let text = agent.signed_in("ada", &[]).send("list_pets").await.text();
    assert!(text.contains("Rex") && !text.contains("null") && !text.contains(TOKEN), "{text}");
    assert!(!duta::redact(format!("sent {TOKEN}")).contains(TOKEN));
}

#[tokio::test]
async fn the_same_settings_apply_to_a_skill_of_any_source() {
    let api = PetApi::start().await;
    let settings = SkillSettings::new()
        .access(Access::new().scopes(["staff"]))
        .description("For staff.")
        .continue_url("https://example.com/next");
    let mut publisher = Publisher::new()
        .source(OpenApi::new(&api.document))
        .source(Exec::new(["cat"]).skill("repeat"))
        .source(sums())
        .configure("reset", SkillSettings::new().publish(false));
    for id in ["list_pets", "repeat", "double"] {
        publisher = publisher.configure(id, settings.clone());
    }
    let agent = publisher.publish().await.unwrap();
    assert_eq!(skill_ids(&agent), ["list_pets", "repeat", "double"]);
    assert!(agent.profile().skills.iter().all(|skill| skill.card.description == "For staff."));

    let agent = TestAgent::start(agent).await;
    for call in ["list_pets", r#"{"skill": "repeat", "input": "hi"}"#, "double value=1"] {
        let refused = agent.signed_in("bo", &[]).try_send(call).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::PermissionDenied, "{call}");
        let text = agent.signed_in("ada", &["staff"]).send(call).await.text();
        assert!(text.ends_with("Continue at https://example.com/next"), "{text}");
    }
}

#[tokio::test]
async fn a_function_keeps_the_scopes_in_its_code() {
    let functions = || {
        let policy = Policy::read_only().scopes(["staff"]);
        Skills::new("Vault", "").skill(Skill::new("open", "", policy, async |(): (), _| Ok("open")))
    };
    let agent =
        TestAgent::start(Publisher::new().source(functions()).publish().await.unwrap()).await;
    let refused = agent.signed_in("bo", &[]).try_send("open").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);

    let opened = Publisher::new().source(functions()).configure("open", Access::new().public(true));
    let error = opened.publish().await.unwrap_err().to_string();
    assert!(error.contains("set it in one place"), "{error}");
}

#[tokio::test]
async fn the_agent_and_its_selectors_add_to_a_function_s_own_policy() {
    let function = |id, policy| Skill::new(id, "", policy, async |(): (), _| Ok("done"));
    let own =
        Policy::read_only().scopes(["staff"]).allow("caller.subject != 'bo'".parse().unwrap());
    let functions = Skills::new("Vault", "")
        .skill(function("open", own))
        .skill(function("peek", Policy::read_only().public(false)));
    let publisher = Publisher::new()
        .source(functions)
        .access(Access::new().public(true).allow("caller.subject != 'cy'".parse().unwrap()))
        .configure("op*", Access::new().scopes(["vault"]));
    let agent = TestAgent::start(publisher.publish().await.unwrap()).await;
    let both = &["staff", "vault"][..];
    for (name, scopes) in [("ada", &both[..1]), ("ada", &both[1..]), ("bo", both), ("cy", both)] {
        let refused = agent.signed_in(name, scopes).try_send("open").await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::PermissionDenied, "{name} {scopes:?}");
    }
    assert_eq!(agent.signed_in("ada", both).send("open").await.text(), "done");
    assert_eq!(agent.anonymous().send("peek").await.status.state, TaskState::AuthRequired);
}

#[tokio::test]
async fn an_id_that_looks_like_a_selector_names_only_its_own_skill() {
    let skills = ["a*", "ab", "tag:x y"]
        .into_iter()
        .fold(Skills::new("Odd", ""), |all, id| all.read_only(id, "", async |(): ()| Ok(1)));
    let hidden = SkillSettings::new().publish(false);
    let publisher = Publisher::new().source(skills).configure("a*", hidden.clone());
    assert_eq!(skill_ids(&publisher.configure("tag:x y", hidden).publish().await.unwrap()), ["ab"]);
}

#[tokio::test]
async fn an_operation_that_is_new_since_the_last_start_is_withheld() {
    let api = PetApi::start().await;
    let start = async || {
        let source = OpenApi::new(&api.document).exclude(["add_pet"]);
        let agent = Publisher::new().source(source).publish().await.unwrap();
        let server = Server::new(agent.clone()).data_dir(api.directory.path().join("data"));
        server.service().await.unwrap().shut_down().await;
        agent
    };
    assert_eq!(skill_ids(&start().await), ["list_pets"]);
    let text = std::fs::read_to_string(&api.document).unwrap();
    let owners = r#""paths":{"/owners":{"get":{"operationId":"list_owners","responses":{}}},"#;
    std::fs::write(&api.document, text.replace(r#""paths":{"#, owners)).unwrap();
    let agent = start().await;
    assert_eq!(skill_ids(&agent), ["list_pets"]);
    assert_eq!(agent.withheld_as_new(), ["list_owners"]);
}

#[tokio::test]
async fn mistakes_are_refused_with_their_place() {
    let error = async |publisher: Publisher| publisher.publish().await.unwrap_err();
    let with_sums = || Publisher::new().source(sums());

    assert!(matches!(error(Publisher::new()).await, PublishError::NoSkills));
    let twice = error(with_sums().source(sums())).await;
    assert!(matches!(twice, PublishError::DuplicateSkill { index: 1, id, .. } if id == "double"));
    let misspelt = error(with_sums().configure("duble", Access::new())).await;
    assert_eq!(misspelt.to_string(), "there is no skill `duble`; did you mean `double`?");
    let example = SkillSettings::new().example(serde_json::json!({ "value": "many" }));
    let invalid = error(with_sums().configure("double", example)).await;
    assert!(matches!(invalid, PublishError::Skill { setting: Some("example"), .. }));
    let no_program = error(with_sums().source(Exec::new(["./no-such-program"]))).await;
    assert!(matches!(
        no_program,
        PublishError::Source { index: 1, error: SourceError::Unavailable(_), .. }
    ));
    let no_document = error(with_sums().source(OpenApi::new("no-such-document.yaml"))).await;
    assert!(matches!(no_document, PublishError::Source { error: SourceError::Document(_), .. }));
}
