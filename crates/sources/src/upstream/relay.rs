//! One turn: sending its message on, and relaying the upstream's events until its task settles.

use std::collections::HashMap;
use std::pin::pin;
use std::time::{Duration, Instant};

use duta_client::{Client, ClientBuilderExt, ClientError, ClientErrorKind, ClientExt, Events};
use duta_engine::ext::*;
use duta_engine::overload::SourceSignal;
use duta_engine::{Failure, Outcome, Turn};
use duta_types::{
    Artifact, Content, ErrorKind, Incurred, Json, Message, Metadata, Part, StreamResponse,
    StreamResponseExt, Task, TaskExt, TaskState, TaskStatus, TaskStatusExt,
};

use super::address_redactor::AddressRedactor;
use super::connection::UpstreamConnection;
use super::delegation;
use super::errors::{is_denial, is_refusal, report_health, upstream_failure, was_not_acted_on};
use super::forward::{self, Bookmark, UpstreamPause};
use super::outcome::{map_text, stop_watching_approval, undelivered};
use super::relayed_artifacts::RelayedArtifacts;
use super::stored_result::translate_excerpt;
use crate::credentials::CredentialError;
use crate::uuid::derived_id;

/// How long to wait for a stream to end at `AUTH_REQUIRED`, before showing that it goes on.
const AUTHORIZATION_PAUSE: Duration = Duration::from_millis(200);
const STALE_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(10);
const MAX_ID_BYTES: usize = 1024;

pub(super) struct TurnRelay<'a> {
    pub(super) upstream: &'a UpstreamConnection,
    pub(super) turn: &'a Turn,
    client: Client,
    pub(super) addresses: &'a AddressRedactor,
    /// The upstream's ids, once they are known.
    pub(super) task: String,
    pub(super) context: String,
    pub(super) artifacts: RelayedArtifacts,
    /// The upstream's latest status, and whether it is yet to be relayed.
    pub(super) status: TaskStatus,
    is_status_unsent: bool,
    /// What the upstream last said in this turn, which is its answer if it ends with no other.
    pub(super) last_message: Option<Message>,
    /// The wait that this turn's message is to end, until the upstream has shown anything else.
    stale: Option<UpstreamPause>,
    /// The wait that the bookmark has.
    stored_pause: Option<UpstreamPause>,
    /// Whether the upstream has every message of this task that is meant for it.
    pub(super) has_delivered: bool,
    /// What stands for each file at the upstream's own address.
    files: HashMap<String, Content>,
}

/// Sets `has_delivered` once the upstream has taken the turn's message. `relayed` is what earlier
/// turns have left in the task.
pub(super) async fn run(
    upstream: &UpstreamConnection,
    turn: &Turn,
    relayed: Option<Task>,
    has_delivered: &mut bool,
) -> Result<Outcome, Failure> {
    let moved = "The agent's upstream has been replaced, and the new one does not have this task.";
    let bookmark =
        turn.bookmark().map(|stored| Bookmark::read(stored, &upstream.settings).ok_or(moved));
    let bookmark = bookmark.transpose()?;
    // With no bookmark, no earlier turn has reached the upstream.
    let is_first = bookmark.is_none() && !turn.is_resumed();
    let credential = match upstream.settings.credentials.of_turn(turn) {
        Ok(credential) => credential,
        Err(CredentialError::TokenGone) if turn.is_resumed() => {
            return Ok(delegation::wait_for_token());
        }
        Err(gone @ CredentialError::TokenGone) => {
            let reason =
                format!("The upstream agent was not called: {gone}. Send the message again.");
            return Err(Failure::new(reason).without_effect(is_first));
        }
        Err(error) => {
            return Ok(Outcome::rejected(format!("The upstream agent was not called: {error}.")));
        }
    };
    let connection = match turn.is_resumed() {
        true => upstream.connection_with_retries().await,
        false => upstream.connection().await,
    };
    connection.as_ref().err().inspect(|error| report_health(turn, error));
    let pause = bookmark.as_ref().and_then(|bookmark| bookmark.pause.clone());
    let awaits_approval = bookmark.as_ref().is_some_and(Bookmark::awaits_approval);
    let connection = match connection {
        Ok(connection) => connection,
        Err(error) if awaits_approval => return Ok(stop_watching_approval(upstream, &error)),
        Err(error) => {
            let failure =
                upstream_failure(upstream, &error, turn.is_resumed()).without_effect(is_first);
            return undelivered(pause.as_ref().filter(|_| !turn.is_resumed()), &error)
                .ok_or(failure);
        }
    };
    let extensions = turn.extensions().iter();
    let client = connection.client.with_options(|own| {
        let own =
            delegation::sign_in(own.audited_by(turn.into()), &credential, Some(turn.caller()));
        extensions.fold(own, |own, uri| own.extension(&**uri))
    });
    let mut relay = TurnRelay {
        upstream,
        turn,
        client: client
            .map_err(|error| upstream_failure(upstream, &error, false).without_effect(is_first))?,
        addresses: &connection.addresses,
        task: bookmark.as_ref().map(|bookmark| bookmark.task.clone()).unwrap_or_default(),
        context: bookmark.as_ref().map(|bookmark| bookmark.context.clone()).unwrap_or_default(),
        artifacts: RelayedArtifacts::default(),
        status: TaskStatus::default(),
        is_status_unsent: false,
        last_message: None,
        stale: pause.clone(),
        stored_pause: pause,
        has_delivered: turn.is_resumed()
            || awaits_approval
            || delegation::brings_token(turn.memo()),
        files: HashMap::new(),
    };
    if let Some(stored) = relayed {
        (relay.artifacts, relay.status) = (RelayedArtifacts::of(stored.artifacts), stored.status);
    }
    let relayed = match relay.has_delivered {
        true => relay.catch_up().await,
        false => relay.send(bookmark).await,
    };
    *has_delivered = relay.has_delivered;
    relayed.as_ref().err().inspect(|error| report_health(turn, error));
    let awaits_approval = relay.stored_pause.as_ref().is_some_and(|pause| pause.for_approval);
    let had_no_effect =
        is_first && !relay.has_delivered && relayed.as_ref().is_err_and(was_not_acted_on);
    let ended = relayed.unwrap_or_else(|error| match error.kind() {
        ClientErrorKind::NoToken if delegation::exchanges_tokens(&upstream.settings) => {
            relay.without_token(&error)
        }
        kind if awaits_approval && kind != ClientErrorKind::Protocol(ErrorKind::TaskNotFound) => {
            Ok(stop_watching_approval(upstream, &error))
        }
        _ => {
            let waited = relay.stale.as_ref().filter(|_| !relay.has_delivered);
            undelivered(waited, &error).ok_or(relay.failure(&error))
        }
    });
    ended.map_err(|failure| failure.without_effect(had_no_effect))
}

type RelayResult = Result<Result<Outcome, Failure>, ClientError>;

impl TurnRelay<'_> {
    async fn send(&mut self, bookmark: Option<Bookmark>) -> RelayResult {
        let request = forward::request(self.turn, &self.upstream.settings, bookmark.as_ref()).await;
        self.context.clone_from(&request.message.context_id);
        // Where Duta chooses the task's id, a cancel or a restart finds the task before its first answer.
        let chosen = self.client.chosen_task_id(&request.message);
        if let Some(task) = &chosen {
            let early = Bookmark::write(&self.upstream.settings, task, &self.context, None);
            self.turn.save_bookmark(early).await;
        }
        let client = self.client.clone();
        let mut opening = pin!(client.stream(request));
        let opened = tokio::select! {
            biased;
            // With no bookmark yet, nothing else could tell the upstream.
            () = self.turn.stopped_meanwhile(), if bookmark.is_none() && chosen.is_none() => {
                if let Some(Ok(first)) = opening.await?.next().await {
                    let (task, caller) = (first.ids().unwrap_or_default().0, self.turn.caller());
                    self.upstream.cancel(task, Some(caller), self.turn.into()).await;
                }
                return Ok(Err("The turn was stopped.".into()));
            }
            opened = &mut opening => opened,
        };
        match opened {
            Ok(events) => {
                self.turn.report_source(SourceSignal::Answered);
                self.follow(events).await
            }
            Err(error) if bookmark.is_some() && (is_refusal(&error) || is_denial(&error)) => {
                self.after_refusal(error).await
            }
            Err(error) => Err(error),
        }
    }

    /// The upstream's task may still be waiting, or have gone on by itself.
    async fn after_refusal(&mut self, error: ClientError) -> RelayResult {
        let state = self.client.get_task(&*self.task).await?.status.state;
        match state.is_interrupted() {
            true => Ok(Ok(Outcome::entering(state).saying([self.failure(&error).to_string()]))),
            false => self.catch_up().await,
        }
    }

    /// Follows the task by polling, since a subscription's first event and its next may overlap or leave a gap.
    async fn catch_up(&mut self) -> RelayResult {
        let events = self.client.poll(&*self.task).await?;
        self.follow(events).await
    }

    async fn follow(&mut self, mut events: Events) -> RelayResult {
        // Where the upstream does not stream, a follow-up is answered only once its turn is over.
        if !self.has_delivered && self.client.card().capabilities.streaming != Some(true) {
            self.stale = None;
        }
        self.has_delivered = true;
        let Some(first) = events.next().await.transpose()? else { return Ok(self.outcome().await) };
        if let StreamResponse::Message(reply) = first {
            return self.after_reply(reply).await;
        }
        let (task, context) = first.ids().unwrap_or_default();
        if task.len().max(context.len()) > MAX_ID_BYTES {
            return Ok(Err("The upstream agent gave its task an id that is too long.".into()));
        }
        let is_follow_up = !std::mem::replace(&mut self.task, task.to_owned()).is_empty();
        if !context.is_empty() {
            self.context = context.to_owned();
        }
        self.set_bookmark().await;
        // A follow-up's stream may open with the pause that it ends.
        let is_stale = is_follow_up && matches!(first, StreamResponse::Task(_));
        self.relay_event(first).await;
        self.is_status_unsent &= !is_stale;
        self.drain(events).await?;
        // An agent may work on an answer for a while before its task shows that.
        let started = Instant::now();
        while self.stale.as_ref().is_some_and(|stale| !stale.for_approval)
            && started.elapsed() < self.upstream.settings.reconnect_timeout
        {
            tokio::time::sleep(STALE_POLL).await;
            let events = self.client.poll(&*self.task).await?;
            self.drain(events).await?;
        }
        self.await_approval().await?;
        let is_done = self.status.state == TaskState::Completed;
        let outcome = self.outcome().await;
        if is_done {
            self.accept_result().await;
        }
        Ok(outcome)
    }

    /// An upstream that is told of this may drop its result, so the result is stored first.
    async fn accept_result(&self) {
        let Some(accepting) = self.client.accept_result(&self.task) else { return };
        self.turn.save_bookmark(self.bookmark()).await;
        if let Err(error) = accepting.await {
            tracing::info!(error = ?error.to_string(), "the upstream was not told that its task is complete");
        }
    }

    /// A Duta agent ends its stream at an approval, and then goes on by itself. The engine sets this
    /// turn aside when its time is up.
    async fn await_approval(&mut self) -> Result<(), ClientError> {
        if self.status.awaits_approval() {
            self.show_status().await;
        }
        let mut pause = STALE_POLL;
        while self.status.awaits_approval() {
            let events = self.client.subscribe(&*self.task).await?;
            self.drain(events).await?;
            if self.status.awaits_approval() {
                tokio::time::sleep(pause).await;
                pause = LONGEST_POLL.min(pause * 2);
            }
        }
        Ok(())
    }

    async fn drain(&mut self, mut events: Events) -> Result<(), ClientError> {
        loop {
            let next = match self.is_status_unsent && self.status.state == TaskState::AuthRequired {
                true => tokio::time::timeout(AUTHORIZATION_PAUSE, events.next()).await,
                false => Ok(events.next().await),
            };
            match next {
                Ok(Some(event)) => self.relay_event(event?).await,
                Ok(None) => return Ok(()),
                Err(_) => self.show_status().await,
            }
        }
    }

    /// A message is the whole result, unless it answers a follow-up to a task that still waits.
    async fn after_reply(&mut self, Message { mut parts, metadata, .. }: Message) -> RelayResult {
        self.inline_upstream_files(&mut parts).await;
        if !self.task.is_empty() {
            let state = self.client.get_task(&*self.task).await?.status.state;
            if state.is_interrupted() {
                return Ok(Ok(Outcome::entering(state).saying(parts).with_metadata(metadata)));
            }
        }
        let mut result = Artifact::new(parts).with_name("result");
        result.metadata = metadata;
        self.turn.artifact(result).await;
        Ok(Ok(Outcome::completed()))
    }

    async fn set_bookmark(&self) {
        self.turn.set_bookmark(self.bookmark()).await;
    }

    fn bookmark(&self) -> Json {
        Bookmark::write(
            &self.upstream.settings,
            &self.task,
            &self.context,
            self.stored_pause.clone(),
        )
    }

    async fn relay_event(&mut self, event: StreamResponse) {
        match event {
            StreamResponse::Task(task) => {
                self.note_cost(&task.metadata).await;
                let answer = task.answer_in_history().filter(|_| task.status.state.is_settled());
                if let Some(mut answer) = answer.cloned() {
                    self.redact_message(&mut answer).await;
                    self.last_message = Some(answer);
                }
                for whole in task.artifacts {
                    let whole = self.adopt_artifact(whole).await;
                    if let Some((rest, append)) =
                        self.artifacts.missing(whole, task.status.state.is_settled())
                    {
                        self.relay_artifact(rest, append, task.status.state.is_settled()).await;
                    }
                }
                self.set_status(task.status).await;
            }
            StreamResponse::StatusUpdate(update) => {
                self.stale = None;
                self.note_cost(&update.metadata).await;
                self.set_status(update.status).await;
            }
            StreamResponse::ArtifactUpdate(update) => {
                let artifact = self.adopt_artifact(update.artifact).await;
                self.relay_artifact(artifact, update.append, update.last_chunk).await;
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

    async fn relay_artifact(&mut self, artifact: Artifact, append: bool, last_chunk: bool) {
        self.artifacts.note(artifact.clone(), append);
        self.turn.relay_artifact(artifact, append, last_chunk).await;
    }

    async fn set_status(&mut self, mut status: TaskStatus) {
        let pause = UpstreamPause::of(&status);
        self.stale = self.stale.take().filter(|stale| Some(stale) == pause.as_ref());
        if std::mem::replace(&mut self.stored_pause, pause) != self.stored_pause {
            self.set_bookmark().await;
        }
        if let Some(message) = &mut status.message {
            self.redact_message(message).await;
        }
        if !status.state.is_settled() {
            // The question of an earlier wait is no answer once the task has gone on.
            let earlier = self.last_message.take().filter(|_| !self.status.state.is_settled());
            self.last_message = status.message.clone().or(earlier);
        }
        let said =
            |status: &TaskStatus| status.message.as_ref().map(|message| message.parts.clone());
        let resumes = self.status.state == TaskState::AuthRequired && !self.is_status_unsent;
        let is_news = status.message.is_some() && said(&status) != said(&self.status);
        if resumes && status.awaits_approval() && self.status.awaits_approval() {
            return;
        }
        self.is_status_unsent = status.state.is_settled();
        self.status = status;
        if !self.is_status_unsent && (is_news || resumes) {
            self.show_status().await;
        }
    }

    /// Takes the upstream's address and task id out of one of its messages.
    async fn redact_message(&mut self, message: &mut Message) {
        map_text(&mut message.parts, |text| self.redact_status(text));
        self.inline_upstream_files(&mut message.parts).await;
    }

    async fn show_status(&mut self) {
        let Message { parts, metadata, .. } = self.status.message.clone().unwrap_or_default();
        self.turn.relay_status(self.status.state == TaskState::AuthRequired, parts, metadata).await;
        self.is_status_unsent = false;
    }

    async fn adopt_artifact(&mut self, mut artifact: Artifact) -> Artifact {
        artifact.artifact_id = derived_id(["artifact", self.turn.task_id(), &artifact.artifact_id]);
        let settings = &self.upstream.settings;
        translate_excerpt(&mut artifact.parts, &self.task, self.turn, settings).await;
        self.inline_upstream_files(&mut artifact.parts).await;
        artifact
    }

    /// Puts the content in place of a link to the upstream. The link is a supplied address, since a
    /// caller can often make an agent repeat one.
    async fn inline_upstream_files(&mut self, parts: &mut [Part]) {
        for part in parts {
            let Content::Url(url) = &part.content else { continue };
            if !self.addresses.is_upstream_url(url) {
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
}
