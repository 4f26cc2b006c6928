//! Translates the task id in `duta_result` calls, where the upstream is a Duta.
//!
//! That upstream may take all of this server's callers for one. So they are told only this server's
//! ids, which each can use only for its own tasks.

use duta_engine::Turn;
use duta_engine::ext::*;
use duta_types::listing::RESULT;
use duta_types::{Content, EXCERPT_NOTICE, Json, Part};

use super::forward::Bookmark;
use super::settings::UpstreamSettings;

/// No task id is shorter.
const ID_CHARS: usize = 32;

/// Puts the upstream's id in a call that reads on in one of the caller's tasks.
pub(super) async fn translate_call(parts: &mut [Part], turn: &Turn, settings: &UpstreamSettings) {
    let Some((ours, theirs)) = task_to_read(turn, settings).await else { return };
    for part in parts {
        match &mut part.content {
            Content::Text(text) => *text = text.replace(ours, &theirs),
            Content::Data(data) => Json::parse(&data.as_str().replace(ours, &theirs))
                .into_iter()
                .for_each(|it| *data = it),
            _ => {}
        }
    }
}

/// Puts this server's ids in the calls that an excerpt suggests. `task` is the upstream's for `turn`.
pub(super) async fn translate_excerpt(
    parts: &mut [Part],
    task: &str,
    turn: &Turn,
    settings: &UpstreamSettings,
) {
    for part in parts {
        if let Content::Text(text) = &mut part.content
            && text.contains(EXCERPT_NOTICE)
        {
            let read = task_to_read(turn, settings).await;
            let (ours, theirs) = read.unwrap_or_else(|| (turn.task_id(), task.to_owned()));
            let field = |id: &str| format!(r#""task":"{id}""#);
            *text = text.replace(&field(&theirs), &field(ours));
        }
    }
}

/// Both ids of the task that the turn's message reads on in, if its caller may see that task.
async fn task_to_read<'a>(
    turn: &'a Turn,
    settings: &UpstreamSettings,
) -> Option<(&'a str, String)> {
    let parts = turn.message().parts.iter();
    let mut texts = parts.filter_map(|part| part.as_text().or(part.as_data().map(Json::as_str)));
    let (_, input) = texts.find(|text| text.contains(RESULT))?.split_once("task")?;
    let ours = input.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() >= ID_CHARS)?;
    Some((ours, Bookmark::read(&turn.referenced_bookmark(ours).await?, settings)?.task))
}
