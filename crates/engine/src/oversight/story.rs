//! One task, told in the order that it happened.

use std::collections::VecDeque;
use std::sync::Arc;

use duta_types::{Error, ErrorKind, Part, TaskState, Timestamp};
use serde::Serialize;

use super::pieces::{Pieces, bytes_of, joined};
use super::{caller_name, state_label};
use crate::id::time_of_key;
use crate::lifecycle::not_found;
use crate::log::{Event, Events, Notes, fold};
use crate::store::StoredTask;
use crate::{Engine, TaskId};

const SHOWN_MOMENTS: usize = 200;
const SHOWN_ARTIFACTS: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Story {
    id: String,
    context_id: String,
    agent: Arc<str>,
    caller: String,
    state: &'static str,
    awaits_approval: bool,
    has_ended: bool,
    created: Timestamp,
    updated: Timestamp,
    trace_id: Option<String>,
    /// The number of its last event.
    last: u64,
    moments: Vec<Moment>,
    /// How many moments after the first are left out.
    omitted_moments: usize,
    artifacts: Vec<Output>,
    omitted_artifacts: usize,
}

#[derive(Serialize)]
struct Moment {
    number: u64,
    time: Timestamp,
    /// `None` for a message of the caller's.
    state: Option<&'static str>,
    parts: Pieces,
}

#[derive(Serialize)]
struct Output {
    name: String,
    parts: Pieces,
}

impl Engine {
    /// The task with this id, unless the event numbered `seen` is still its last.
    pub async fn story(
        &self,
        id: &str,
        seen: Option<u64>,
    ) -> Result<Option<impl Serialize + use<>>, Error> {
        let id = TaskId::parse(id).ok_or_else(not_found)?;
        let head = self.head_of(id).await?;
        if Some(head.ok_or_else(not_found)?.last) == seen {
            return Ok(None);
        }
        let stored = self.0.store.load(id).await?.ok_or_else(not_found)?;
        let (head, (moments, omitted_moments)) = (stored.head.clone(), moments(&stored)?);
        let artifacts = fold(stored, u64::MAX)?.0.artifacts;
        let omitted_artifacts = artifacts.len().saturating_sub(SHOWN_ARTIFACTS);
        let artifacts = artifacts.into_iter().take(SHOWN_ARTIFACTS).map(|artifact| Output {
            name: artifact.name,
            parts: Pieces::of(joined(artifact.parts)),
        });
        Ok(Some(Story {
            id: id.to_string(),
            caller: caller_name(&head.owner),
            state: state_label(head.state),
            awaits_approval: head.awaits_approval,
            has_ended: head.state.is_terminal(),
            created: time_of_key(id.key),
            updated: head.time,
            trace_id: Notes::decode(&head.notes)?.trace.map(|trace| hex::encode(trace.trace_id)),
            last: head.last,
            context_id: head.context,
            agent: head.agent,
            moments,
            omitted_moments,
            artifacts: artifacts.collect(),
            omitted_artifacts,
        }))
    }

    /// The whole of one part of an artifact, each by its place in the task's [story](Self::story).
    pub async fn download(&self, id: &str, artifact: usize, part: usize) -> Result<Vec<u8>, Error> {
        let id = TaskId::parse(id).ok_or_else(not_found)?;
        let stored = self.0.store.load(id).await?.ok_or_else(not_found)?;
        let artifact = fold(stored, u64::MAX)?.0.artifacts.into_iter().nth(artifact);
        let found = artifact.and_then(|artifact| joined(artifact.parts).into_iter().nth(part));
        let missing = || Error::new(ErrorKind::TaskNotFound, "the task has no such part");
        found.map(bytes_of).ok_or_else(missing)
    }
}

/// The first message or status and the latest ones, and how many lie between.
fn moments(stored: &StoredTask) -> Result<(Vec<Moment>, usize), Error> {
    let mut kept: VecDeque<(u64, i64, Option<u8>, Vec<Part>)> = VecDeque::new();
    let mut omitted = 0;
    for event in stored.segments.iter().flat_map(|segment| Events::new(segment.clone(), 0)) {
        kept.push_back(match event? {
            (number, Event::Message { at, message }) => (number, at, None, message.parts),
            (number, Event::Status { at, state, parts, .. }) => (number, at, Some(state), parts),
            (_, Event::Artifact { .. }) => continue,
        });
        if kept.len() > SHOWN_MOMENTS {
            kept.remove(1);
            omitted += 1;
        }
    }
    let moments = kept.into_iter().map(|(number, at, state, parts)| Moment {
        number,
        time: Timestamp::from_millis(at),
        state: state.map(|state| state_label(TaskState::from_number(state).unwrap_or_default())),
        parts: Pieces::of(parts),
    });
    Ok((moments.collect(), omitted))
}
