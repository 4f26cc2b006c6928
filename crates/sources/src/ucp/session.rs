//! What is stored of each checkout. The merchant sees one client, so it cannot keep callers apart.
//!
//! These documents are part of the stored format. They hold neither a caller's name nor a buyer's.

use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::store::StoredDocument;
use duta_engine::{DocumentStore, Failure, Turn, state_key};
use duta_types::Timestamp;
use serde::{Deserialize, Serialize};

const COLLECTION: &str = "ucp";
/// How long after its last change a checkout can be reached. UCP's own default is six hours.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// One checkout of one caller.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Session {
    /// The checkout's id at the merchant.
    pub(super) id: String,
    /// Whether AP2 has been negotiated for it. It can then never be completed without mandates.
    pub(super) needs_mandates: bool,
    /// The last purchase that was tried under mandates.
    pub(super) purchase: Option<String>,
    /// Until then, a call is changing it under mandates, and no other may.
    pub(super) locked_until: Option<Timestamp>,
    #[serde(skip)]
    version: u32,
}

/// The checkouts of one turn's caller.
pub(super) struct Sessions<'a> {
    turn: &'a Turn,
    pub(super) documents: DocumentStore,
}

impl Session {
    pub(super) fn is_locked(&self) -> bool {
        self.locked_until.is_some_and(|end| Timestamp::now() < end)
    }
}

impl<'a> Sessions<'a> {
    pub(super) fn of(turn: &'a Turn) -> Self {
        Self { turn, documents: turn.into() }
    }

    /// The caller's checkout with this `id`, or else the last that it created in this conversation.
    pub(super) async fn find(&self, id: Option<&str>) -> Result<Option<Session>, Failure> {
        match id {
            Some(id) => self.read(&self.key(id)).await,
            None => match self.read(&self.latest_key()).await? {
                Some(latest) => self.read(&self.key(&latest.id)).await,
                None => Ok(None),
            },
        }
    }

    /// Records that the caller has created the checkout `id`.
    pub(super) async fn create(&self, id: &str, needs_mandates: bool) -> Result<Session, Failure> {
        loop {
            let keys = [self.key(id), self.latest_key()];
            let (own, latest) = (self.read(&keys[0]).await?, self.read(&keys[1]).await?);
            let mut own = Session { id: id.to_owned(), ..own.unwrap_or_default() };
            own.needs_mandates |= needs_mandates;
            let latest = Session { id: id.to_owned(), ..latest.unwrap_or_default() };
            let next = keys.into_iter().zip([&own, &latest]).map(|(key, it)| document(key, it));
            if self.documents.put(next.collect()).await? {
                return Ok(Session { version: own.version + 1, ..own });
            }
        }
    }

    /// Makes `change` to the stored checkout, unless it returns false. `session` is brought up to date.
    pub(super) async fn change(
        &self,
        session: &mut Session,
        change: impl Fn(&mut Session) -> bool,
    ) -> Result<bool, Failure> {
        let key = self.key(&session.id);
        loop {
            let mut next = session.clone();
            if !change(&mut next) {
                return Ok(false);
            }
            if self.documents.put(vec![document(key.clone(), &next)]).await? {
                *session = Session { version: next.version + 1, ..next };
                return Ok(true);
            }
            *session = self.read(&key).await?.ok_or("The checkout is no longer kept.")?;
        }
    }

    async fn read(&self, key: &str) -> Result<Option<Session>, Failure> {
        let Some(stored) = self.documents.get(key).await? else { return Ok(None) };
        Ok(Some(Session { version: stored.version, ..serde_json::from_str(&stored.json)? }))
    }

    fn key(&self, id: &str) -> String {
        format!(
            "{COLLECTION}/{}",
            state_key(&[id, self.turn.caller().name(), self.turn.agent_name()])
        )
    }

    /// The key of the document that has only the id of the conversation's last checkout.
    fn latest_key(&self) -> String {
        format!("{COLLECTION}/latest-{}", self.turn.state_key())
    }
}

fn document(key: String, session: &Session) -> StoredDocument {
    let now = Timestamp::now();
    StoredDocument {
        key,
        collection: COLLECTION.to_owned(),
        version: session.version + 1,
        time: now,
        expires: now.after(KEPT_FOR),
        is_open: false,
        json: serde_json::to_string(session).expect("strings always serialise"),
    }
}
