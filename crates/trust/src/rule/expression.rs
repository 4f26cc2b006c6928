//! CEL expressions that give any JSON value, over what an API has answered.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::Expr;
use cel::objects::Key;
use serde_json::Value;

use super::{RuleError, check, compile, convert, evaluate};

const VARIABLES: [&str; 4] = ["status", "headers", "body", "input"];

/// A [CEL](https://cel.dev) expression over a reply's `status`, `headers` and `body`, and the
/// `input` of the call.
#[derive(Clone)]
pub struct Expression(Arc<(String, IdedExpr)>);

/// The values of an [`Expression`]'s variables.
#[derive(Debug)]
pub struct ReplyVariables([cel::Value; 4]);

impl ReplyVariables {
    /// `headers` is an object, with names in lower case.
    pub fn new(status: u16, headers: Value, body: Value, input: Value) -> Self {
        Self([status.into(), headers, body, input].map(convert))
    }
}

impl Expression {
    /// Its value.
    pub fn value(&self, variables: &ReplyVariables) -> Result<Value, RuleError> {
        to_json(&evaluate(&self.0.1, VARIABLES, &variables.0)?)
    }

    /// The names after `body`, if it is no more than a path such as `body.job.output`.
    pub fn body_path(&self) -> Option<Vec<&str>> {
        let (mut node, mut names) = (&self.0.1, Vec::new());
        while let Expr::Select(select) = &node.expr
            && !select.test
        {
            names.insert(0, &*select.field);
            node = &select.operand;
        }
        matches!(&node.expr, Expr::Ident(name) if name == "body").then_some(names)
    }
}

impl FromStr for Expression {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let expression = compile(text)?;
        check::names(&expression, &VARIABLES).map_err(RuleError)?;
        Ok(Self(Arc::new((text.to_owned(), expression))))
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.0.0).finish()
    }
}

pub(super) fn to_json(value: &cel::Value) -> Result<Value, RuleError> {
    let name = |key: &Key| match key {
        Key::String(name) => String::clone(name),
        other => other.to_string(),
    };
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => (*number).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        cel::Value::Map(fields) => {
            let fields = fields.map.iter().map(|(key, value)| Ok((name(key), to_json(value)?)));
            Value::Object(fields.collect::<Result<_, RuleError>>()?)
        }
        other => {
            return Err(RuleError(format!("it gave a {}, which is not JSON", other.type_of())));
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_expression_reads_a_reply_and_gives_json() {
        let body = json!({ "id": 7, "rows": [{ "n": 1.5 }] });
        let variables =
            ReplyVariables::new(200, json!({ "etag": "a" }), body, json!({ "shop": "s" }));
        let value = |text: &str| text.parse::<Expression>().unwrap().value(&variables).ok();
        assert_eq!(value("input.shop + '/' + string(body.id)"), Some(json!("s/7")));
        assert_eq!(value("{'n': body.rows.map(it, it.n)}"), Some(json!({ "n": [1.5] })));
        assert_eq!(value("status == 200 && headers.etag == 'a'"), Some(json!(true)));
        assert_eq!(value("body.absent"), None);
    }

    #[test]
    fn a_name_that_is_not_there_is_found_before_any_call() {
        let error = "response.status".parse::<Expression>().unwrap_err().to_string();
        assert!(error.contains("no `response`") && error.contains("`body`"), "{error}");
    }
}
