//! The console's list of agents, its search of their skills, and its way to try a skill as the caller `console`.

use std::sync::{Arc, Weak};

use axum::Extension;
use axum::extract::{Path, RawQuery, State};
use bytes::Bytes;
use duta_engine::ext::*;
use duta_engine::{NewSkills, Profile, SkillProfile};
use duta_search::Searchable;
use duta_types::mcp::TOOL_CALL;
use duta_types::{
    AgentCard, Error, ErrorKind, Json, Message, Part, Response, SendMessageRequest,
    SendMessageResponse,
};
use http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::guard::OperatorName;
use super::markdown::{self, Node};
use super::query::QueryParams;
use super::{Admin, AdminResult, AdminState, SignedIn, json};
use crate::ServiceExt;

/// How many skills a search shows.
const MAX_FOUND: usize = 30;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AgentView {
    name: String,
    card: AgentCard,
    description: Vec<Node>,
    /// The card as indented text.
    document: String,
    skills: Vec<SkillView>,
    is_searchable: bool,
    /// The ids of the skills that are withheld because they are new.
    withheld_as_new: Vec<String>,
}

/// What the page needs to know of a skill, which a compact card does not list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SkillView {
    id: String,
    name: String,
    is_read_only: bool,
    may_need_approval: bool,
    scopes: Vec<String>,
}

pub(super) async fn list(State(admin): AdminState) -> AdminResult {
    let state = admin.service.state();
    let listed = state.cards("http://localhost").into_iter().map(|(name, card)| {
        let profile = state.profile(&name);
        let new = profile.iter().flat_map(|profile| profile.attached::<NewSkills>());
        let withheld_as_new = new.flat_map(|new| new.0.clone()).collect();
        let is_searchable = profile.as_ref().and_then(directory).is_some();
        let skills = profile.into_iter().flat_map(|profile| profile.skills).map(describe).collect();
        let document = Json::of(&card).map(|card| card.pretty()).unwrap_or_default();
        let description = markdown::parse(&card.description);
        AgentView { name, card, description, document, skills, is_searchable, withheld_as_new }
    });
    json(Vec::from_iter(listed))
}

fn describe(SkillProfile { card, policy, .. }: SkillProfile) -> SkillView {
    SkillView {
        id: card.id,
        name: card.name,
        is_read_only: policy.is_read_only(),
        may_need_approval: policy.may_need_approval(),
        scopes: policy.required_scopes().to_vec(),
    }
}

/// What the form of the skill with this `id` needs. The list leaves that out, since an API can have
/// thousands of skills.
pub(super) async fn skill(
    State(admin): AdminState,
    Path(agent): Path<String>,
    query: RawQuery,
) -> AdminResult {
    #[derive(Serialize)]
    struct SkillDetail {
        description: Vec<Node>,
        schema: Option<Json>,
    }
    let id = QueryParams::of(query).take("id").unwrap_or_default();
    let skill = find_skill(&admin, &agent, &id);
    let skill = skill.ok_or_else(|| Error::field("id", "the agent has no such skill"))?;
    json(SkillDetail {
        description: markdown::parse(&skill.card.description),
        schema: skill.input_schema,
    })
}

fn find_skill(admin: &Admin, agent: &str, id: &str) -> Option<SkillProfile> {
    admin.service.state().profile(agent)?.skills.into_iter().find(|skill| skill.card.id == id)
}

/// The ids of the agent's skills that fit `query`, the best first. An operator may see them all.
pub(super) async fn search(
    State(admin): AdminState,
    Path(agent): Path<String>,
    query: RawQuery,
) -> AdminResult {
    let query = QueryParams::of(query).take("query").unwrap_or_default();
    let found = tokio::task::spawn_blocking(move || {
        let directory = directory(&admin.service.state().profile(&agent)?)?;
        let index = directory.index();
        let hits = index.search(&query, |_| true).hits.into_iter().take(MAX_FOUND);
        Some(Vec::from_iter(hits.map(|hit| index.id(hit.position).to_owned())))
    });
    let found = found.await.map_err(|_| Error::new(ErrorKind::Internal, "the search failed"))?;
    json(
        found
            .ok_or_else(|| Error::field("agent", "there is no such agent with skills to search"))?,
    )
}

fn directory(profile: &Profile) -> Option<Arc<dyn Searchable>> {
    profile.attached::<Weak<dyn Searchable>>().find_map(Weak::upgrade)
}

/// A call of a skill, as the console sends it and as an agent that reads calls takes it.
#[derive(Serialize, Deserialize)]
pub(super) struct SkillCall {
    pub(super) skill: String,
    pub(super) input: Json,
}

/// Starts a task and returns its id at once, or returns the agent's direct reply.
pub(super) async fn try_skill(
    State(admin): AdminState,
    Extension(OperatorName(operator)): SignedIn,
    Path(agent): Path<String>,
    head: Parts,
    body: Bytes,
) -> AdminResult {
    let call: SkillCall = serde_json::from_slice(&body).map_err(invalid)?;
    let skill = find_skill(&admin, &agent, &call.skill);
    let mut request = SendMessageRequest::from(message(call, skill)?);
    request.configuration.return_immediately = true;
    match admin.service.send_as_console(&head, &agent, &operator, request).await? {
        Some(Response::Sent(SendMessageResponse::Task(task))) => json(json!({ "taskId": task.id })),
        Some(Response::Sent(SendMessageResponse::Message(message))) => {
            let parts = message.parts.iter();
            let texts = parts.filter_map(|it| it.as_text().or(it.as_data().map(Json::as_str)));
            json(json!({ "reply": Vec::from_iter(texts).join("\n") }))
        }
        _ => json(json!({ "reply": "" })),
    }
}

/// The message that calls `skill`. That is `None` for an agent with no skills, whose card lists a
/// stand-in that no message names.
fn message(call: SkillCall, skill: Option<SkillProfile>) -> Result<Message, Error> {
    let part = match (&skill, call.input.to::<String>()) {
        (Some(skill), _) if skill.reads_calls() => Part::data(Json::of(&call).map_err(invalid)?),
        (Some(skill), _) if skill.input_schema.is_some() => {
            Part::data(call.input).with_media_type(skill.media_type())
        }
        (_, Ok(text)) => Part::text(text),
        (_, Err(_)) => Part::data(call.input),
    };
    let mut message = Message::user([part]);
    message.message_id = hex::encode(rand::random::<[u8; 16]>());
    if let Some(skill) = skill {
        message.set_skill(&skill.card.id);
        // The mark of a tool call has wrong input refused at once, so that no task is left waiting.
        let as_tool = skill.reads_calls().then(|| (TOOL_CALL.to_owned(), json!(true).into()));
        message.metadata.extend(as_tool);
    }
    Ok(message)
}

fn invalid(why: impl ToString) -> Error {
    Error::field("input", why.to_string())
}
