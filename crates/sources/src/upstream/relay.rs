//! One turn: sending its message on, and relaying the upstream's events until its task settles.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use duta_client::{Client, ClientBuilder, ClientError, ClientErrorKind, Events};
use duta_engine::{Failure, Outcome, Turn};
use duta_types::{
    Artifact, Content, ErrorKind, Incurred, Message, Metadata, Part, StreamResponse, TaskState,
    TaskStatus,
};

use super::fault::{is_refusal, unreached};
use super::forward::{self, Bookmark, own_id};
use super::link::Link;
use super::mirror::Mirror;
use super::onward::{self, Obstacle};
use super::veil::Veil;
use crate::wording::clip;

/// How long to wait for a stream to end at `AUTH_REQUIRED`, before showing that it goes on.
const AUTHORIZATION_PAUSE: Duration = Duration::from_millis(200);
const ERROR_CHARS: usize = 500;
const MAX_ID_BYTES: usize = 1024;

struct Relay<'a> {
    link: &'a Link,
    turn: &'a Turn,
    client: Client,
    veil: &'a Veil,
    /// The upstream's ids, once they are known.
    task: String,
    context: String,
    mirror: Mirror,
    /// The upstream's latest status, and whether it is yet to be relayed.
    status: TaskStatus,
    withheld: bool,
    /// Whether the upstream has every message of this task that is meant for it.
    has_delivered: bool,
    /// What stands for each file at the upstream's own address.
    files: HashMap<String, Content>,
}

pub(super) async fn run(link: &Link, turn: &Turn) -> Result<Outcome, Failure> {
    let moved = "The agent's upstream has been replaced, and the new one does not have this task.";
    let bookmark = turn.bookmark().map(|stored| Bookmark::read(stored, &link.options).ok_or(moved));
    let bookmark = bookmark.transpose()?;
    let tokens = match onward::tokens(&link.options, Some(turn.caller())) {
        Ok(tokens) => tokens,
        Err(Obstacle::Gone) if turn.is_resumed() => return Ok(onward::wait_for_token()),
        Err(gone @ Obstacle::Gone) => return Err(gone.to_string().into()),
        Err(obstacle) => return Ok(Outcome::rejected(obstacle.to_string())),
    };
    let connection = match turn.is_resumed() {
        true => link.connection_in_time().await,
        false => link.connection().await,
    };
    let connection = connection.map_err(|error| unreached(link, &error, turn.is_resumed()))?;
    let extensions = turn.extensions().iter();
    let client = connection.client.varied(|own| {
        let own = tokens.into_iter().fold(own, ClientBuilder::tokens);
        extensions.fold(own, |own, uri| own.extension(&**uri))
    });
    let mut relay = Relay {
        link,
        turn,
        client: client.map_err(|error| unreached(link, &error, false))?,
        veil: &connection.veil,
        task: bookmark.as_ref().map(|bookmark| bookmark.task.clone()).unwrap_or_default(),
        context: String::new(),
        mirror: Mirror::default(),
        status: TaskStatus::default(),
        withheld: false,
        has_delivered: turn.is_resumed() || onward::brings_token(turn),
        files: HashMap::new(),
    };
    if bookmark.is_some() {
        let stored = turn.stored_task().await?;
        (relay.mirror, relay.status) = (Mirror::of(stored.artifacts), stored.status);
    }
    let relayed = match relay.has_delivered {
        true => relay.catch_up().await,
        false => relay.send(bookmark).await,
    };
    relayed.unwrap_or_else(|error| match error.kind() {
        ClientErrorKind::NoToken if link.options.delegation.is_some() => {
            relay.without_token(&error)
        }
        _ => Err(relay.failure(&error)),
    })
}

type Relayed = Result<Result<Outcome, Failure>, ClientError>;

impl Relay<'_> {
    async fn send(&mut self, bookmark: Option<Bookmark>) -> Relayed {
        let request = forward::request(self.turn, &self.link.options, bookmark.as_ref()).await;
        self.context.clone_from(&request.message.context_id);
        let client = self.client.clone();
        let mut opening = pin!(client.stream(request));
        let opened = tokio::select! {
            biased;
            // With no bookmark yet, nothing else could tell the upstream.
            () = self.turn.stopped(), if bookmark.is_none() => {
                if let Some(Ok(first)) = opening.await?.next().await {
                    self.link.cancel(ids(&first).0, Some(self.turn.caller())).await;
                }
                return Ok(Err("The turn was stopped.".into()));
            }
            opened = &mut opening => opened,
        };
        match opened {
            Ok(events) => self.follow(events).await,
            Err(error) if bookmark.is_some() && is_refusal(&error) => {
                self.after_refusal(error).await
            }
            Err(error) => Err(error),
        }
    }

    /// The upstream's task may still be waiting, or have gone on by itself.
    async fn after_refusal(&mut self, error: ClientError) -> Relayed {
        let state = self.client.get_task(&*self.task).await?.status.state;
        match state.is_interrupted() {
            true => Ok(Ok(Outcome::entering(state).saying([self.failure(&error).to_string()]))),
            false => self.catch_up().await,
        }
    }

    /// By polling, since a subscription's first event and its next may overlap or leave a gap.
    async fn catch_up(&mut self) -> Relayed {
        let events = self.client.poll(&*self.task).await?;
        self.follow(events).await
    }

    async fn follow(&mut self, mut events: Events) -> Relayed {
        self.has_delivered = true;
        let Some(first) = events.next().await.transpose()? else { return Ok(self.outcome()) };
        if let StreamResponse::Message(mut reply) = first {
            self.unveil(&mut reply.parts).await;
            return Ok(Ok(Outcome::result(reply.parts)));
        }
        let (task, context) = ids(&first);
        if task.len().max(context.len()) > MAX_ID_BYTES {
            return Ok(Err("The upstream agent gave its task an id that is too long.".into()));
        }
        let is_follow_up = !std::mem::replace(&mut self.task, task.to_owned()).is_empty();
        if !context.is_empty() {
            self.context = context.to_owned();
        }
        self.turn.set_bookmark(Bookmark::write(&self.link.options, task, &self.context)).await;
        // A follow-up's stream may open with the pause that it ends.
        let is_stale = is_follow_up && matches!(first, StreamResponse::Task(_));
        self.take(first).await;
        self.withheld &= !is_stale;
        loop {
            let next = match self.withheld && self.status.state == TaskState::AuthRequired {
                true => tokio::time::timeout(AUTHORIZATION_PAUSE, events.next()).await,
                false => Ok(events.next().await),
            };
            match next {
                Ok(Some(event)) => self.take(event?).await,
                Ok(None) => return Ok(self.outcome()),
                Err(_) => self.show_status().await,
            }
        }
    }

    async fn take(&mut self, event: StreamResponse) {
        match event {
            StreamResponse::Task(task) => {
                self.note_cost(&task.metadata).await;
                for whole in task.artifacts {
                    let whole = self.own(whole).await;
                    if let Some((rest, append)) = self.mirror.missing(whole) {
                        self.put(rest, append, task.status.state.is_settled()).await;
                    }
                }
                self.set_status(task.status).await;
            }
            StreamResponse::StatusUpdate(update) => {
                self.note_cost(&update.metadata).await;
                self.set_status(update.status).await;
            }
            StreamResponse::ArtifactUpdate(update) => {
                let artifact = self.own(update.artifact).await;
                self.put(artifact, update.append, update.last_chunk).await;
            }
            StreamResponse::Message(message) => {
                self.set_status(TaskStatus::new(TaskState::Working, Some(message), None)).await;
            }
            _ => {}
        }
    }

    async fn note_cost(&self, metadata: &Metadata) {
        if let Some(incurred) = Incurred::of(metadata)
            && let Some(unit) = incurred.cost.or(incurred.aggregated_child_cost)
        {
            self.turn.delegated_cost(incurred.total_in(unit)).await;
        }
    }

    async fn put(&mut self, artifact: Artifact, append: bool, last_chunk: bool) {
        self.mirror.note(artifact.clone(), append);
        self.turn.relay_artifact(artifact, append, last_chunk).await;
    }

    async fn set_status(&mut self, mut status: TaskStatus) {
        if let Some(message) = &mut status.message {
            self.unveil(&mut message.parts).await;
        }
        let said =
            |status: &TaskStatus| status.message.as_ref().map(|message| message.parts.clone());
        let resumes = self.status.state == TaskState::AuthRequired && !self.withheld;
        let is_news = status.message.is_some() && said(&status) != said(&self.status);
        self.withheld = status.state.is_settled();
        self.status = status;
        if !self.withheld && (is_news || resumes) {
            self.show_status().await;
        }
    }

    async fn show_status(&mut self) {
        let Message { parts, metadata, .. } = self.status.message.clone().unwrap_or_default();
        self.turn.relay_status(self.status.state == TaskState::AuthRequired, parts, metadata).await;
        self.withheld = false;
    }

    async fn own(&mut self, mut artifact: Artifact) -> Artifact {
        artifact.artifact_id = own_id(["artifact", self.turn.task_id(), &artifact.artifact_id]);
        self.unveil(&mut artifact.parts).await;
        artifact
    }

    /// Puts the content in place of a link to the upstream. The link is a supplied address, since a
    /// caller can often make an agent repeat one.
    async fn unveil(&mut self, parts: &mut [Part]) {
        for part in parts {
            let Content::Url(url) = &part.content else { continue };
            if !self.veil.covers(url) {
                continue;
            }
            if !self.files.contains_key(url) {
                let fetched = self.client.fetch_file(url).await.map(Part::raw).unwrap_or_else(|error| {
                    tracing::warn!(error = ?error.to_string(), "an upstream's file is left out");
                    Part::text("A file is left out here, since only the upstream agent can serve it.")
                });
                self.files.insert(url.clone(), fetched.content);
            }
            part.content = self.files[url].clone();
            if part.as_text().is_some() {
                part.media_type.clear();
            }
        }
    }

    fn outcome(&mut self) -> Result<Outcome, Failure> {
        let TaskStatus { state, message, .. } = std::mem::take(&mut self.status);
        let mut message = message.unwrap_or_default();
        if !state.is_settled() {
            return Err("The upstream agent stopped reporting before its task had ended.".into());
        }
        if matches!(state, TaskState::Failed | TaskState::Rejected) {
            let stated = Some(message.text()).filter(|reason| !reason.is_empty());
            let stated = stated.unwrap_or_else(|| "The upstream agent gave no reason.".to_owned());
            let reason = self.discreet(&stated);
            // A failure's reason must be in an artifact too, and the upstream may have seen to that.
            if state == TaskState::Failed && !self.mirror.shows(&stated) {
                return Err(reason.into());
            }
            message.parts = vec![reason.into()];
        }
        Ok(Outcome::entering(state).saying(message.parts).with_metadata(message.metadata))
    }

    /// The issuer is the caller's own, so its words are no secret from the caller.
    fn without_token(&self, error: &ClientError) -> Result<Outcome, Failure> {
        tracing::warn!(agent = self.link.options.agent, error = ?error.to_string(), "no token for a caller");
        let why = self.discreet(&clip(&error.to_string(), ERROR_CHARS));
        let why = format!("The upstream agent was not called in the caller's name: {why}.");
        match self.task.is_empty() {
            true => Err(why.into()),
            false if self.has_delivered => Ok(onward::wait_for_token()),
            // The upstream's task still waits for this follow-up.
            false => Ok(Outcome::auth_required([format!("{why} Send the message again.")])),
        }
    }

    fn failure(&self, error: &ClientError) -> Failure {
        match error.kind() {
            ClientErrorKind::Protocol(ErrorKind::TaskNotFound) => {
                "The upstream agent no longer knows this task, so its outcome is unknown.".into()
            }
            _ if is_refusal(error) => {
                let reason = self.discreet(&clip(&error.to_string(), ERROR_CHARS));
                format!("The upstream agent refused the call: {reason}").into()
            }
            _ => unreached(self.link, error, !self.task.is_empty()),
        }
    }

    /// The upstream's own words on a fault, less its address and its id for the task.
    fn discreet(&self, text: &str) -> String {
        let text = self.veil.draw_over(text);
        // A short id would match in all manner of words.
        if self.task.len() < 8 { text } else { text.replace(&self.task, self.turn.task_id()) }
    }
}

fn ids(event: &StreamResponse) -> (&str, &str) {
    match event {
        StreamResponse::Task(task) => (&task.id, &task.context_id),
        StreamResponse::StatusUpdate(update) => (&update.task_id, &update.context_id),
        StreamResponse::ArtifactUpdate(update) => (&update.task_id, &update.context_id),
        _ => ("", ""),
    }
}
