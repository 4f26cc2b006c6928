//! No stream outlives its credential.

use duta::types::{ErrorKind, TaskState};
use duta::{ApiKey, Auth};
use duta_server::ServiceExt;
use serde_json::json;

use super::issuer::{Issuer, Key, now};
use super::{Visitor, lenient, no_lockout};
use crate::host::{Host, keys};
use crate::http::state;
use crate::puppet::Puppet;

#[tokio::test]
async fn a_stream_ends_when_its_token_expires_and_its_task_goes_on() {
    let issuer = Issuer::start().await;
    let host = Host::start(lenient(issuer.auth())).await;
    // A busy machine may need more than one try to open them all in time.
    let mut seconds = 2;
    let (visitor, streams) = loop {
        let token = issuer.token(json!({ "sub": seconds.to_string(), "exp": now() + seconds }));
        let visitor = Visitor::bearing(&host, &token).await;
        match visitor.hold().await {
            Some(streams) => break (visitor, streams),
            None => seconds *= 2,
        }
        assert!(seconds < 100, "no stream opens");
    };
    streams.assert_ended("the token has expired").await;
    visitor.assert_refused("who", ErrorKind::Unauthenticated).await;
    let renewed =
        Visitor::bearing(&host, &issuer.token(json!({ "sub": seconds.to_string() }))).await;
    let tasks = renewed.clients[0].list_tasks(Default::default()).await.unwrap().tasks;
    assert_eq!(tasks.iter().filter(|task| task.status.state == TaskState::Working).count(), 7);
}

#[tokio::test]
async fn a_stream_ends_when_its_issuer_withdraws_the_key() {
    let issuer = Issuer::start().await;
    let host = Host::start(lenient(issuer.auth())).await;
    let streams = Visitor::bearing(&host, &issuer.token(json!({}))).await.hold().await.unwrap();
    let next = Key::new("second");
    issuer.state.lock().keys = vec![next.public()];
    let token = next.sign(json!({}), &issuer.claims(json!({})));
    Visitor::bearing(&host, &token).await.assert_answered("hello", "hello").await;
    streams.assert_ended("not one of its issuer's").await;
}

#[tokio::test]
async fn a_stream_ends_when_its_key_or_a_scope_is_removed_and_others_go_on() {
    let puppet = Puppet::new();
    let with_c = |auth: Auth| auth.api_key(ApiKey::new("c", "key of c"));
    let host = Host::start(puppet.server().auth(with_c(keys())).request_limits(no_lockout())).await;
    // Duta's client would resume the narrowed stream by itself, as its key is still good.
    let follow = async |caller| {
        let http = host.http_as(caller);
        http.events(&format!("GET /tasks/{}:subscribe", http.begin("hold").await), "").await
    };
    let (mut kept, mut narrowed) = (follow("c").await, follow("a").await);
    let removed = Visitor::bearing(&host, "key of b").await.hold().await.unwrap();

    let auth = with_c(Auth::default().api_key(ApiKey::new("a", "key of a")));
    host.service.state().replace_auth(auth).unwrap();
    assert!(narrowed.rest().await.pop().unwrap().1.to_string().contains("no longer grants"));
    removed.assert_ended("not valid").await;
    (0..9).for_each(|_| puppet.release());
    assert_eq!(state(&kept.rest().await.pop().unwrap().1), "COMPLETED");
}

#[tokio::test]
async fn a_stream_that_needed_no_credential_ends_when_one_is_needed() {
    let host = Host::start(lenient(Auth::default())).await;
    let streams = Visitor::new(&host.url, None).await.hold().await.unwrap();
    host.service.state().replace_auth(keys()).unwrap();
    streams.assert_ended("needs sign-in").await;
    host.service.state().replace_auth(Auth::default()).unwrap();
    assert_eq!(host.http.get("/tasks").await.status, 401, "the last key's removal opens nothing");
}
