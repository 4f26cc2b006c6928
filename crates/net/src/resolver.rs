//! Finds the addresses of a host that may be dialled.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tower_service::Service;

use crate::Egress;
use crate::address::is_localhost;
use crate::error::{BoxError, NoAllowedAddress};
use crate::lookup::{FOR_OPERATOR, FOR_STRANGERS, SystemResolver};

/// Finds a host's addresses, in place of the system's resolver.
pub trait HostLookup: std::fmt::Debug + Send + Sync {
    /// All the addresses of `host`.
    fn addresses<'a>(&'a self, host: &'a str) -> HostAddresses<'a>;
}

/// The result of a [`HostLookup`].
pub type HostAddresses<'a> = BoxFuture<'a, io::Result<Vec<IpAddr>>>;

/// A resolver that returns only the addresses that may be dialled. The default is for a name that
/// the operator gave.
#[derive(Clone, Default)]
pub(crate) struct GuardedResolver {
    pub(crate) lookup: Option<Arc<dyn HostLookup>>,
    /// The allow list, and the port if a rule mentions it.
    pub(crate) guard: Option<(Arc<Egress>, Option<u16>)>,
}

impl Service<Name> for GuardedResolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let Self { lookup, guard } = self.clone();
        Box::pin(async move {
            let system = if guard.is_some() { &FOR_STRANGERS } else { &FOR_OPERATOR };
            let mut found = addresses(lookup.as_deref(), system, name.as_str()).await?;
            if let Some((egress, port)) = guard {
                found.retain(|ip| egress.admits(*ip, port));
                if found.is_empty() {
                    return Err(NoAllowedAddress.into());
                }
            }
            Ok(Vec::from_iter(found.into_iter().map(|ip| SocketAddr::new(ip, 0))).into_iter())
        })
    }
}

pub(crate) async fn addresses(
    lookup: Option<&dyn HostLookup>,
    system: &'static SystemResolver,
    name: &str,
) -> io::Result<Vec<IpAddr>> {
    match lookup.filter(|_| !is_localhost(name)) {
        Some(lookup) => lookup.addresses(name).await,
        None => system.addresses(name).await,
    }
}
