//! Rules in CEL, over who calls which skill with what.

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use cel::{Context, Program};
use serde_json::Value;

const VARIABLES: [&str; 4] = ["caller", "actors", "skill", "input"];

/// Holds the standard functions, which are costly to set up.
static STANDARD: LazyLock<Context<'static, 'static>> = LazyLock::new(Context::default);

/// A [CEL](https://cel.dev) expression over `caller`, `actors`, `skill` and `input`.
#[derive(Clone)]
pub struct Rule(Arc<(String, Program)>);

/// Why a text is not a rule, or a rule gave no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(String);

/// The values of a rule's variables, in the order of their names above.
#[derive(Debug)]
pub struct Facts([cel::Value; 4]);

impl Facts {
    /// Whole numbers are CEL's `int`, and others its `double`.
    pub fn new(caller: Value, actors: &[String], skill: &str, input: Value) -> Self {
        Self([caller, actors.into(), skill.into(), input].map(convert))
    }
}

impl Rule {
    /// Whether it is true. Any other value than true or false is an error.
    #[doc(hidden)]
    pub fn holds(&self, facts: &Facts) -> Result<bool, RuleError> {
        let mut scope = STANDARD.new_inner_scope();
        for (name, value) in VARIABLES.into_iter().zip(&facts.0) {
            scope.add_variable_from_value(name, value.clone());
        }
        match catch_unwind(AssertUnwindSafe(|| self.0.1.execute(&scope))) {
            Ok(Ok(cel::Value::Bool(holds))) => Ok(holds),
            Ok(Ok(other)) => {
                Err(RuleError(format!("it gave a {}, not true or false", other.type_of())))
            }
            Ok(Err(error)) => Err(RuleError(error.to_string())),
            Err(_) => Err(RuleError("it could not be evaluated".to_owned())),
        }
    }
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let program = Program::compile(text).map_err(|errors| {
            let first = errors.errors.first().map(|error| error.msg.as_str());
            RuleError(format!("this is not CEL: {}", first.unwrap_or_default()))
        })?;
        let references = program.references();
        let is_known = |name: &str| {
            // A macro such as `all(x, …)` binds a name of its own.
            let binds = |separator| text.replace(' ', "").contains(&format!("({name}{separator}"));
            VARIABLES.contains(&name) || name.starts_with('@') || binds(',')
        };
        if let Some(name) = references.variables().into_iter().find(|name| !is_known(name)) {
            let known = VARIABLES.join("`, `");
            return Err(RuleError(format!("there is no `{name}`; a rule sees `{known}`")));
        }
        Ok(Self(Arc::new((text.to_owned(), program))))
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl Eq for Rule {}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rule").field(&self.0.0).finish()
    }
}

fn convert(value: Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.into_iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(name, value)| (name, convert(value)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_is_true_false_or_an_error() {
        let input = json!({ "whole": 500, "part": 500.5, "text": "9", "items": [{ "n": 1 }] });
        let facts =
            Facts::new(json!({ "scopes": ["member"] }), &["agent".to_owned()], "book", input);
        let holds = |rule: &str| rule.parse::<Rule>().unwrap().holds(&facts).ok();
        for (rule, expected) in [
            ("input.whole <= 500 && input.whole > 499.5 && input.whole + 1 == 501", Some(true)),
            ("input.part <= 500", Some(false)),
            (
                "'member' in caller.scopes && actors == ['agent'] && skill.startsWith('b')",
                Some(true),
            ),
            ("input.items.all(item, item.n == 1) && !has(input.absent)", Some(true)),
            ("input.absent <= 500", None),
            ("input.text <= 500", None),
            ("input.whole", None),
        ] {
            assert_eq!(holds(rule), expected, "{rule}");
        }
        for (text, why) in
            [("inptu.n < 1", "no `inptu`"), ("input.n <", "not CEL"), ("", "not CEL")]
        {
            assert!(text.parse::<Rule>().unwrap_err().to_string().contains(why), "{text}");
        }
    }
}
