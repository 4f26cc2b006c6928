//! Lets whoever a reply is read for bound its memory, and see that its peer is alive.
//!
//! The meter is a task-local value, so it reaches every request that a piece of work makes, through
//! any client that is built on this crate.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;

/// A smaller body is not worth asking for.
const SMALL_BYTES: usize = 8 << 10;

tokio::task_local! {
    static METER: Meter;
}

/// Is told of the replies that are read for some piece of work.
pub trait ReadMeter: Send + Sync {
    /// Something has arrived.
    fn note_activity(&self);

    /// Resolves once there is room in memory for a reply of this many bytes.
    fn reserve(&self, bytes: usize) -> BoxFuture<'_, ()>;
}

/// A handle of a [`ReadMeter`], or of none. It does nothing once that meter has been dropped, since
/// a stream may outlive the work that opened it.
#[derive(Clone, Debug, Default)]
pub struct Meter(Option<Weak<dyn ReadMeter>>);

impl Meter {
    /// A handle of `meter`.
    pub fn new(meter: &Arc<impl ReadMeter + 'static>) -> Self {
        Self(Some(Arc::downgrade(meter) as _))
    }

    /// The meter whose [scope](Self::scope) this is called in.
    pub fn current() -> Self {
        METER.try_with(Self::clone).unwrap_or_default()
    }

    /// Has this meter count the replies to the requests that `work` sends.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        METER.scope(self, work)
    }

    /// Says that something has arrived.
    pub fn note_activity(&self) {
        self.upgrade().inspect(|meter| meter.note_activity());
    }

    /// Says that a reply has reached this many bytes, and waits until there is room for them.
    pub async fn note_bytes(&self, bytes: usize) {
        let Some(meter) = self.upgrade() else { return };
        meter.note_activity();
        if bytes > SMALL_BYTES {
            meter.reserve(bytes).await;
        }
    }

    fn upgrade(&self) -> Option<Arc<dyn ReadMeter>> {
        self.0.as_ref()?.upgrade()
    }
}
