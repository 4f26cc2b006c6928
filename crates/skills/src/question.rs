//! A question that a skill asks in the middle of its work, and what its task remembers meanwhile.

use duta_engine::{Failure, Outcome};
use duta_types::{ExactJson, Json, Part, clip};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call_context::CallContext;
use crate::schema::{Schema, field_list, sample};
use crate::structured_input::schema_part;

/// The room for the fields of an answer, in the text of its question.
const FIELDS_BYTES: usize = 4 << 10;

const QUESTION_CHARS: usize = 8000;

/// The part of a skill that continues after a question. `state` is what the skill gave to
/// [`Question::ask`].
pub trait QuestionHandler: Send + Sync {
    /// Continues the work with the caller's answer.
    fn resume(
        &self,
        state: String,
        answer: QuestionAnswer,
        context: CallContext,
    ) -> BoxFuture<'_, Result<Outcome, Failure>>;

    /// Frees what is held for a question that will never be answered.
    fn release<'a>(&'a self, task_id: &'a str, state: &'a str) -> BoxFuture<'a, ()>;
}

/// What a caller replied to a question.
pub enum QuestionAnswer {
    /// The caller gave fields that fit the question's schema.
    Given(ExactJson),
    /// The caller refused.
    Declined,
    /// The caller dismissed the question without agreeing or refusing.
    Dismissed,
}

/// A question, with the schema of its answer.
pub struct Question {
    text: String,
    pub(crate) schema: Box<Schema>,
}

/// The memo of a task that waits for an answer. A change here is a change of the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenQuestion {
    pub(crate) skill: String,
    question: String,
    /// As JSON text, like `state`, so that the memo is never too deep to store.
    schema: String,
    pub(crate) state: String,
    pub(crate) footer: String,
    /// The fields of the result that the caller has asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<Vec<String>>,
}

impl Question {
    /// Returns `None` if `schema` cannot be used.
    pub fn new(text: &str, schema: &Value) -> Option<Self> {
        let schema = Some(schema).filter(|it| it.is_object()).map(Schema::new).map(Box::new)?;
        schema.compile_error().is_none().then(|| Self { text: clip(text, QUESTION_CHARS), schema })
    }

    /// Leaves the task waiting for the answer.
    pub fn ask(mut self, state: String, context: CallContext) -> Outcome {
        let CallContext { skill, filter, footer, .. } = context;
        self.text = filter.links(&self.text).into_owned();
        let outcome = Outcome::input_required(self.parts(""));
        let (skill, schema) = (skill.id.clone(), self.schema.json().to_string());
        let fields = filter.asked().map(<[_]>::to_vec);
        let asked = OpenQuestion { skill, question: self.text, schema, state, footer, fields };
        outcome.remembering(Json::of(&asked).expect("strings always serialise"))
    }

    /// The question and how to answer it, after `preamble`.
    pub(crate) fn parts(&self, preamble: &str) -> [Part; 2] {
        let how = match field_list::brief(self.schema.tree(), FIELDS_BYTES) {
            fields if fields.is_empty() => "To agree, continue this task with {}".to_owned(),
            fields => format!(
                "Fields:\n{fields}Continue this task with them, as data, as key=value text, or \
                 like this:\n{}",
                sample(self.schema.tree())
            ),
        };
        let asked = format!("{preamble}{}", self.text);
        let text = Part::text(format!("{asked}\n\n{how}\nTo refuse, send the word decline."));
        // The metadata has the bare question, for a client that shows a form.
        [text.with_metadata("question", serde_json::Value::from(asked)), schema_part(&self.schema)]
    }
}

impl OpenQuestion {
    pub(crate) fn question(&self) -> Option<Question> {
        Question::new(&self.question, &serde_json::from_str(&self.schema).ok()?)
    }
}
