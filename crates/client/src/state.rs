//! What a client's clones share, and how it retries a call: on the card's other interfaces, with a
//! fresher card, and after a wait.

use duta_net::Connector;
use duta_types::{Request, Response, Version};
use futures_util::StreamExt;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::card::Freshness;
use crate::extensions::ActivatedExtensions;
use crate::failover::RemoteAgent;
use crate::retry::{RetrySchedule, final_error, may_repeat};
use crate::turn_audit::task_of;
use crate::wire::{ResumableEvent, ResumableEvents, Transport};
use crate::{ClientBuilder, ClientError, ClientErrorExt, ClientErrorKind};

#[derive(Debug)]
pub(crate) struct ClientState {
    pub(crate) first: RemoteAgent,
    pub(crate) options: ClientBuilder,
    /// Whether its card came from the cache, and the agent was not asked.
    pub(crate) is_unconfirmed: bool,
    pub(crate) renewed: OnceCell<RemoteAgent>,
    pub(crate) connector: Connector,
    pub(crate) activated: ActivatedExtensions,
}

impl ClientState {
    pub(crate) fn peer(&self) -> &RemoteAgent {
        self.renewed.get().unwrap_or(&self.first)
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Response, ClientError> {
        let call = self.with_retries(&request, |transport| transport.call(request.clone()));
        self.audited(&request, call, task_of).await
    }

    /// Opens a stream and reads its first event, since a refusal may come in place of that.
    /// A subscription that brings none is `None`.
    pub(crate) async fn open(
        &self,
        request: Request,
        after: Option<&str>,
    ) -> Result<Option<(ResumableEvent, ResumableEvents)>, ClientError> {
        let call = self.with_retries(&request, |transport| open(transport, request.clone(), after));
        self.audited(&request, call, |opened| opened.as_ref()?.0.event.task_id()).await
    }

    async fn with_retries<'a, T, F: Future<Output = Result<T, ClientError>>>(
        &'a self,
        request: &Request,
        attempt: impl Fn(&'a Transport) -> F,
    ) -> Result<T, ClientError> {
        let mut retries = RetrySchedule::new(self.options.timing.retry_timeout);
        loop {
            let peer = self.peer();
            let error = match peer.with_failover(request, &attempt).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let card_changed = error.never_ran() && self.renew().await.card != peer.card;
            if !(card_changed || may_repeat(request, &error) && retries.wait(&error).await) {
                return Err(final_error(request, error));
            }
        }
    }

    /// An agent may have moved since its card was cached.
    async fn renew(&self) -> &RemoteAgent {
        if self.is_unconfirmed {
            let builder = &self.options;
            let reading = async || {
                let found = builder.find_card(&self.connector, Freshness::Confirmed).await?;
                builder.peer(&self.connector, found, &self.activated).await
            };
            if let Err(error) = self.renewed.get_or_try_init(reading).await {
                tracing::debug!(%error, "cannot read the card again");
            }
        }
        self.peer()
    }
}

async fn open(
    transport: &Transport,
    request: Request,
    after: Option<&str>,
) -> Result<Option<(ResumableEvent, ResumableEvents)>, ClientError> {
    let subscribes = matches!(&request, Request::SubscribeToTask(_));
    // A subscription that goes on from a generation may be silent until the task changes.
    let may_be_silent = transport.wire.version >= Version::V1_1
        && matches!(&request, Request::SubscribeToTask(it) if it.last_seen_generation.is_some());
    let opening = async {
        let mut events = transport.open(request, after).await?;
        Ok(events.next().await.transpose()?.map(|first| (first, events)))
    };
    if may_be_silent {
        return opening.await;
    } else if subscribes {
        return timeout(transport.snapshot_wait(), opening).await.unwrap_or(Ok(None));
    }
    let cut = "the stream ended before its first event";
    opening.await?.map(Some).ok_or_else(|| ClientError::new(ClientErrorKind::Unreachable, cut))
}
