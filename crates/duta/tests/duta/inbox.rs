//! A receiver of webhooks, whose paths say how to answer.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use duta::EgressRule;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::http::{state, until};

/// Takes every post, but for these paths: `/slow…` waits for [`Inbox::mend`], `/down…` is 503 until
/// then, `/gone` is 410, and `/moved` redirects to `/elsewhere`.
#[derive(Clone)]
pub(crate) struct Inbox {
    address: String,
    posts: Arc<Mutex<Vec<Post>>>,
    mended: watch::Sender<bool>,
}

#[derive(Clone, Debug)]
pub(crate) struct Post {
    path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) json: Value,
}

impl Inbox {
    pub(crate) async fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    pub(crate) fn on(listener: TcpListener) -> Self {
        let address = listener.local_addr().unwrap().to_string();
        let inbox = Self { address, posts: Arc::default(), mended: watch::Sender::new(false) };
        let app = axum::Router::new().fallback(take).with_state(inbox.clone());
        tokio::spawn(async { axum::serve(listener, app).await });
        inbox
    }

    pub(crate) fn rule(&self) -> [EgressRule; 1] {
        [self.address.parse().unwrap()]
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) fn mend(&self) {
        self.mended.send_replace(true);
    }

    /// What has arrived under `path`, taken or not.
    pub(crate) fn posts(&self, path: &str) -> Vec<Post> {
        let posts = self.posts.lock().unwrap();
        posts.iter().filter(|post| post.path.starts_with(path)).cloned().collect()
    }

    /// The same, once the last of them reports `state`.
    pub(crate) async fn until(&self, path: &str, state: &str) -> Vec<Post> {
        until(async || self.posts(path).last().is_some_and(|last| last.kind() == state)).await;
        self.posts(path)
    }
}

impl Post {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// The state that it reports, or `artifact`.
    pub(crate) fn kind(&self) -> &str {
        if self.json.get("artifactUpdate").is_some() { "artifact" } else { state(&self.json) }
    }
}

pub(crate) fn kinds(posts: &[Post]) -> Vec<&str> {
    posts.iter().map(Post::kind).collect()
}

async fn take(State(inbox): State<Inbox>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let (path, json) = (uri.path(), serde_json::from_slice(&body).unwrap_or_default());
    inbox.posts.lock().unwrap().push(Post { path: path.to_owned(), headers, body, json });
    if path.starts_with("/slow") {
        drop(inbox.mended.subscribe().wait_for(|mended| *mended).await);
    }
    match path {
        "/gone" => StatusCode::GONE.into_response(),
        "/moved" => axum::response::Redirect::temporary("/elsewhere").into_response(),
        _ if path.starts_with("/down") && !*inbox.mended.borrow() => {
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
        _ => StatusCode::NO_CONTENT.into_response(),
    }
}
