//! Opens a connection: by TCP or through a proxy, and then with TLS if the scheme asks for it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use http::uri::Scheme;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tower_service::Service;

use crate::error::BoxError;
use crate::hooks::{CheckedHost, ServerRefused};
use crate::proxy::Proxy;
use crate::resolver::GuardedResolver;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With three probes, a peer that has vanished is noticed within a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Dialer(Arc<(Route, TlsConnector)>, Option<CheckedHost>);

enum Route {
    Direct(HttpConnector<GuardedResolver>),
    /// Through this proxy, which the dialer reaches.
    Proxied(Proxy, Dialer),
}

pub(crate) struct Stream {
    io: Box<dyn Io>,
    /// Whether it leads to a proxy that reads each request, and so needs its whole URL.
    is_to_proxy: bool,
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

impl Dialer {
    pub(crate) fn direct(resolver: GuardedResolver, tls: TlsConnector) -> Self {
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This one is shared among a host's addresses, so that a silent one leaves time for the next.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_keepalive_interval(Some(KEEP_ALIVE));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(KEEP_ALIVE * 2));
        Self(Arc::new((Route::Direct(tcp), tls)), None)
    }

    /// A dialer that goes through `proxy`, which this one reaches.
    pub(crate) fn through(self, proxy: Proxy, tls: TlsConnector) -> Self {
        Self(Arc::new((Route::Proxied(proxy, self), tls)), None)
    }

    pub(crate) fn checking(self, checked: Option<CheckedHost>) -> Self {
        Self(self.0, checked)
    }

    async fn dial(&self, target: Uri) -> Result<Stream, BoxError> {
        let ((route, tls), needs_tls) = (&*self.0, target.scheme() == Some(&Scheme::HTTPS));
        let checked = self.1.as_ref().filter(|it| it.is(target.host().unwrap_or_default()));
        if checked.is_some() && !needs_tls {
            return Err(ServerRefused("it must be verified, which needs https".to_owned()).into());
        }
        let stream = match route {
            Route::Direct(tcp) => Stream::new(tcp.clone().call(target.clone()).await?.into_inner()),
            Route::Proxied(proxy, dialer) if proxy.is_socks() || needs_tls => {
                proxy.tunnel(dialer.clone(), target.clone()).await?.into_inner()
            }
            Route::Proxied(proxy, dialer) => {
                let stream = dialer.clone().call(proxy.uri().clone()).await?.into_inner();
                Stream { is_to_proxy: true, ..stream }
            }
        };
        if !needs_tls {
            return Ok(stream);
        }
        let name = ServerName::try_from(bare_host(&target).to_owned())?;
        let stream = tls.connect(name, stream).await?;
        if let Some(CheckedHost { check, .. }) = checked {
            let chain = stream.get_ref().1.peer_certificates().filter(|chain| !chain.is_empty());
            let chain = chain.ok_or("it has no certificate")?.to_vec();
            check.check(target.port_u16().unwrap_or(443), &chain).await.map_err(ServerRefused)?;
        }
        Ok(Stream::new(stream))
    }
}

/// The host of `uri`, without the brackets of an IPv6 address.
pub(crate) fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

impl Service<Uri> for Dialer {
    type Response = TokioIo<Stream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let dialer = self.clone();
        Box::pin(async move {
            let dialed = tokio::time::timeout(CONNECT_TIMEOUT, dialer.dial(target)).await;
            Ok(TokioIo::new(dialed.map_err(|_| "operation timed out")??))
        })
    }
}

impl Stream {
    fn new(io: impl Io + 'static) -> Self {
        Self { io: Box::new(io), is_to_proxy: false }
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_to_proxy)
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match slices {
            // A `send` costs less than a `writev`, which goes through the kernel's file layer.
            [only] => self.poll_write(context, only),
            _ => Pin::new(&mut self.io).poll_write_vectored(context, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
