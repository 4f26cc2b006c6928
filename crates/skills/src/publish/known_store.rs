//! Keeps an agent's known skills in the store, where they outlast a restart and replicas share them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use duta_engine::store::StoredDocument;
use duta_engine::{StartContext, StartHook, Store};
use duta_types::Timestamp;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::agent::PublicationState;
use super::known::KnownSkills;

const COLLECTION: &str = "known-skills";
/// A document must have an end. If this one were purged, withheld skills would be published.
const RETENTION: Duration = Duration::from_hours(24 * 365 * 1000);
/// How long a slow store may hold up a change of the skills.
const STORE_WAIT: Duration = Duration::from_secs(10);

/// Where an agent's known skills are stored, and what was last seen there.
#[derive(Clone)]
pub(super) struct StoredCopy {
    /// An agent may outlive its server, and must not keep the database open then.
    store: Weak<dyn Store>,
    key: String,
    /// It is 0 while there is no document.
    version: u32,
    known: Arc<KnownSkills>,
}

/// Replaces what was taken as known when the sources loaded with what the store says.
pub(super) struct LoadAtStart(pub(super) Weak<Mutex<PublicationState>>);

#[async_trait]
impl StartHook for LoadAtStart {
    async fn start(&self, StartContext { store, agent, .. }: &StartContext) -> Result<(), String> {
        let Some(state) = self.0.upgrade() else { return Ok(()) };
        let (store, key) = (Arc::downgrade(store), format!("{COLLECTION}:{agent}"));
        let empty = StoredCopy { store, key, version: 0, known: Arc::default() };
        let copy = empty.read_again().await.map_err(|why| {
            format!("cannot read which skills the agent `{agent}` had before: {why}")
        })?;
        let known = (copy.version > 0).then(|| KnownSkills::clone(&copy.known));
        state.lock().adopt(copy, known);
        // A full disk must not stop the start. The agent's own task tries again, and logs why.
        if save(&state).await.is_err() {
            state.lock().unsaved.notify_one();
        }
        Ok(())
    }
}

/// Takes in what other replicas have stored since it was last read.
pub(super) async fn refresh(state: &Mutex<PublicationState>) -> Result<(), String> {
    let Some(last) = state.lock().stored.clone() else { return Ok(()) };
    let copy = last.read_again().await?;
    if copy.version != last.version {
        let mut state = state.lock();
        let mut known = KnownSkills::clone(&copy.known);
        known.fill_from(&state.history.known);
        state.adopt(copy, Some(known));
    }
    Ok(())
}

/// Stores the known skills if they have changed. If another replica was first, its version counts.
pub(super) async fn save(state: &Mutex<PublicationState>) -> Result<(), String> {
    for _ in 0..5 {
        let Some(next) = next_version(&state.lock()) else { return Ok(()) };
        if next.write().await? {
            state.lock().stored = Some(next);
            return Ok(());
        }
        refresh(state).await?;
    }
    Err("other replicas keep changing them".to_owned())
}

fn next_version(state: &PublicationState) -> Option<StoredCopy> {
    let (last, known) = (state.stored.as_ref()?, &state.history.known);
    let is_due = last.store.strong_count() > 0 && *last.known != *known;
    let next =
        || StoredCopy { version: last.version + 1, known: known.clone().into(), ..last.clone() };
    is_due.then(next)
}

impl StoredCopy {
    async fn read_again(&self) -> Result<Self, String> {
        let Some(store) = self.store.upgrade() else { return Ok(self.clone()) };
        let (version, known) = match in_time(store.document(&self.key)).await? {
            Some(it) => (it.version, serde_json::from_str(&it.json).map_err(|it| it.to_string())?),
            None => (0, KnownSkills::default()),
        };
        Ok(Self { version, known: Arc::new(known), ..self.clone() })
    }

    async fn write(&self) -> Result<bool, String> {
        let store = self.store.upgrade().ok_or("the store is closed")?;
        let now = Timestamp::now();
        let document = StoredDocument {
            key: self.key.clone(),
            collection: COLLECTION.to_owned(),
            version: self.version,
            time: now,
            expires: now.after(RETENTION),
            is_open: false,
            json: serde_json::to_string(&*self.known).map_err(|error| error.to_string())?,
        };
        in_time(store.put_documents(vec![document], Vec::new())).await
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, impl ToString>>) -> Result<T, String> {
    let result = timeout(STORE_WAIT, work).await.map_err(|_| "the store does not answer")?;
    result.map_err(|error| error.to_string())
}
