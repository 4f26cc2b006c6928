//! Applies a changed configuration, or a changed document, while the server runs. The new form is
//! loaded and checked beside the old one, and then takes its place. A file that is wrong can only
//! revoke credentials.

mod credentials;
mod narrowing;
mod running;
mod served;
mod watch;

use std::future::pending;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use duta_server::{Service, ServiceExt};
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::file::Config;
use crate::serving::ServedAgents;
use running::{ReloadCause, RunningServer};
use watch::ConfigWatch;

const CHECK_PERIOD: Duration = Duration::from_millis(500);
/// How long a reload that was asked for waits to learn which documents have changed. One that is
/// found later makes a reload of its own.
const CHANGE_CHECK_WAIT: Duration = Duration::from_secs(2);
/// How often a source that has failed to load, and has no document to watch, is tried again.
const RETRY_PERIOD: Duration = Duration::from_secs(30);

/// Applies the program's own settings, such as flags, to each new version of the file.
type Overrides = Box<dyn Fn(Config) -> Result<Config, String> + Send + Sync>;

/// Reads a server's file again whenever it changes, or a file or a document that it names does.
pub struct Reloader {
    file: Option<PathBuf>,
    overrides: Overrides,
    /// Whether the overrides admit anonymous callers.
    is_public: bool,
    signal: Option<Signal>,
}

/// What one check works on.
struct Following {
    /// `None` if there is no file to read again.
    watch: Option<ConfigWatch>,
    running: RunningServer,
    last_retry: Instant,
}

impl Reloader {
    /// A reloader that takes the file as it is. With no file, it follows only the documents.
    pub fn new(file: Option<PathBuf>) -> Self {
        Self { file, overrides: Box::new(Ok), is_public: false, signal: None }
    }

    /// Passes each new version through `overrides`. `is_public` says whether those admit anonymous
    /// callers, which must be known even when the file cannot be used.
    pub fn with_overrides(
        self,
        is_public: bool,
        overrides: impl Fn(Config) -> Result<Config, String> + Send + Sync + 'static,
    ) -> Self {
        Self { overrides: Box::new(overrides), is_public, ..self }
    }

    /// Also reloads at once on `signal`, whether or not anything has changed.
    pub fn on_signal(self, signal: Signal) -> Self {
        Self { signal: Some(signal), ..self }
    }

    /// Follows the file until `service` has stopped. `config` is what that was started with.
    pub fn spawn(self, service: &Service, agents: ServedAgents, config: &Config) {
        let following = Following {
            watch: self.file.map(|file| ConfigWatch::new(file, config)),
            running: RunningServer::new(
                service.clone(),
                agents,
                config,
                self.overrides,
                self.is_public,
            ),
            last_retry: Instant::now(),
        };
        tokio::spawn(service.engine().until_closed(follow(following, self.signal)));
    }
}

async fn follow(mut following: Following, mut signal: Option<Signal>) {
    let (stopped, mut is_asked) = (CancellationToken::new(), false);
    let _stop_on_drop = stopped.clone().drop_guard();
    loop {
        // Loading a large document takes seconds of CPU, in which an async thread would answer nobody.
        let stopped = stopped.clone();
        let checked = spawn_blocking(move || {
            Handle::current().block_on(stopped.run_until_cancelled(following.check(is_asked)));
            following
        });
        let Ok(checked) = checked.await else { return };
        following = checked;
        is_asked = match &mut signal {
            Some(signal) => timeout(CHECK_PERIOD, signal.recv()).await.is_ok(),
            None => {
                sleep(CHECK_PERIOD).await;
                false
            }
        };
    }
}

impl Following {
    /// Reloads if that `is_asked` for or anything has changed. This blocks its thread.
    async fn check(&mut self, is_asked: bool) {
        let began = Instant::now();
        self.running.note_what_is_served();
        let documents = self.running.documents();
        let checks =
            Vec::from_iter(documents.iter().map(|it| tokio::spawn(it.clone().check(is_asked))));
        if is_asked {
            let _ = timeout(CHANGE_CHECK_WAIT, join_all(checks)).await;
        }
        let has_new_file = self.watch.as_mut().is_some_and(|watch| watch.look(is_asked));
        // The file may be half written, so what else has changed waits for it.
        if !self.watch.as_ref().is_none_or(ConfigWatch::is_at_rest) {
            return;
        }
        let has_new_document = documents.iter().filter(|watch| watch.take_news()).count() > 0;
        let is_retry =
            self.last_retry.elapsed() > RETRY_PERIOD && self.running.has_unwatched_failure();
        let causes = [
            (is_asked, ReloadCause::Signal),
            (has_new_file, ReloadCause::File),
            (is_retry, ReloadCause::Retry),
            (has_new_document, ReloadCause::Document),
        ];
        if let Some((_, cause)) = causes.into_iter().find(|(holds, _)| *holds) {
            self.reload(cause).await;
        }
        if self.running.documents().iter().all(|watch| watch.is_at_rest()) {
            self.running.note_file_is_read(began);
        }
    }

    /// A newer version of the file takes the place of one that is still loading.
    async fn reload(&mut self, mut cause: ReloadCause) {
        loop {
            let text = self.watch.as_ref().map(ConfigWatch::text);
            tokio::select! {
                biased;
                () = self.running.reload(text, cause) => break,
                () = next_version(self.watch.as_mut()) => cause = ReloadCause::File,
            }
        }
        self.watch.iter_mut().for_each(|watch| watch.set_key_files(self.running.key_files.clone()));
        self.last_retry = Instant::now();
    }
}

async fn next_version(watch: Option<&mut ConfigWatch>) {
    let Some(watch) = watch else { return pending().await };
    loop {
        sleep(CHECK_PERIOD).await;
        if watch.look(false) {
            return;
        }
    }
}
