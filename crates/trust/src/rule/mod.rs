//! Rules in CEL, over who calls which skill with what.

mod call_expression;
mod check;
mod expression;
mod keys;
mod spelling;
mod strict;

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use cel::{Context, IdedExpr, Program};
use serde_json::Value;

pub use call_expression::{CallExpression, CallExpressionExt};
pub use expression::{Expression, ReplyVariables};
pub use spelling::{AmbiguousKey, DeclaredFields, check_spelling};

const VARIABLES: [&str; 4] = ["caller", "actors", "skill", "input"];

/// Holds the standard functions, which are costly to set up.
static STANDARD: LazyLock<Context<'static, 'static>> = LazyLock::new(strict::context);

/// A [CEL](https://cel.dev) expression over `caller`, `actors`, `skill` and `input`.
#[derive(Clone)]
pub struct Rule {
    compiled: Arc<CompiledRule>,
    /// Where the operator wrote it.
    place: Option<Arc<str>>,
}

struct CompiledRule {
    text: String,
    expression: IdedExpr,
    reads: check::RuleReads,
    keys: keys::InputKeys,
}

/// Why a text is not a rule, or a rule gave no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(String);

/// The values of a rule's variables, in the order of their names above.
#[derive(Debug)]
pub struct RuleVariables([cel::Value; 4]);

impl RuleVariables {
    /// Whole numbers are CEL's `int`, and others its `double`.
    pub fn new(caller: Value, actors: &[String], skill: &str, input: Value) -> Self {
        Self([caller, actors.into(), skill.into(), input].map(convert))
    }
}

/// Internal methods of [`Rule`]. The `duta` crate does not export them.
pub trait RuleExt {
    /// The same rule, which the operator wrote at `place`.
    fn written_at(&self, place: &str) -> Self;

    /// What the operator knows it by: its place, or else its text.
    fn name(&self) -> String;

    /// Whether it looks at the variable of this name.
    fn reads(&self, variable: &str) -> bool;

    /// The fields of `input` that it names.
    fn input_fields(&self) -> &[String];

    /// Whether it reads `caller.scopes`, and has `scope` among its string literals.
    fn names_scope(&self, scope: &str) -> bool;

    /// Whether it reads `skill`, and has `id` among its string literals.
    fn names_skill(&self, id: &str) -> bool;

    /// Whether it is true. Any other value than true or false is an error.
    fn holds(&self, variables: &RuleVariables) -> Result<bool, RuleError>;
}

impl RuleExt for Rule {
    fn written_at(&self, place: &str) -> Self {
        Self { place: Some(place.into()), ..self.clone() }
    }

    fn name(&self) -> String {
        self.place
            .as_deref()
            .map_or_else(|| format!("`{:.200}`", self.compiled.text), str::to_owned)
    }

    fn reads(&self, variable: &str) -> bool {
        self.compiled.reads.variables.contains(&variable)
    }

    fn input_fields(&self) -> &[String] {
        &self.compiled.reads.input_fields
    }

    fn names_scope(&self, scope: &str) -> bool {
        self.compiled.reads.reads_scopes
            && self.compiled.reads.texts.iter().any(|text| text == scope)
    }

    fn names_skill(&self, id: &str) -> bool {
        self.reads("skill") && self.compiled.reads.texts.iter().any(|text| text == id)
    }

    fn holds(&self, variables: &RuleVariables) -> Result<bool, RuleError> {
        match evaluate(&self.compiled.expression, VARIABLES, &variables.0)? {
            cel::Value::Bool(holds) => Ok(holds),
            other => Err(RuleError(format!("it gave a {}, not true or false", other.type_of()))),
        }
    }
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let mut expression = compile(text)?;
        let reads = check::reads(&expression).map_err(RuleError)?;
        let keys = keys::InputKeys::of(&expression);
        strict::tighten(&mut expression);
        let compiled = Arc::new(CompiledRule { text: text.to_owned(), expression, reads, keys });
        Ok(Self { compiled, place: None })
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.compiled.text == other.compiled.text
    }
}

impl Eq for Rule {}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rule").field(&self.compiled.text).finish()
    }
}

fn compile(text: &str) -> Result<IdedExpr, RuleError> {
    let program = Program::compile(text).map_err(|errors| {
        let first = errors.errors.first().map(|error| error.msg.as_str());
        RuleError(format!("this is not CEL: {}", first.unwrap_or_default()))
    })?;
    Ok(program.expression().clone())
}

fn evaluate(
    expression: &IdedExpr,
    names: [&str; 4],
    values: &[cel::Value; 4],
) -> Result<cel::Value, RuleError> {
    let mut scope = STANDARD.new_inner_scope();
    for (name, value) in names.into_iter().zip(values) {
        scope.add_variable_from_value(name, value.clone());
    }
    match catch_unwind(AssertUnwindSafe(|| scope.resolve(expression))) {
        Ok(value) => value.map_err(|error| RuleError(error.to_string())),
        Err(_) => Err(RuleError("it could not be evaluated".to_owned())),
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
        let variables = RuleVariables::new(
            json!({ "scopes": ["member"] }),
            &["agent".to_owned()],
            "book",
            input,
        );
        let holds = |rule: &str| rule.parse::<Rule>().unwrap().holds(&variables).ok();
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
            ("has(input.text.n)", None),
            ("input.items.exists(item, has(item.n.m))", None),
            ("has(input.items.n)", None),
            ("input.text == 9", None),
            ("input.whole != '500'", None),
            ("input.text in [8, 9]", None),
            ("input.text == 8 || input.whole == null || input.whole in ['a']", Some(false)),
            ("input.whole == 500.0 && 'text' in input && input.text.matches('^9')", Some(true)),
            ("type(input.text) == string && size(input.items.map(it, it.n)) == 1", Some(true)),
        ] {
            assert_eq!(holds(rule), expected, "{rule}");
        }
    }

    #[test]
    fn a_rule_that_could_never_work_is_no_rule() {
        for (text, why) in [
            ("inptu.n < 1", "no `inptu`"),
            ("input.all(x, x > 0) && x > 0", "no `x`"),
            ("input.n <", "not CEL"),
            ("", "not CEL"),
            ("1+1", "true or false"),
            ("caller.name", "true or false"),
            ("input.ok && size(input)", "true or false"),
            ("actors.filter(it, it == 'a')", "true or false"),
            ("caller.nmae == 'x'", "no `nmae`"),
            ("caller['nmae'] == 'x'", "no `nmae`"),
            ("skill.id == 'x'", "no `id`"),
            ("input.startswith('a')", "no function `startswith`"),
            ("len(input) > 1", "no function `len`"),
        ] {
            assert!(text.parse::<Rule>().unwrap_err().to_string().contains(why), "{text}");
        }
    }
}
