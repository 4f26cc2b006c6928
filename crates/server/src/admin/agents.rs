//! Each agent's card and skills, and trying one as the caller `console`.

use axum::extract::{Path, State};
use bytes::Bytes;
use duta_engine::{SkillProfile, TOOL_CALL};
use duta_types::{
    AgentCard, Error, Json, Message, Part, Response, SendMessageRequest, SendMessageResponse,
};
use http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, Shared, json};

#[derive(Serialize)]
struct Listed {
    name: String,
    card: AgentCard,
    /// The card again, for reading.
    document: String,
    skills: Vec<Skill>,
}

/// What a form needs to know of a skill beside its entry in the card.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Skill {
    id: String,
    schema: Option<Json>,
    is_read_only: bool,
    may_need_approval: bool,
    scopes: Vec<String>,
}

pub(super) async fn list(State(admin): Shared) -> Answer {
    let site = admin.service.site();
    let listed = site.cards("http://localhost").into_iter().map(|(name, card)| {
        let profile = site.profile(&name);
        let skills = profile.into_iter().flat_map(|profile| profile.skills).map(describe).collect();
        let document = Json::of(&card).map(|card| card.pretty()).unwrap_or_default();
        Listed { name, card, document, skills }
    });
    json(Vec::from_iter(listed))
}

fn describe(SkillProfile { card, policy, input_schema, .. }: SkillProfile) -> Skill {
    Skill {
        id: card.id,
        schema: input_schema,
        is_read_only: policy.is_read_only(),
        may_need_approval: policy.may_need_approval(),
        scopes: policy.required_scopes().to_vec(),
    }
}

#[derive(Serialize, Deserialize)]
struct Trial {
    skill: String,
    input: Json,
}

/// Answers at once, with the task that has begun or with what the agent said instead.
pub(super) async fn try_skill(
    State(admin): Shared,
    Path(agent): Path<String>,
    head: Parts,
    body: Bytes,
) -> Answer {
    let trial: Trial = serde_json::from_slice(&body).map_err(invalid)?;
    let profile = admin.service.site().profile(&agent);
    let mut skills = profile.into_iter().flat_map(|profile| profile.skills);
    let skill = skills.find(|skill| skill.card.id == trial.skill);
    let mut request = SendMessageRequest::from(message(trial, skill)?);
    request.configuration.return_immediately = true;
    match admin.service.send_as_console(&head, &agent, request).await? {
        Some(Response::Sent(SendMessageResponse::Task(task))) => json(json!({ "taskId": task.id })),
        Some(Response::Sent(SendMessageResponse::Message(said))) => {
            let texts = said
                .parts
                .iter()
                .filter_map(|part| part.as_text().or_else(|| part.as_data().map(Json::as_str)));
            json(json!({ "reply": Vec::from_iter(texts).join("\n") }))
        }
        _ => json(json!({ "reply": "" })),
    }
}

/// An agent with no skills of its own has one on its card, which no message names.
fn message(trial: Trial, skill: Option<SkillProfile>) -> Result<Message, Error> {
    let part = match (&skill, trial.input.to::<String>()) {
        (Some(skill), _) if skill.reads_calls => Part::data(Json::of(&trial).map_err(invalid)?),
        (Some(skill), _) if skill.input_schema.is_some() => {
            Part::data(trial.input).with_media_type(skill.media_type())
        }
        (_, Ok(text)) => Part::text(text),
        (_, Err(_)) => Part::data(trial.input),
    };
    let mut message = Message::user([part]);
    message.message_id = hex::encode(rand::random::<[u8; 16]>());
    if let Some(skill) = skill {
        message.set_skill(&skill.card.id);
        // As for a tool, wrong input is then answered at once, and leaves no task waiting.
        let as_tool = skill.reads_calls.then(|| (TOOL_CALL.to_owned(), json!(true).into()));
        message.metadata.extend(as_tool);
    }
    Ok(message)
}

fn invalid(why: impl ToString) -> Error {
    Error::field("input", why.to_string())
}
