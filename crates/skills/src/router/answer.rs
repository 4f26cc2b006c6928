//! Reads the answer in a follow-up to a task whose skill has asked a question.

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Failure, Incoming, Outcome, Plan, Turn};
use duta_types::{Content, ExactJson, Part, clip};
use serde_json::{Value, json};

use super::call::ParsedCall;
use super::choose::users_parts;
use super::{Skills, scan};
use crate::key_value;
use crate::question::{OpenQuestion, QuestionAnswer, QuestionHandler};
use crate::schema::Schema;
use crate::structured_input::errors_part;

/// A valid answer, on its way from the plan to the turn.
pub(super) struct AcceptedAnswer {
    question_handler: Arc<dyn QuestionHandler>,
    asked: OpenQuestion,
    answer: QuestionAnswer,
}

impl AcceptedAnswer {
    pub(super) async fn run(self, skills: &Skills, turn: Turn) -> Result<Outcome, Failure> {
        let Self { question_handler, asked, answer } = self;
        let OpenQuestion { skill, state, footer, fields, .. } = asked;
        let skill = skills.index(&skill).map_err(|_| "The turn was not planned by this agent.")?;
        let context = skills.call_context(skill, turn, footer, fields);
        question_handler.resume(state, answer, context).await
    }
}

impl Skills {
    /// Any message but a valid answer leaves the task waiting, and no message starts a new call.
    pub(super) fn plan_answer(&self, incoming: &Incoming<'_>, asked: OpenQuestion) -> Plan {
        let skill = self.by_id(&asked.skill);
        let question_handler = skill.and_then(|skill| skill.question_handler.clone());
        let (Some(skill), Some(question_handler), Some(question)) =
            (skill, question_handler, asked.question())
        else {
            return self.plan_without_skill(&asked.skill, true);
        };
        let again = |why: String| question.parts(&format!("The answer was not taken: {why}.\n\n"));
        let mut answer = match read(&users_parts(incoming.message()), skill.id(), &question.schema)
        {
            Ok(answer) => answer,
            Err(why) => return Plan::reply(again(why)),
        };
        if let QuestionAnswer::Given(fields) = &mut answer
            && let Err(errors) = question.schema.check(fields)
        {
            let parts = again(errors.to_string()).into_iter().chain([errors_part(&errors)]);
            return Plan::reply(parts);
        }
        let accepted = AcceptedAnswer { question_handler, asked, answer };
        Plan::run(skill.policy().clone())
            .continuing()
            .carrying(super::PlannedWork::Answer(accepted))
            .calling(skill.source.clone())
            .for_skill(skill.id())
    }
}

fn read(parts: &[&Part], skill: &str, schema: &Schema) -> Result<QuestionAnswer, String> {
    // Text beside a data part is treated as a comment on the data.
    let has_data = parts.iter().any(|part| part.as_data().is_some());
    let mut parts = parts.iter().filter(|part| !has_data || part.as_text().is_none());
    let part = parts.next().filter(|_| parts.next().is_none());
    let json = match part.map(|part| &part.content) {
        Some(Content::Data(data)) => {
            ExactJson::parse(data.as_str()).map_err(|it| it.to_string())?
        }
        Some(Content::Text(text)) => match scan::unfenced(text) {
            word if word.eq_ignore_ascii_case("decline") => return Ok(QuestionAnswer::Declined),
            text => fields_in(text, skill, schema)?,
        },
        _ => return Err("it must be one part, of text or data".to_owned()),
    };
    let mut fields = match json.value.get("skill").filter(|_| schema.field("skill").is_none()) {
        Some(named) if named == skill => ParsedCall::from_json(json).input,
        Some(_) => return Err("it calls a skill, which takes a new task".to_owned()),
        None => json,
    };
    // MCP's own shape of an answer, unless the question has a field that this could be.
    match fields.value["action"].as_str().filter(|_| schema.field("action").is_none()) {
        Some("decline") => return Ok(QuestionAnswer::Declined),
        Some("cancel") => return Ok(QuestionAnswer::Dismissed),
        Some("accept") => {
            fields.value = fields.value.get_mut("content").map_or(json!({}), Value::take);
        }
        _ => {}
    }
    let names = fields.value.as_object().ok_or("it must be an object")?.keys();
    // A form's schema seldom forbids other fields, and a misspelt name must not pass for an empty answer.
    match names.into_iter().find(|name| schema.field(name).is_none()) {
        Some(name) => Err(format!("there is no field `{}`", clip(name, 60))),
        None => Ok(QuestionAnswer::Given(fields)),
    }
}

fn fields_in(text: &str, skill: &str, schema: &Schema) -> Result<ExactJson, String> {
    if text.starts_with('{') {
        return ExactJson::parse(text).map_err(|error| format!("its JSON is not valid ({error})"));
    }
    let named = text.strip_prefix(skill).and_then(|rest| rest.strip_prefix(' '));
    if let Some(pairs) = named.into_iter().chain([text]).find(|text| key_value::starts(text)) {
        return match key_value::read(pairs)? {
            (fields, "") => Ok(fields),
            _ => Err("it has other text after its fields".to_owned()),
        };
    }
    let mut names = schema.field_names();
    match (names.next(), names.next()) {
        (Some(lone), None) if !text.is_empty() => Ok(json!({ lone: text }).into()),
        _ => Err("it names no field, and this agent has no model to guess with".to_owned()),
    }
}
