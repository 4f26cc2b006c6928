//! The system's resolver, kept from using up the threads that files and the store need too.
//!
//! A lookup blocks a thread, and cannot be stopped, for as long as its name server is silent.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

/// How many lookups one [`SystemResolver`] makes at once.
const MAX_LOOKUPS: usize = 32;

/// For the names that the operator gave.
pub(crate) static FOR_OPERATOR: LazyLock<SystemResolver> = LazyLock::new(SystemResolver::default);
/// For the names that callers and documents gave, which must not hold up the operator's.
pub(crate) static FOR_STRANGERS: LazyLock<SystemResolver> = LazyLock::new(SystemResolver::default);

type Answer = Result<Vec<IpAddr>, Arc<io::Error>>;

pub(crate) struct SystemResolver {
    resolve: fn(&str) -> io::Result<Vec<IpAddr>>,
    threads: Semaphore,
    /// The lookups under way. All who ask for a name meanwhile share one.
    pending: Mutex<HashMap<String, Arc<OnceCell<Answer>>>>,
}

impl Default for SystemResolver {
    fn default() -> Self {
        Self {
            resolve: |name| Ok((name, 0).to_socket_addrs()?.map(|it| it.ip()).collect()),
            threads: Semaphore::new(MAX_LOOKUPS),
            pending: Mutex::default(),
        }
    }
}

impl SystemResolver {
    pub(crate) async fn addresses(&'static self, name: &str) -> io::Result<Vec<IpAddr>> {
        let lookup = {
            let mut pending = self.pending.lock();
            pending.retain(|_, lookup| Arc::strong_count(lookup) > 1 && !lookup.initialized());
            Arc::clone(pending.entry(name.to_owned()).or_default())
        };
        let answer = lookup.get_or_init(|| self.look_up(name.to_owned())).await;
        answer.clone().map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }

    async fn look_up(&'static self, name: String) -> Answer {
        let thread = self.threads.acquire().await;
        let answer = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            (self.resolve)(&name)
        });
        Ok(answer.await.map_err(io::Error::other)??)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use futures_util::future::join_all;
    use parking_lot::RwLock;

    use super::*;

    static NAME_SERVER: RwLock<()> = RwLock::new(());
    static LOOKUPS: AtomicUsize = AtomicUsize::new(0);

    #[test]
    fn a_silent_name_server_leaves_threads_for_others_and_each_name_is_asked_for_once() {
        let resolve = |_: &str| {
            LOOKUPS.fetch_add(1, SeqCst);
            drop(NAME_SERVER.read());
            Ok(vec![[127, 0, 0, 1].into()])
        };
        let resolver = &*Box::leak(Box::new(SystemResolver { resolve, ..Default::default() }));
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.max_blocking_threads(MAX_LOOKUPS + 1).build().unwrap();
        let silence = NAME_SERVER.write();
        let names = Vec::from_iter((0..1000).map(|n| format!("host{}.invalid", n % 100)));
        let lookups = join_all(names.iter().map(|name| resolver.addresses(name)));
        let other_work = async {
            tokio::task::spawn_blocking(|| ()).await.unwrap();
            drop(silence);
        };
        let (answers, ()) = runtime.block_on(async { tokio::join!(biased; lookups, other_work) });
        assert!(answers.iter().all(Result::is_ok));
        assert_eq!(LOOKUPS.load(SeqCst), 100);
    }
}
