//! A question that a skill asks in the middle of its work, and what its task remembers meanwhile.

use duta_engine::{Failure, Outcome};
use duta_types::{ExactJson, Json, Part, clip};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::router::schema_part;
use crate::schema::{Schema, sample};
use crate::skill::Job;

const QUESTION_CHARS: usize = 8000;

/// The side of a skill that goes on after a question. `state` is what it gave [`Question::ask`].
pub(crate) trait Asker: Send + Sync {
    fn resume(
        &self,
        state: String,
        answer: Answer,
        job: Job,
    ) -> BoxFuture<'_, Result<Outcome, Failure>>;

    /// No answer will come.
    fn release<'a>(&'a self, task_id: &'a str, state: &'a str) -> BoxFuture<'a, ()>;
}

pub(crate) enum Answer {
    /// Fields that fit the question's schema.
    Given(ExactJson),
    Declined,
    /// Put aside with no yes or no.
    Dismissed,
}

pub(crate) struct Question {
    text: String,
    pub(crate) schema: Box<Schema>,
}

/// The memo of a task that waits for an answer. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Asked {
    pub(crate) skill: String,
    question: String,
    /// As JSON text, like `state`, so that the memo is never too deep to store.
    schema: String,
    pub(crate) state: String,
    pub(crate) footer: String,
}

impl Question {
    /// `None` unless `schema` is a usable one.
    pub(crate) fn new(text: &str, schema: &Value) -> Option<Self> {
        let schema = Some(schema).filter(|it| it.is_object()).map(Schema::new).map(Box::new)?;
        schema.validator().ok()?;
        Some(Self { text: clip(text, QUESTION_CHARS), schema })
    }

    /// Leaves the task waiting for the answer.
    pub(crate) fn ask(self, skill: &str, state: String, footer: String) -> Outcome {
        let outcome = Outcome::input_required(self.parts(""));
        let (skill, schema) = (skill.to_owned(), self.schema.json().to_string());
        let asked = Asked { skill, question: self.text, schema, state, footer };
        outcome.remembering(Json::of(&asked).expect("strings always serialise"))
    }

    /// The question and how to answer it, after `preamble`.
    pub(crate) fn parts(&self, preamble: &str) -> [Part; 2] {
        let how = match self.schema.describe() {
            fields if fields.is_empty() => "To agree, continue this task with {}".to_owned(),
            fields => format!(
                "Fields: {fields}.\nContinue this task with them, as data, as key=value text, or \
                 like this:\n{}",
                sample(self.schema.tree())
            ),
        };
        let asked = format!("{preamble}{}", self.text);
        let text = Part::text(format!("{asked}\n\n{how}\nTo refuse, send the word decline."));
        // For whoever shows a form, which needs no telling how to answer.
        [text.with_metadata("question", serde_json::Value::from(asked)), schema_part(&self.schema)]
    }
}

impl Asked {
    pub(crate) fn question(&self) -> Option<Question> {
        Question::new(&self.question, &serde_json::from_str(&self.schema).ok()?)
    }
}
