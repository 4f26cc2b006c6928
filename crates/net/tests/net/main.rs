//! The connector, against servers on loopback.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::Request as Incoming;
use axum::routing::any;
use duta_net::{Connector, Egress, NetError, NetErrorKind, Request, UrlSource};
use futures_util::StreamExt;
use h2::Reason;
use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

/// `/show` describes the request, and `/302?URL` and `/307?URL` redirect.
async fn server() -> SocketAddr {
    let redirect = |status| {
        any(move |request: Incoming| async move {
            (status, [(header::LOCATION, request.uri().query().unwrap_or("").to_owned())])
        })
    };
    let show = |request: Incoming| async move {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, 1024).await.unwrap();
        format!("{} {body:?} {:?}", head.method, head.headers)
    };
    let zeros = || async {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&[0; 50_000]).unwrap();
        ([(header::CONTENT_ENCODING, "gzip")], gzip.finish().unwrap().repeat(2))
    };
    let app = Router::new()
        .route("/show", any(show))
        .route("/302", redirect(StatusCode::FOUND))
        .route("/307", redirect(StatusCode::TEMPORARY_REDIRECT))
        .route("/zeros", any(zeros))
        .route("/silent", any(std::future::pending::<()>));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, app).await });
    address
}

fn allowing(rules: &[&str]) -> Connector {
    Connector::new(Egress::new(rules.iter().map(|rule| rule.parse().unwrap()))).unwrap()
}

fn get(url: String) -> Request {
    Request::get(url.parse().unwrap())
}

fn signed_in(url: String) -> Request {
    let mut key = HeaderValue::from_static("secret-key");
    key.set_sensitive(true);
    get(url)
        .header(HeaderName::from_static("x-key"), key)
        .header(header::COOKIE, HeaderValue::from_static("secret-cookie"))
        .header(header::ACCEPT, HeaderValue::from_static("text/plain"))
        .follow_redirects()
}

async fn text(
    connector: &Connector,
    request: Request,
    url_source: UrlSource,
) -> Result<String, NetError> {
    let body = connector.send(request, url_source).await?.bytes(4096).await?;
    Ok(String::from_utf8(body.into()).unwrap())
}

fn outcome(result: Result<String, NetError>) -> (NetErrorKind, bool) {
    let error = result.unwrap_err();
    (error.kind(), error.may_have_arrived())
}

#[tokio::test]
async fn a_supplied_loopback_address_is_refused_even_with_a_connection_open_to_it() {
    let (port, connector) = (server().await.port(), allowing(&[]));
    for host in ["127.0.0.1", "localhost"] {
        let request = get(format!("http://{host}:{port}/show"));
        text(&connector, request.clone(), UrlSource::Operator).await.unwrap();
        let supplied = text(&connector, request, UrlSource::Untrusted).await;
        assert_eq!(outcome(supplied), (NetErrorKind::Refused, false));
    }
}

#[tokio::test]
async fn a_rule_with_a_port_opens_that_port_only() {
    let (open, closed) = (server().await, server().await);
    let connector = allowing(&[&open.to_string()]);
    for host in ["127.0.0.1", "localhost"] {
        let show = |at: SocketAddr| get(format!("http://{host}:{}/show", at.port()));
        text(&connector, show(open), UrlSource::Untrusted).await.unwrap();
        let other = text(&connector, show(closed), UrlSource::Untrusted).await;
        assert_eq!(outcome(other), (NetErrorKind::Refused, false));
    }
}

#[test]
fn only_http_and_https_pass_the_check() {
    let error =
        allowing(&[]).check(&"file:///a".parse().unwrap(), UrlSource::Operator).unwrap_err();
    assert_eq!(error.kind(), NetErrorKind::Refused);
}

#[tokio::test]
async fn a_redirect_is_not_followed_unless_asked() {
    let request = get(format!("http://{}/302?/show", server().await));
    assert_eq!(allowing(&[]).send(request, UrlSource::Operator).await.unwrap().status(), 302);
}

#[tokio::test]
async fn a_redirect_within_the_origin_keeps_its_trust_and_its_credentials() {
    let request = signed_in(format!("http://me:pw@{}/307?/show", server().await));
    let seen = text(&allowing(&[]), request, UrlSource::Operator).await.unwrap();
    assert!(seen.contains("text/plain"), "{seen}");
    assert!(["secret-key", "secret-cookie", "Basic bWU6cHc="].iter().all(|it| seen.contains(it)));
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_guarded_and_carries_no_credential() {
    let (a, b) = (server().await, server().await);
    let request = signed_in(format!("http://me:pw@{a}/307?http://me:pw@{b}/show"));
    let guarded = text(&allowing(&[]), request.clone(), UrlSource::Operator).await;
    assert_eq!(outcome(guarded), (NetErrorKind::Refused, true));
    let seen = text(&allowing(&[&b.to_string()]), request, UrlSource::Operator).await.unwrap();
    assert!(seen.contains("text/plain"), "{seen}");
    assert!(!seen.contains("secret") && !seen.contains("authorization"), "{seen}");
}

#[tokio::test]
async fn a_write_follows_a_307_and_no_302() {
    let (at, connector) = (server().await, allowing(&[]));
    let post = |status| {
        let url = format!("http://{at}/{status}?/show").parse().unwrap();
        Request::new(Method::POST, url).body("hi").follow_redirects()
    };
    let seen = text(&connector, post(307), UrlSource::Operator).await.unwrap();
    assert!(seen.starts_with(r#"POST b"hi""#), "{seen}");
    assert_eq!(connector.send(post(302), UrlSource::Operator).await.unwrap().status(), 302);
}

#[tokio::test]
async fn only_a_repeatable_request_is_sent_again_when_its_kept_connection_is_closed() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = get(format!("http://{}/", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            // It answers one request, and hangs up on the next.
            tokio::spawn(async move {
                let _ = socket.read(&mut [0; 1024]).await;
                socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await.unwrap();
                let _ = socket.read(&mut [0; 1024]).await;
            });
        }
    });
    let (connector, mut broken) = (allowing(&[]), 0);
    for _ in 0..20 {
        let read = text(&connector, request.clone().repeatable(), UrlSource::Operator).await;
        assert_eq!(read.unwrap(), "ok");
        broken +=
            usize::from(text(&connector, request.clone(), UrlSource::Operator).await.is_err());
    }
    assert!(broken > 0);
}

#[tokio::test]
async fn a_redirect_loop_ends() {
    let request = get(format!("http://{}/302?/302", server().await)).follow_redirects();
    let looped = text(&allowing(&[]), request, UrlSource::Operator).await;
    assert_eq!(outcome(looped), (NetErrorKind::Redirect, true));
}

#[tokio::test]
async fn every_member_of_gzip_is_read_and_the_limit_counts_decompressed_bytes() {
    let (request, connector) = (get(format!("http://{}/zeros", server().await)), allowing(&[]));
    let send = || connector.send(request.clone(), UrlSource::Operator);
    assert_eq!(send().await.unwrap().bytes(100_000).await.unwrap().len(), 100_000);
    let error = send().await.unwrap().bytes(99_999).await.unwrap_err();
    assert_eq!(error.kind(), NetErrorKind::TooLarge);
    let head =
        connector.send(Request::new(http::Method::HEAD, request.url), UrlSource::Operator).await;
    assert_eq!(head.unwrap().bytes(1).await.unwrap().len(), 0);
}

#[tokio::test]
async fn a_silent_peer_times_out_with_the_outcome_unknown() {
    let request = get(format!("http://{}/silent", server().await));
    let request = request.timeout(Duration::from_millis(50));
    let silent = text(&allowing(&[]), request, UrlSource::Operator).await;
    assert_eq!(outcome(silent), (NetErrorKind::Timeout, true));
}

#[tokio::test]
async fn an_error_says_whether_the_request_can_have_arrived_and_shows_no_secret() {
    // Bound but not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let request = get(format!("http://me:secret@{}/secret?secret", socket.local_addr().unwrap()));
    let unsent = text(&allowing(&[]), request.clone(), UrlSource::Operator).await;

    let listener = socket.listen(1).unwrap();
    tokio::spawn(async move { listener.accept().await.unwrap().0.read(&mut [0; 1024]).await });
    let cut = text(&allowing(&[]), request.clone(), UrlSource::Operator).await;

    assert!(!format!("{unsent:?} {cut:?} {request:?}").contains("secret"));
    assert_eq!(outcome(unsent), (NetErrorKind::Connect, false));
    assert_eq!(outcome(cut), (NetErrorKind::Broken, true));
}

#[tokio::test]
async fn a_reply_that_stalls_times_out_whether_it_is_read_whole_or_as_a_stream() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = get(format!("http://{}/", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").await.unwrap();
            open.push(stream);
        }
    });
    let (connector, request) = (allowing(&[]), request.timeout(Duration::from_millis(500)));
    let send = async || connector.send(request.clone(), UrlSource::Operator).await.unwrap();
    assert_eq!(send().await.bytes(99).await.unwrap_err().kind(), NetErrorKind::Timeout);
    let chunks = send().await.stream().map(|chunk| chunk.map_err(|error| error.kind()));
    assert_eq!(chunks.collect::<Vec<_>>().await, [Ok("half".into()), Err(NetErrorKind::Timeout)]);
}

#[tokio::test]
async fn a_url_s_user_becomes_basic_authentication_unless_a_header_is_set() {
    let (connector, address) = (allowing(&[]), server().await);
    let request = get(format!("http://me:p%40ss@{address}/show#part"));
    let shown = text(&connector, request.clone(), UrlSource::Operator).await.unwrap();
    assert!(shown.contains(r#""authorization": "Basic bWU6cEBzcw==""#), "{shown}");
    assert!(shown.contains(&format!(r#""host": "{address}""#)), "{shown}");

    let request = request.header(header::AUTHORIZATION, HeaderValue::from_static("Bearer own"));
    let shown = text(&connector, request, UrlSource::Operator).await.unwrap();
    assert!(shown.contains("Bearer own") && !shown.contains("Basic"), "{shown}");
}

#[tokio::test]
async fn a_write_in_http2_is_sent_again_only_if_the_peer_says_that_it_did_not_act() {
    for (reason, is_answered) in [(Reason::REFUSED_STREAM, true), (Reason::INTERNAL_ERROR, false)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let mut peer = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
            peer.accept().await.unwrap().unwrap().1.send_reset(reason);
            while let Some(Ok((_, mut respond))) = peer.accept().await {
                respond.send_response(http::Response::new(()), true).unwrap();
            }
        });
        let request = Request::new(Method::POST, url.parse().unwrap()).http2_only();
        assert_eq!(allowing(&[]).send(request, UrlSource::Operator).await.is_ok(), is_answered);
    }
}
