//! Requests through a proxy on loopback that answers by itself, and never dials.
//!
//! No public address is named. One that the allow list admits stands for it.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::{Connector, Egress, HostAddresses, HostLookup, Request, Response, UrlSource};

const ADMITTED: &str = "192.0.2.0/24";

/// Records the head of each request, in lower case.
struct Recorder {
    address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&heads);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                answer(BufReader::new(stream), &log).await.unwrap();
            }
        });
        Self { address, heads }
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().clone()
    }

    /// A connector that uses this as its proxy, apart from the hosts in `no_proxy`.
    fn connector(&self, scheme: &str, allow: &[&str], no_proxy: &str) -> Connector {
        let proxy = format!("{scheme}://me:p%40ss@{}", self.address);
        let matcher = Matcher::builder().all(proxy).no(no_proxy.to_owned()).build();
        let egress: Egress = allow.iter().map(|rule| rule.parse().unwrap()).collect();
        let connector = Connector::new(egress).unwrap().insecure();
        connector
            .resolving(Arc::new(Names::default()))
            .with_proxies(OutboundProxies(Some(Arc::new(matcher))))
    }
}

async fn answer(mut stream: BufReader<TcpStream>, log: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let mut head = String::new();
    if stream.fill_buf().await?.starts_with(&[5]) {
        head = socks_greeting(&mut stream).await?;
    }
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
    let status = match head.split_once("?to=") {
        _ if head.starts_with("CONNECT") => "403 Forbidden".to_owned(),
        Some((_, rest)) => format!("302 Found\r\nLocation: {}", rest.split(' ').next().unwrap()),
        None => "200 OK".to_owned(),
    };
    log.lock().push(head.to_lowercase());
    let reply = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    stream.write_all(reply.as_bytes()).await
}

/// The user, the password and the IPv4 address that a client of SOCKS 5 asks with (RFC 1928, 1929).
async fn socks_greeting(stream: &mut BufReader<TcpStream>) -> std::io::Result<String> {
    async fn counted(stream: &mut BufReader<TcpStream>) -> std::io::Result<String> {
        let mut bytes = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut bytes).await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
    let (_version, _methods) = (stream.read_u8().await?, counted(stream).await?);
    stream.write_all(&[5, 2]).await?;
    let (_version, user, password) =
        (stream.read_u8().await?, counted(stream).await?, counted(stream).await?);
    stream.write_all(&[1, 0]).await?;
    let mut request = [0; 10];
    stream.read_exact(&mut request).await?;
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(format!("socks {user}:{password} {:?} ", &request[4..8]))
}

#[derive(Debug, Default)]
struct Names {
    lookups: AtomicUsize,
}

impl HostLookup for Names {
    fn addresses<'a>(&'a self, host: &'a str) -> HostAddresses<'a> {
        let is_first = self.lookups.fetch_add(1, Ordering::Relaxed) == 0;
        let found: &[&str] = match host {
            "hook.test" => &["192.0.2.7"],
            "rebinding.test" if is_first => &["192.0.2.7"],
            "inside.test" | "rebinding.test" => &["198.51.100.1"],
            "mixed.test" => &["192.0.2.7", "198.51.100.1"],
            "here.test" => &["127.0.0.1"],
            _ => return Box::pin(async { Err(std::io::Error::other("no such name")) }),
        };
        Box::pin(async move { Ok(found.iter().map(|ip| ip.parse().unwrap()).collect()) })
    }
}

async fn get(
    connector: &Connector,
    url: &str,
    url_source: UrlSource,
) -> Result<Response, NetError> {
    connector.send(Request::get(url.parse().unwrap()).follow_redirects(), url_source).await
}

#[tokio::test]
async fn an_operator_s_or_allowed_name_is_left_to_the_proxy_which_gets_its_credentials() {
    let proxy = Recorder::start().await;
    let connector = proxy.connector("http", &["allowed.test"], "");
    get(&connector, "http://typed.test/a", UrlSource::Operator).await.unwrap();
    get(&connector, "http://allowed.test/a", UrlSource::Untrusted).await.unwrap();
    let heads = proxy.heads();
    assert!(heads[0].starts_with("get http://typed.test/a "), "{heads:?}");
    assert!(heads[1].starts_with("get http://allowed.test/a "), "{heads:?}");
    assert!(heads.iter().all(|head| head.contains("proxy-authorization: basic bwu6cebzcw==")));
}

#[tokio::test]
async fn an_untrusted_name_in_plain_http_is_sent_to_the_address_that_was_checked() {
    let proxy = Recorder::start().await;
    let connector = proxy.connector("http", &[ADMITTED], "192.0.2.7");
    let url = "http://rebinding.test:81/a";
    assert_eq!(get(&connector, url, UrlSource::Untrusted).await.unwrap().url().as_str(), url);
    let head = &proxy.heads()[0];
    assert!(head.starts_with("get http://192.0.2.7:81/a "), "{head}");
    assert!(head.contains("host: rebinding.test:81\r\n"), "{head}");

    let again = get(&connector, url, UrlSource::Untrusted).await.unwrap_err();
    assert_eq!((again.kind(), proxy.heads().len()), (NetErrorKind::Refused, 1));
}

#[tokio::test]
async fn https_and_grpc_ask_for_a_tunnel_by_name_and_a_failure_does_not_name_the_proxy() {
    let proxy = Recorder::start().await;
    let connector = proxy.connector("http", &[ADMITTED], "");
    let request = || Request::get("https://hook.test/a".parse().unwrap());
    for request in [request(), request().http2_only()] {
        let error = connector.send(request, UrlSource::Untrusted).await.unwrap_err();
        assert!(!error.may_have_arrived() && error.to_string().contains("through the proxy"));
        assert!(!error.to_string().contains(&proxy.address));
    }
    let is_tunnel = |head: &String| head.starts_with("connect hook.test:443 ");
    assert_eq!(proxy.heads().iter().filter(|head| is_tunnel(head)).count(), 2);
}

#[tokio::test]
async fn a_private_address_never_reaches_the_proxy_however_it_is_named() {
    let proxy = Recorder::start().await;
    for allow in [&[ADMITTED][..], &[ADMITTED, "proxy:*"]] {
        let connector = proxy.connector("http", allow, "");
        for host in ["198.51.100.1", "inside.test", "mixed.test", "here.test", &proxy.address] {
            for scheme in ["http", "https"] {
                let outcome =
                    get(&connector, &format!("{scheme}://{host}/"), UrlSource::Untrusted).await;
                assert_eq!(outcome.unwrap_err().kind(), NetErrorKind::Refused, "{host}");
            }
        }
    }
    assert!(proxy.heads().is_empty());

    let connector = proxy.connector("http", &[], "");
    let redirected =
        get(&connector, "http://typed.test/?to=http://inside.test/", UrlSource::Operator).await;
    assert_eq!((redirected.unwrap_err().kind(), proxy.heads().len()), (NetErrorKind::Refused, 1));
}

#[tokio::test]
async fn a_name_that_only_the_proxy_can_resolve_needs_the_operator_to_trust_the_proxy() {
    let proxy = Recorder::start().await;
    let wary = proxy.connector("http", &[], "");
    let error = get(&wary, "http://far.test/", UrlSource::Untrusted).await.unwrap_err();
    assert!(error.to_string().contains("`proxy:*`") && proxy.heads().is_empty(), "{error}");

    let trusting = proxy.connector("http", &[ADMITTED, "proxy:*"], "");
    for (index, url) in ["http://far.test/", "http://hook.test/"].into_iter().enumerate() {
        get(&trusting, url, UrlSource::Untrusted).await.unwrap();
        assert!(proxy.heads()[index].starts_with(&format!("get {url} ")));
    }
}

#[tokio::test]
async fn this_machine_and_the_hosts_in_no_proxy_are_dialled_directly_under_the_same_guard() {
    let (proxy, server) = (Recorder::start().await, Recorder::start().await);
    let named = format!("http://{}/", server.address.replace("127.0.0.1", "here.test"));
    for (allow, no_proxy, url, url_source) in [
        (&[][..], "", &format!("http://{}/", server.address), UrlSource::Operator),
        (&[], "here.test", &named, UrlSource::Operator),
        (&["127.0.0.1"], "", &named, UrlSource::Untrusted),
    ] {
        get(&proxy.connector("http", allow, no_proxy), url, url_source).await.unwrap();
    }
    let bypassing = proxy.connector("http", &["proxy:*"], "here.test");
    let refused = get(&bypassing, &named, UrlSource::Untrusted).await.unwrap_err();
    assert_eq!(refused.kind(), NetErrorKind::Refused);
    assert_eq!((proxy.heads().len(), server.heads().len()), (0, 3));
    assert!(server.heads().iter().all(|head| !head.contains("proxy-authorization")));
}

#[tokio::test]
async fn a_socks_proxy_is_asked_for_the_checked_address_and_keeps_its_credentials() {
    let proxy = Recorder::start().await;
    let connector = proxy.connector("socks5h", &[ADMITTED], "");
    get(&connector, "http://hook.test/a", UrlSource::Untrusted).await.unwrap();
    let head = &proxy.heads()[0];
    assert!(head.starts_with("socks me:p@ss [192, 0, 2, 7] get /a "), "{head}");
    assert!(head.contains("host: hook.test\r\n") && !head.contains("authorization"), "{head}");
}
