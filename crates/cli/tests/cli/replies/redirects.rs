//! FastAPI's redirects.

use serde_json::json;

use super::{Published, assert_says, data};
use crate::serve::http::{state, text};

#[tokio::test]
async fn a_read_and_a_write_keep_their_credential_and_their_tenant_on_the_same_origin() {
    let token = "headers.Authorization = 'Bearer the-apis-token'";
    let site = Published::start(|it| it.config("", &format!("{}, {token}", it.with_key()))).await;
    for (skill, method) in [("repos", "GET"), ("add_repo", "POST")] {
        let reply = site.http.say(&format!("{skill} X-Tenant=north")).await;
        let seen = json!({ "method": method, "tenant": "north", "is_signed_in": true });
        assert_eq!(data(&reply), &seen, "{reply}");
    }
}

#[tokio::test]
async fn a_read_that_ends_on_a_sign_in_page_fails() {
    let reply = Published::plain().await.http.say("account").await;
    assert_eq!(state(&reply), "FAILED");
    assert_says(&text(&reply), &["/login", "text/html"]);
}
