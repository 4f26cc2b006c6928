//! Refuses an input that the rules and the work could read differently.

use duta_types::{Error, Json, JsonExt, Message, Part};
use serde_json::Value;

use super::policy::invalid_parts;
use super::{Plan, Policy};
use crate::ext::*;

impl Plan {
    /// The input that rules are to see, as JSON text and as a tree.
    pub(crate) fn read_input(&self, message: &Message) -> Result<(Json, Value), Error> {
        let input = self.input.clone().unwrap_or_else(|| Self::input_of(&message.parts));
        let data = || message.parts.iter().filter_map(Part::as_data);
        if data().chain([&input]).any(Json::repeats_a_key) {
            let problem = "has a key twice in one object, so it is not clear which value is meant";
            return Err(invalid_parts(problem));
        }
        let tree = |json: &Json| json.to_tree().map_err(invalid_parts);
        let (value, none): (_, &[String]) = (tree(&input)?, &[]);
        if !self.is_spelling_checked {
            self.policy.check_spelling(&value, &none)?;
            // The work may read the message's parts instead of the input, so they are checked too.
            for part in data().filter(|part| part.as_str() != input.as_str()) {
                Policy::effects().check_spelling(&tree(part)?, &none)?;
            }
        }
        Ok((input, value))
    }
}
