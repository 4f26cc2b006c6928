//! Redirects, and servers with only HTTP+SSE that cannot be used.

use axum::response::Response;

use super::*;
use crate::call::mock::{Mock, Then, closed_port, ok, sse, status, with_header};

fn moved(code: u16, to: &str) -> Response {
    with_header(status(code, Value::Null), "location", to)
}

/// What `--dry-run` says of the server at `/mcp` of `mock`, once that has given these replies.
async fn complaint(mock: &Mock, replies: impl IntoIterator<Item = Response>) -> String {
    replies.into_iter().for_each(|reply| mock.reply(reply));
    let (shell, url) = (Shell::new(), &mock.url);
    let source = format!("mcp = '{url}/mcp?key=s3cret'\nheaders = {{ X-Key = 's3cret' }}");
    shell.write("work/duta.toml", format!("[[agents.a.sources]]\n{source}"));
    let ran = shell.run("serve --dry-run").await;
    assert!(ran.code == 1 && !ran.stderr.contains("s3cret"), "{ran:?}");
    ran.stderr
}

#[tokio::test]
async fn a_redirect_on_the_server_s_own_origin_keeps_the_request_and_its_credentials() {
    for code in [301, 307, 308] {
        let mock = Mock::start().await;
        let said = complaint(&mock, [moved(code, "/mcp/"), ok(json!({}))]).await;
        assert!(said.contains("not valid MCP"), "{said}");
        let [first, second, ..] = &mock.calls()[..] else { panic!("{:?}", mock.lines()) };
        assert_eq!((&*second.line, &second.body), ("POST /mcp/?key=s3cret", &first.body));
        assert_eq!(second.header("x-key"), Some("s3cret"));
    }
}

#[tokio::test]
async fn a_redirect_that_cannot_be_used_is_named_by_its_target() {
    let mock = Mock::start().await;
    let said = complaint(&mock, [moved(302, "/login?key=s3cret")]).await;
    assert!(said.contains(&format!("HTTP 302 Found to {}/login;", mock.url)), "{said}");

    let (_socket, elsewhere) = closed_port();
    let said = complaint(&Mock::start().await, [moved(307, &elsewhere)]).await;
    assert!(said.contains("redirects") && said.contains(&elsewhere), "{said}");
}

#[tokio::test]
async fn a_server_with_only_http_sse_that_cannot_be_used_is_named_by_its_transport() {
    let other = Mock::start().await;
    for (endpoint, why) in [
        (Some(&*other.url), &*format!("its endpoint {}/ is on another origin", other.url)),
        (Some("/messages"), "its endpoint answered with HTTP 404"),
        (None, "its stream named no endpoint"),
    ] {
        let stream = match endpoint {
            Some(endpoint) => sse(format!("event: endpoint\ndata: {endpoint}\n\n"), Then::StayOpen),
            None => sse(": hello\n\n".to_owned(), Then::Close),
        };
        let replies = [status(405, Value::Null), status(405, Value::Null), stream];
        let said = complaint(&Mock::start().await, replies).await;
        assert!(said.contains("HTTP+SSE transport") && said.contains(why), "{said}");
    }
    assert!(other.seen().is_empty());

    let said = complaint(&other, []).await;
    assert!(said.contains("HTTP 404") && said.contains("/sse for HTTP+SSE"), "{said}");
}
