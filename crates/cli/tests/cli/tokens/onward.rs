//! Upstreams that are called in the caller's name.

use serde_json::{Value, json};

use super::{bearer, sent};
use crate::call::mock::*;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::{Provider, claims};
use crate::relay::Relay;
use crate::serve::http::{Http, message, state, text, until};
use crate::serve::scratch::Scratch;

/// A Duta agent that takes the tokens for `urn:NAME`.
struct Agent {
    served: Served,
    home: Shell,
}

impl Agent {
    async fn start(provider: &Provider, name: &str, source: &str) -> Self {
        let config = format!(
            "[[auth.issuers]]\nurl = '{}'\naudience = 'urn:{name}'\n\
             [[auth.api_keys]]\ncaller = 'other'\nkey = 'a-key-of-another-kind'\n\
             [[agents.a.sources]]\n{source}",
            provider.url
        );
        let home = Shell::new();
        Self { served: Served::config(&home, &config).await, home }
    }

    /// As the client `name`, it calls `url` with tokens for `urn:next`.
    async fn before(
        provider: &Provider,
        name: &str,
        (url, next): (&str, &str),
        keys: &str,
    ) -> Self {
        let source = format!(
            "upstream = '{url}'\n[agents.a.sources.oauth]\nissuer = '{}'\nclient_id = '{name}'\n\
             client_secret = '{name}-secret'\nresource = 'urn:{next}'\n{keys}",
            provider.url
        );
        Self::start(provider, name, &source).await
    }

    fn with(&self, token: &str) -> Http {
        Http::new(&self.served.url).with("authorization", &format!("Bearer {token}"))
    }
}

const EXCHANGE: &str = "grant = 'token_exchange'";

async fn user(provider: &Provider, name: &str, scope: &str) -> String {
    provider.mint(json!({ "sub": "user", "aud": format!("urn:{name}"), "scope": scope })).await
}

fn opening(state: &str, then: Then) -> axum::response::Response {
    sse(format!("data: {}\n\n", json!({ "task": task(state, &[]) })), then)
}

fn follow_up(id: &Value) -> Value {
    let mut message = message(json!({ "text": "more" }));
    message["taskId"] = id.clone();
    message
}

#[tokio::test]
async fn across_three_agents_the_last_sees_the_first_user_and_both_actors() {
    let provider = Provider::start().await;
    let report = "exec = ['printenv', 'DUTA_CALLER', 'DUTA_ACTORS']\n[agents.a.skills.run]\nscopes = ['read']";
    let third = Agent::start(&provider, "third", report).await;
    let by_id_jag = format!(
        "grant = 'id_jag'\ntarget = {{ issuer = '{}', client_id = 'second', client_secret = 'second-secret' }}",
        provider.url
    );
    let second = Agent::before(&provider, "second", (&third.served.url, "third"), &by_id_jag).await;
    let first = Agent::before(&provider, "first", (&second.served.url, "second"), EXCHANGE).await;
    let done = first.with(&user(&provider, "first", "read").await).say("hi").await["task"].take();
    assert_eq!(text(&done), format!("{}#user\n[\"second\",\"first\"]\n", provider.url));

    let refused =
        first.with(&user(&provider, "first", "write").await).say("hi").await["task"].take();
    assert_eq!(state(&refused), "FAILED");
}

#[tokio::test]
async fn a_drain_waits_for_a_read_that_needs_its_callers_token() {
    let provider = Provider::start().await;
    let mock = Mock::agent(&[REST], [opening("WORKING", Then::StayOpen)]).await;
    let source = format!(
        "upstream = '{}'\nread_only = true\noauth = {{ issuer = '{}', client_id = 'first', \
         client_secret = 'first-secret', resource = 'urn:next', {EXCHANGE} }}",
        mock.url, provider.url
    );
    let first = Agent::start(&provider, "first", &source).await;
    let http = first.with(&user(&provider, "first", "read").await);
    let id = http.begin("hi").await;
    until(async || !mock.calls().is_empty()).await;
    first.served.signal(rustix::process::Signal::TERM);
    // Any other read would have been left for the next start by then, and the server would be gone.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    assert_eq!(state(&http.get(&format!("/tasks/{id}")).await.json), "WORKING");
}

#[tokio::test]
async fn a_middle_agent_cannot_widen_a_request() {
    let provider = Provider::start().await;
    let mock = Mock::agent(&[REST], [opening("COMPLETED", Then::Close)]).await;
    let wanting = format!("{EXCHANGE}\nscopes = ['read', 'admin']");
    let first = Agent::before(&provider, "first", (&mock.url, "next"), &wanting).await;
    let token = user(&provider, "first", "read write").await;
    assert_eq!(state(&first.with(&token).say("hi").await["task"]), "COMPLETED");
    assert_eq!(sent(&mock), ["user", "urn:next", "read"]);
    assert!(!format!("{:?}", mock.seen()).contains(&token));

    for token in [&*user(&provider, "first", "write").await, "a-key-of-another-kind"] {
        assert_eq!(state(&first.with(token).say("hi").await["task"]), "REJECTED");
    }
    for name in ["greedy", "sly"] {
        let agent = Agent::before(&provider, name, (&mock.url, "next"), EXCHANGE).await;
        let failed =
            agent.with(&user(&provider, name, "read").await).say("hi").await["task"].take();
        assert!(state(&failed) == "FAILED" && text(&failed).contains("widened"), "{failed}");
    }
    assert_eq!(mock.calls().len(), 1);
}

#[tokio::test]
async fn a_loop_is_refused_the_first_time_round() {
    let (provider, back) = (Provider::start().await, Relay::start().await);
    let second = Agent::before(&provider, "second", (&back.url, "first"), EXCHANGE).await;
    let mut first =
        Agent::before(&provider, "first", (&second.served.url, "second"), EXCHANGE).await;
    first.served.kill().await;
    first.served = Served::start(&first.home, &format!("serve --public-url {}", back.url)).await;
    back.lead_to(&first.served.url);
    let failed = first.with(&user(&provider, "first", "read").await).say("hi").await["task"].take();
    assert!(state(&failed) == "FAILED" && text(&failed).contains("it is a loop"), "{failed}");
    assert_eq!(provider.grants().await.len(), 2);
}

#[tokio::test]
async fn follow_ups_and_cancels_go_in_the_caller_s_name_too() {
    let provider = Provider::start().await;
    // The same question twice would be taken for a follow-up that has yet to show, and polled.
    let asks = |question: &str| {
        let mut task = task("INPUT_REQUIRED", &[]);
        task["status"]["message"] = json!({ "parts": [{ "text": question }] });
        sse(format!("data: {}\n\n", json!({ "task": task })), Then::Close)
    };
    let canceled = || ok(task("CANCELED", &[]));
    let replies =
        [asks("which?"), asks("when?"), canceled(), opening("WORKING", Then::StayOpen), canceled()];
    let mock = Mock::agent(&[REST], replies).await;
    let first = Agent::before(&provider, "first", (&mock.url, "next"), EXCHANGE).await;
    let http = first.with(&user(&provider, "first", "read").await);
    let cancel = async |id: &str, calls| {
        http.call(&format!("POST /tasks/{id}:cancel"), "{}").await;
        until(async || mock.calls().len() == calls).await;
        assert_eq!(mock.lines()[calls - 1], "POST /tasks/t:cancel");
        assert_eq!(sent(&mock), ["user", "urn:next", "read"]);
    };
    let id = http.say("hi").await["task"]["id"].take();
    assert_eq!(state(&http.send(follow_up(&id)).await["task"]), "INPUT_REQUIRED");
    assert_eq!(claims(&bearer(&mock))["act"]["sub"], "first");
    cancel(id.as_str().unwrap(), 3).await;

    let id = http.begin("hi").await;
    until(async || mock.calls().len() == 4).await;
    cancel(&id, 5).await;
}

#[tokio::test]
async fn after_a_restart_a_task_waits_for_its_caller_s_token_and_no_message_is_sent_twice() {
    let provider = Provider::start().await;
    let begun =
        sse(format!("data: {}\n\n", json!({ "task": task("WORKING", &["a"]) })), Then::StayOpen);
    let mock = Mock::agent(&[REST], [begun, ok(task("COMPLETED", &["a", "b"]))]).await;
    let mut first = Agent::before(&provider, "first", (&mock.url, "next"), EXCHANGE).await;
    let token = user(&provider, "first", "read").await;
    let id = first.with(&token).begin("hi").await;
    until(async || {
        first.with(&token).get(&format!("/tasks/{id}")).await.json["artifacts"].is_array()
    })
    .await;
    first.served.kill().await;
    first.served = Served::start(&first.home, "serve").await;

    let http = first.with(&token);
    http.once(&id, "AUTH_REQUIRED").await;
    let done = http.send(follow_up(&id.into())).await["task"].take();
    assert_eq!((state(&done), &*text(&done)), ("COMPLETED", "ab"));
    assert_eq!(mock.lines(), ["POST /message:stream", "GET /tasks/t"]);
}

#[tokio::test]
async fn one_replica_goes_on_in_the_caller_s_name_with_a_task_that_another_began_before_it_died() {
    let (provider, database) = (Provider::start().await, Scratch::new().await);
    let replies = [opening("INPUT_REQUIRED", Then::Close), opening("COMPLETED", Then::Close)];
    let mock = Mock::agent(&[REST], replies).await;
    let mut first = Agent::before(&provider, "first", (&mock.url, "next"), EXCHANGE).await;
    first.served.kill().await;
    let replica = format!("serve --database '{}'", database.url());
    first.served = Served::start(&first.home, &replica).await;
    let second = Served::start(&first.home, &replica).await;

    let token = user(&provider, "first", "read").await;
    let id = first.with(&token).say("hi").await["task"]["id"].take();
    first.served.kill().await;
    first.served = second;
    let refused = first.with("a-key-of-another-kind").send(follow_up(&id)).await;
    assert_eq!(refused["error"]["code"], 404, "{refused}");
    assert_eq!(state(&first.with(&token).send(follow_up(&id)).await), "COMPLETED");
    assert_eq!(mock.calls().len(), 2);
    assert_eq!(sent(&mock), ["user", "urn:next", "read"]);
}
