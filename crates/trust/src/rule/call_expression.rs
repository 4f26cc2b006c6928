//! CEL expressions that give any JSON value, over who calls which skill with what.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use cel::IdedExpr;
use serde_json::Value;

use super::check::{self, RuleReads};
use super::expression::to_json;
use super::{RuleError, RuleVariables, VARIABLES, compile, evaluate};

/// A [CEL](https://cel.dev) expression that sees what a [`Rule`](super::Rule) does, and gives a
/// value, as `caller.subject` or `'acme'` does.
#[derive(Clone)]
pub struct CallExpression(Arc<CompiledExpression>);

struct CompiledExpression {
    text: String,
    expression: IdedExpr,
    reads: RuleReads,
}

/// Internal methods of [`CallExpression`]. The `duta` crate does not export them.
pub trait CallExpressionExt {
    /// Whether it looks at the variable of this name.
    fn reads(&self, variable: &str) -> bool;

    /// Its value.
    fn value(&self, variables: &RuleVariables) -> Result<Value, RuleError>;
}

impl CallExpressionExt for CallExpression {
    fn reads(&self, variable: &str) -> bool {
        self.0.reads.variables.contains(&variable)
    }

    fn value(&self, variables: &RuleVariables) -> Result<Value, RuleError> {
        to_json(&evaluate(&self.0.expression, VARIABLES, &variables.0)?)
    }
}

impl FromStr for CallExpression {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let expression = compile(text)?;
        let reads = check::names(&expression, &VARIABLES).map_err(RuleError)?;
        Ok(Self(Arc::new(CompiledExpression { text: text.to_owned(), expression, reads })))
    }
}

impl fmt::Debug for CallExpression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CallExpression").field(&self.0.text).finish()
    }
}
