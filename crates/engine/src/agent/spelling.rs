//! Refusing an input that whoever judges it and whoever does the work could read differently.

use duta_trust::{DeclaredFields, check_spelling};
use duta_types::{Error, Json, Message, Part};
use serde_json::Value;

use super::{Incoming, Plan, Policy, Step};

const FIELD: &str = "message.parts";

#[doc(hidden)]
impl Policy {
    /// Refuses a key of `input` that could be taken for another.
    pub fn check_spelling(
        &self,
        input: &Value,
        declared: &impl DeclaredFields,
    ) -> Result<(), Error> {
        let rules = Vec::from_iter(self.allow.iter().chain(&self.approval));
        check_spelling(input, declared, &rules).map_err(|why| Error::field(FIELD, why.to_string()))
    }
}

#[doc(hidden)]
impl Plan {
    /// Says that the input has passed [`Policy::check_spelling`] with its schema.
    pub fn with_spelling_checked(self) -> Self {
        Self { is_spelling_checked: true, ..self }
    }

    /// For a wrapper that prices the input, which it knows to have these `fields`.
    pub fn check_input(self, incoming: &Incoming<'_>, fields: &[String]) -> Result<(), Error> {
        if let Step::Refuse(error) = self.step {
            return Err(error);
        }
        self.policy.check_spelling(&self.read_input(incoming.message)?.1, &fields)
    }

    /// The input as rules are to see it, as text and as a tree.
    pub(crate) fn read_input(&self, message: &Message) -> Result<(Json, Value), Error> {
        let input = self.input.clone().unwrap_or_else(|| Self::input_of(&message.parts));
        let data = || message.parts.iter().filter_map(Part::as_data);
        if data().chain([&input]).any(Json::repeats_a_key) {
            let problem = "has a key twice in one object, so it is not clear which value is meant";
            return Err(Error::field(FIELD, problem));
        }
        let tree = |json: &Json| json.tree().map_err(|why| Error::field(FIELD, why.to_string()));
        let (value, none): (_, &[String]) = (tree(&input)?, &[]);
        if !self.is_spelling_checked {
            self.policy.check_spelling(&value, &none)?;
            // The work may read the parts for itself.
            for part in data().filter(|part| part.as_str() != input.as_str()) {
                Policy::effects().check_spelling(&tree(part)?, &none)?;
            }
        }
        Ok((input, value))
    }
}
