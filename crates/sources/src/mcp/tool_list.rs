//! Maintains the connection that lists a server's tools, and reconnects with backoff when it fails.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{ErrorCode, Implementation, SubscriptionFilter};
use rmcp::service::Subscription;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{ConnectionScope, Handshake, McpConnection};
use super::error::McpError;
use super::settings::McpSettings;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long a call waits for the next attempt to connect, and an attempt waits for a subscription.
const SHORT_WAIT: Duration = Duration::from_secs(3);
/// How long a list is kept at most. Listing also detects a server that hangs.
const LONGEST_TTL: Duration = Duration::from_secs(60);
const SHORTEST_TTL: Duration = Duration::from_secs(1);
const MAX_PAGES: usize = 1000;

#[derive(PartialEq)]
pub(super) struct ToolList {
    pub(super) server: Option<Implementation>,
    pub(super) instructions: Option<String>,
    pub(super) tools: Vec<Value>,
    /// Whether it speaks 2026-07-28, where state is kept behind handles and not in sessions.
    pub(super) is_sessionless: bool,
    /// Whether the pages ended at a cursor that had come before.
    repeats_a_cursor: bool,
}

#[derive(Clone)]
pub(super) enum ListerState {
    Connecting,
    Up(Arc<McpConnection>),
    Down(McpError),
}

pub(super) struct ToolLister {
    pub(super) settings: McpSettings,
    /// Notify this to have the tools listed again.
    pub(super) relist: Arc<Notify>,
    pub(super) changes: watch::Sender<()>,
    state: watch::Sender<ListerState>,
    listing: Mutex<Option<Arc<ToolList>>>,
}

impl ToolLister {
    pub(super) fn new(settings: McpSettings) -> Self {
        Self {
            settings,
            relist: Arc::default(),
            changes: watch::Sender::default(),
            state: watch::Sender::new(ListerState::Connecting),
            listing: Mutex::default(),
        }
    }

    pub(super) fn listing(&self) -> Option<Arc<ToolList>> {
        self.listing.lock().clone()
    }

    /// A receiver that changes on each list, and on each failure to get one.
    pub(super) fn changes_of_state(&self) -> watch::Receiver<ListerState> {
        self.state.subscribe()
    }

    /// The connection for a call, which waits for a restart that is under way or near.
    pub(super) async fn connection(&self) -> Result<Arc<McpConnection>, McpError> {
        let mut state = self.state.subscribe();
        let tried = state.wait_for(|state| match state {
            ListerState::Up(connection) => !connection.inbox.has_ended(),
            ListerState::Connecting => true,
            ListerState::Down(_) => false,
        });
        drop(timeout(SHORT_WAIT, tried).await);
        self.settled().await
    }

    pub(super) async fn settled(&self) -> Result<Arc<McpConnection>, McpError> {
        let mut state = self.state.subscribe();
        match state.wait_for(|state| !matches!(state, ListerState::Connecting)).await.as_deref() {
            Ok(ListerState::Up(connection)) => Ok(Arc::clone(connection)),
            Ok(ListerState::Down(error)) => Err(error.clone()),
            _ => Err(McpError::Disconnected),
        }
    }

    /// Opens another connection to the server.
    pub(super) async fn open(
        &self,
        handshake: Handshake,
        scope: ConnectionScope<'_>,
    ) -> Result<McpConnection, McpError> {
        McpConnection::open(&self.settings, handshake, scope, &self.relist).await
    }

    pub(super) async fn maintain(&self) {
        let mut pause = FIRST_PAUSE;
        loop {
            self.state.send_replace(ListerState::Connecting);
            let started = Instant::now();
            let Err(error) = self.run().await;
            let before = self.state.send_replace(ListerState::Down(error.clone()));
            let was_up = matches!(before, ListerState::Up(_));
            drop(before);
            if was_up && started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let (name, why) = (self.settings.endpoint.name(), error.for_operator());
            tracing::warn!(?why, "the MCP server {name} is tried again in {pause:?}");
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn run(&self) -> Result<Infallible, McpError> {
        let connection = Arc::new(self.connect().await?);
        let mut subscription = None;
        loop {
            // The subscription comes before the list, so that no change falls between the two.
            if subscription.is_none() {
                subscription = subscribe(&connection).await;
            }
            let (listing, ttl) = list(&connection, self.settings.limits.max_reply).await?;
            self.publish(listing);
            self.state.send_replace(ListerState::Up(Arc::clone(&connection)));
            let stale = async {
                // This pause bounds the rate of listing, however often the server announces a change.
                sleep(FIRST_PAUSE).await;
                tokio::select! {
                    _ = timeout(ttl, self.relist.notified()) => {}
                    () = subscription_ended(&mut subscription) => {}
                }
            };
            tokio::select! {
                error = connection.inbox.ended() => return Err(error),
                () = stale => {}
            }
        }
    }

    async fn connect(&self) -> Result<McpConnection, McpError> {
        let open = |handshake| self.open(handshake, ConnectionScope::Shared);
        let is_child = self.settings.is_child();
        match open(Handshake::Either).await {
            // Some older servers die of a request that they do not know.
            Err(McpError::Ended(..)) => open(Handshake::Initialize).await,
            // A new one that was slow to start has got both handshakes, and refused the second.
            Err(first @ McpError::Refused { .. }) if is_child => {
                open(Handshake::Discover).await.map_err(|_| first)
            }
            // That is how a server with only the older transport answers a `POST`.
            Err(first @ McpError::Status(400 | 404 | 405)) => {
                match open(Handshake::OverSse).await {
                    Err(McpError::Status(_)) => Err(first),
                    opened => opened,
                }
            }
            Ok(old) if is_child && old.handshake() == Handshake::Initialize => {
                let name = self.settings.endpoint.name();
                tracing::info!(
                    "the MCP server {name} is from before `server/discover`, so any complaint of \
                     that request is harmless"
                );
                Ok(old)
            }
            opened => opened,
        }
    }

    fn publish(&self, listing: ToolList) {
        let mut current = self.listing.lock();
        if current.as_deref() != Some(&listing) {
            if listing.repeats_a_cursor {
                let name = self.settings.endpoint.name();
                tracing::warn!(
                    "the MCP server {name} repeats a cursor, so its list may lack tools"
                );
            }
            *current = Some(Arc::new(listing));
            self.changes.send_replace(());
        }
    }
}

/// Subscribes to changes of the tools, as MCP 2026-07-28 requires. A server that offers no
/// subscription is still listed again from time to time.
async fn subscribe(connection: &McpConnection) -> Option<Subscription> {
    let tells = connection.peer().peer_info()?.capabilities.tools.as_ref()?.list_changed?;
    if !tells || connection.handshake() != Handshake::Discover {
        return None;
    }
    let mut filter = SubscriptionFilter::default();
    filter.tools_list_changed = Some(true);
    timeout(SHORT_WAIT, connection.peer().listen(filter)).await.ok()?.ok()
}

/// Waits for the end of `subscription`, if there is one. Its notifications go to the inbox.
async fn subscription_ended(subscription: &mut Option<Subscription>) {
    let Some(open) = subscription else { return std::future::pending().await };
    while let Ok(Some(_)) = open.next().await {}
    *subscription = None;
    sleep(SHORTEST_TTL).await;
}

/// All pages of the list, and how long it holds.
async fn list(connection: &McpConnection, limit: usize) -> Result<(ToolList, Duration), McpError> {
    let info = connection.peer().peer_info().ok_or(McpError::InvalidMessage)?;
    let (server, instructions) = (info.server_info.clone(), info.instructions.clone());
    let is_sessionless = connection.handshake() == Handshake::Discover;
    let mut listing = ToolList {
        server,
        instructions,
        is_sessionless,
        tools: Vec::new(),
        repeats_a_cursor: false,
    };
    let (mut params, mut ttl, mut room) = (json!({}), LONGEST_TTL, limit);
    let (mut cursors, mut listed) = (HashSet::new(), HashSet::new());
    // An empty cursor is a cursor since 2026-07-28. Many servers write one on their last page.
    let follows_empty = is_sessionless;
    for _ in 0..MAX_PAGES {
        let is_after_empty = params["cursor"] == "";
        // By this another Duta knows to list all of its skills, and none of its built-in ones.
        params["_meta"] = json!({ duta_types::hops::KEY: 1 });
        let mut page = match connection.request("tools/list", params).await {
            Err(McpError::Refused { code, .. })
                if is_after_empty && code == ErrorCode::INVALID_PARAMS.0 =>
            {
                return Ok((listing, ttl));
            }
            page => page?,
        };
        room = room.checked_sub(page.to_string().len()).ok_or(McpError::TooLarge(limit))?;
        let tools =
            page.get_mut("tools").and_then(Value::as_array_mut).ok_or(McpError::InvalidMessage)?;
        // A page that comes again brings nothing new.
        listing.tools.extend(tools.drain(..).filter(|tool| listed.insert(tool.to_string())));
        // The SDKs send zero when their user has set no value.
        if let Some(milliseconds @ 1..) = page["ttlMs"].as_u64() {
            ttl = Duration::from_millis(milliseconds).clamp(SHORTEST_TTL, ttl);
        }
        match page["nextCursor"].as_str().filter(|cursor| follows_empty || !cursor.is_empty()) {
            Some(cursor) if cursors.insert(cursor.to_owned()) => {
                params = json!({ "cursor": cursor });
            }
            repeated => {
                listing.repeats_a_cursor = repeated.is_some() && !is_after_empty;
                return Ok((listing, ttl));
            }
        }
    }
    Err(McpError::InvalidMessage)
}
