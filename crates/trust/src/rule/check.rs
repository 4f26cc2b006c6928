//! Static checks of a rule, which find unknown names and results that are not booleans.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators as op};
use cel::{ExecutionError, IdedExpr};

use super::{STANDARD, VARIABLES};

const CALLER_FIELDS: [&str; 5] = ["name", "issuer", "subject", "scopes", "anonymous"];
const ARITHMETIC: [&str; 6] =
    [op::ADD, op::SUBSTRACT, op::MULTIPLY, op::DIVIDE, op::MODULO, op::NEGATE];
const CONVERSIONS: [&str; 9] =
    ["size", "int", "uint", "double", "string", "bytes", "type", "timestamp", "duration"];

/// What a rule looks at.
#[derive(Default)]
pub(super) struct RuleReads {
    pub(super) variables: Vec<&'static str>,
    pub(super) input_fields: Vec<String>,
    pub(super) reads_scopes: bool,
    /// Its string literals.
    pub(super) texts: Vec<String>,
}

/// What `rule` reads, or why it could never work.
pub(super) fn reads(rule: &IdedExpr) -> Result<RuleReads, String> {
    let mut walk = CheckVisitor { variables: &VARIABLES, ..CheckVisitor::default() };
    walk.visit(rule)?;
    walk.require_bool(rule)?;
    Ok(walk.read)
}

/// What `expression` reads. It may use no other name than these `variables` and CEL's own.
pub(super) fn names(
    expression: &IdedExpr,
    variables: &'static [&str],
) -> Result<RuleReads, String> {
    let mut walk = CheckVisitor { variables, ..CheckVisitor::default() };
    walk.visit(expression).map(|()| walk.read)
}

#[derive(Default)]
struct CheckVisitor<'a> {
    variables: &'static [&'static str],
    /// The names that macros such as `all(x, …)` have bound around the place being visited.
    bound: Vec<&'a str>,
    read: RuleReads,
}

impl<'a> CheckVisitor<'a> {
    fn visit(&mut self, node: &'a IdedExpr) -> Result<(), String> {
        match &node.expr {
            Expr::Ident(name) if self.bound.contains(&name.as_str()) => Ok(()),
            Expr::Ident(name) => match self.variable(node) {
                Some(variable) => {
                    self.read.variables.push(variable);
                    Ok(())
                }
                // A type, such as `string`.
                None if !is_undeclared(node) => Ok(()),
                None => Err(format!(
                    "there is no `{name}`; a rule sees `{}`",
                    self.variables.join("`, `")
                )),
            },
            Expr::Select(select) => {
                self.require_field(&select.operand, &select.field)?;
                self.visit(&select.operand)
            }
            Expr::Call(call) => {
                let mut operands = call.target.as_deref().into_iter().chain(&call.args);
                operands.try_for_each(|operand| self.visit(operand))?;
                self.check_call(call)
            }
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range)?;
                let outer = self.bound.len();
                let names = [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2);
                self.bound.extend(names.map(String::as_str));
                self.visit(&each.loop_step)?;
                self.bound.truncate(outer);
                Ok(())
            }
            Expr::List(list) => list.elements.iter().try_for_each(|item| self.visit(item)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(it) => self.visit(&it.key).and_then(|()| self.visit(&it.value)),
                EntryExpr::StructField(it) => self.visit(&it.value),
            }),
            Expr::Struct(made) => Err(format!("there is no type `{}`", made.type_name)),
            Expr::Literal(LiteralValue::String(text)) => {
                self.read.texts.push(text.inner().to_owned());
                Ok(())
            }
            Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn check_call(&mut self, call: &CallExpr) -> Result<(), String> {
        match (call.func_name.as_str(), &call.args[..]) {
            (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, operands) => {
                operands.iter().try_for_each(|operand| self.require_bool(operand))
            }
            (op::CONDITIONAL, [condition, ..]) => self.require_bool(condition),
            (op::INDEX, [of, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }]) => {
                self.require_field(of, key.inner())
            }
            (name, _) if name.starts_with(char::is_alphabetic) && !exists(call) => {
                Err(format!("there is no function `{name}`; names are as in `startsWith`"))
            }
            _ => Ok(()),
        }
    }

    fn require_field(&mut self, of: &IdedExpr, field: &str) -> Result<(), String> {
        match self.variable(of) {
            Some("caller") if !CALLER_FIELDS.contains(&field) => {
                Err(format!("`caller` has no `{field}`; it has `{}`", CALLER_FIELDS.join("`, `")))
            }
            Some("caller") => {
                self.read.reads_scopes |= field == "scopes";
                Ok(())
            }
            Some("skill") => Err(format!("`skill` has no `{field}`; it is a string")),
            Some("actors") => Err(format!("`actors` has no `{field}`; it is a list")),
            Some("input") => {
                self.read.input_fields.push(field.to_owned());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn require_bool(&self, node: &IdedExpr) -> Result<(), String> {
        match self.may_be_bool(node) {
            true => Ok(()),
            false => Err("a rule, and each condition in it, must be true or false".to_owned()),
        }
    }

    fn may_be_bool(&self, node: &IdedExpr) -> bool {
        match &node.expr {
            Expr::Literal(literal) => matches!(literal, LiteralValue::Boolean(_)),
            Expr::List(_) | Expr::Map(_) => false,
            Expr::Ident(_) => matches!(self.variable(node), None | Some("input")),
            Expr::Select(select) if self.variable(&select.operand) == Some("caller") => {
                select.test || select.field == "anonymous"
            }
            Expr::Call(call) => match call.func_name.as_str() {
                op::CONDITIONAL => call.args.iter().skip(1).any(|arm| self.may_be_bool(arm)),
                name => !ARITHMETIC.contains(&name) && !CONVERSIONS.contains(&name),
            },
            Expr::Comprehension(each) => !matches!(each.accu_init.expr, Expr::List(_)),
            _ => true,
        }
    }

    fn variable(&self, node: &IdedExpr) -> Option<&'static str> {
        let Expr::Ident(name) = &node.expr else { return None };
        self.variables.iter().copied().find(|known| known == name && !self.bound.contains(known))
    }
}

/// The CEL library cannot list its functions, so the function is called with null arguments.
fn exists(call: &CallExpr) -> bool {
    let null = || IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
    let trial = CallExpr {
        func_name: call.func_name.clone(),
        target: call.target.as_ref().map(|_| null().into()),
        args: call.args.iter().map(|_| null()).collect(),
    };
    !is_undeclared(&IdedExpr { id: 0, expr: Expr::Call(trial) })
}

fn is_undeclared(node: &IdedExpr) -> bool {
    matches!(STANDARD.resolve(node), Err(ExecutionError::UndeclaredReference(_)))
}
