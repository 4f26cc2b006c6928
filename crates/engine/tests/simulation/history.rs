//! What callers and the agent saw, compared with what is stored in the end.

use std::collections::BTreeMap;

use duta_engine::store::TaskHead;
use duta_engine::{Engine, StreamEnd};
use duta_types::{GetTaskRequest, StreamResponse, Task};

use crate::callers::call_as;
use crate::world::World;

/// How often each thing of note has happened.
pub(crate) type EventCounts = BTreeMap<&'static str, usize>;

#[derive(Default)]
pub(crate) struct Observations {
    /// Each message that the agent started on, with its task.
    pub(crate) runs: Vec<(String, String)>,
    /// Each task that a caller was shown.
    pub(crate) tasks: Vec<Task>,
    /// Each event of a stream: its task, the number of the one before, its own, and itself.
    pub(crate) events: Vec<(String, u64, u64, StreamResponse)>,
    counts: EventCounts,
}

impl Observations {
    pub(crate) fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }
}

/// A task in the end, with each of its events.
struct FinalTask {
    task: Task,
    events: BTreeMap<u64, StreamResponse>,
}

pub(crate) async fn check(world: &World) -> Result<EventCounts, String> {
    let mut history = std::mem::take(&mut *world.shared.history.lock());
    let heads: Vec<TaskHead> =
        world.shared.tables.lock().tasks.values().map(|(task, _)| task.head.clone()).collect();
    let mut kept = BTreeMap::new();
    for head in heads {
        if head.running || !head.state.is_settled() {
            return Err(format!("a task is stuck: {head:?}"));
        }
        let whole = read(&world.pick().0, &head).await?;
        history.count(head.state.name().trim_start_matches("TASK_STATE_"));
        if whole.task.text().contains("outcome is unknown") {
            history.count("outcome unknown");
        }
        kept.insert(head.id.to_string(), whole);
    }
    let find = |id: &String| kept.get(id).ok_or(format!("task {id} is lost"));

    for shown in &history.tasks {
        let (task, shown) = (&find(&shown.id)?.task, &mut shown.clone());
        // That mark is of the reply, and not of the task.
        shown.metadata.remove(duta_engine::REPEAT);
        let is_kept = match shown.status.state.is_terminal() {
            true => task == shown,
            false => task.history.starts_with(&shown.history),
        };
        if !is_kept || !task.artifacts.starts_with(&shown.artifacts) {
            return Err(format!("a caller was shown {shown:?}, and the task is {task:?}"));
        }
    }
    for (id, before, number, event) in &history.events {
        let next = find(id)?.events.range(before + 1..).next();
        if next != Some((number, event)) {
            return Err(format!(
                "after {before} came {number}, {event:?}, and the log has {next:?}"
            ));
        }
    }
    let mut runs = BTreeMap::<_, usize>::new();
    for (text, id) in std::mem::take(&mut history.runs) {
        let has_effects = text.starts_with("write");
        if has_effects && !find(&id)?.task.history.iter().any(|sent| sent.text() == text) {
            return Err(format!("{text:?} took effect, and its task does not have it"));
        }
        // A read-only message may be sent anew, which runs it again.
        let count = runs.entry((text.clone(), (!has_effects).then_some(id))).or_default();
        *count += 1;
        match *count {
            1 => {}
            _ if has_effects => return Err(format!("{text:?} took effect twice")),
            _ => history.count("run again"),
        }
    }
    Ok(history.counts)
}

async fn read(engine: &Engine, head: &TaskHead) -> Result<FinalTask, String> {
    let (id, call) = (head.id.to_string(), call_as(head.owner.as_str().trim_start_matches("key:")));
    let mut request = GetTaskRequest::default();
    request.id.clone_from(&id);
    let task = engine.get(&call, request).await.map_err(|error| error.to_string())?;
    let mut stream = engine.subscribe(&call, &id, Some(1), StreamEnd::TaskEnds).await.unwrap();
    let mut events = BTreeMap::new();
    while events.last_key_value().is_none_or(|(number, _)| *number < head.last) {
        let next = stream.next().await.ok_or(format!("task {id} has events after its end"))?;
        let next = next.map_err(|error| error.to_string())?;
        events.insert(next.number, next.event);
    }
    Ok(FinalTask { task, events })
}
