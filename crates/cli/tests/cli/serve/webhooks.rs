//! Webhooks across a kill, and their signatures as another library reads them.

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::http::{Http, message, state};
use super::inbox::{Inbox, Post, kinds};
use super::signed::verdicts;
use crate::call::shell::Shell;
use crate::harness::Served;

pub(super) fn described(post: &Post, url: &str) -> Value {
    let headers = post.headers.keys().map(|name| (name.to_string(), post.header(name.as_str())));
    json!({ "url": url, "headers": Value::from_iter(headers), "body": str::from_utf8(&post.body).unwrap() })
}

#[tokio::test]
async fn a_receiver_that_is_down_while_duta_is_killed_gets_every_event_signed_and_in_order() {
    // Bound but not listening, so connections are refused and the port stays ours.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let url = format!("http://{address}/hook?who=é#here");
    let line = format!(
        "serve --exec \"sh -c 'for n in 1 2 3 4 5; do echo $n; sleep 0.05; done'\" --egress-allow {address}"
    );
    let shell = Shell::new();
    let served = Served::start(&shell, &line).await;
    let http = Http::new(&served.url);
    let configuration = json!({ "taskPushNotificationConfig": { "url": url } });
    let request =
        json!({ "message": message(json!({ "text": "go" })), "configuration": configuration });
    let streamed = http.events("POST /message:stream", request).await.rest().await;
    assert_eq!(state(&streamed.last().unwrap().1), "COMPLETED");
    let jwks = http.get("/.well-known/jwks.json").await.json;
    served.kill().await;

    let _served = Served::start(&shell, &line).await;
    let inbox = Inbox::on(socket.listen(16).unwrap());
    let posts = inbox.until("/hook", "COMPLETED").await;
    assert!(kinds(&posts).starts_with(&["SUBMITTED", "WORKING", "artifact"]));
    assert!(posts.iter().map(|post| &post.json).eq(streamed.iter().map(|(_, event)| event)));

    let dialled = inbox.url("/hook?who=%C3%A9");
    let genuine = verdicts(
        &jwks,
        "a2a-webhook",
        posts.iter().map(|post| described(post, &dialled)).collect(),
    )
    .await;
    let covers = r#"covers "@method" "@target-uri" "content-type" "content-digest" "idempotency-key" "@signature-params""#;
    assert_eq!(genuine, vec![covers; posts.len()]);
    let mut changed = described(&posts[0], &dialled);
    changed["body"] = "{}".into();
    let forged =
        verdicts(&jwks, "a2a-webhook", vec![changed, described(&posts[0], &inbox.url("/other"))])
            .await;
    assert!(
        forged.len() == 2 && forged.iter().all(|line| line.starts_with("refused")),
        "{forged:?}"
    );
}
