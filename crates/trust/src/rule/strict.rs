//! Two tests that CEL would answer with false, and that are errors here.
//!
//! A caller picks the form of its input, and whoever does the work may read `"true"` as `true`, or
//! JSON out of a text. A plain false would let that caller step round an `approval`.

use cel::common::ast::{CallExpr, EntryExpr, Expr, SelectExpr, operators as op};
use cel::{Context, ExecutionError, IdedExpr, Value};

const COMPARABLE: &str = "comparable_";

/// The standard functions, and the one that [`tighten`] calls.
pub(super) fn context() -> Context<'static, 'static> {
    let mut context = Context::default();
    context.add_function(COMPARABLE, comparable).expect("CEL has no function of that name");
    context
}

/// Makes an error of `has()` on what is no object, and of comparing a value with its own spelling.
pub(super) fn tighten(node: &mut IdedExpr) {
    operands(&mut node.expr).into_iter().for_each(tighten);
    let (guard, otherwise) = match &node.expr {
        Expr::Select(select) if select.test => {
            let kind = call("type", vec![IdedExpr::clone(&select.operand)]);
            let is_object = call(op::EQUALS, vec![kind, expr_node(Expr::Ident("map".to_owned()))]);
            // Reading the field fails, and says why.
            (is_object, expr_node(Expr::Select(SelectExpr { test: false, ..select.clone() })))
        }
        Expr::Call(CallExpr { func_name, args, .. })
            if [op::EQUALS, op::NOT_EQUALS, op::IN].contains(&func_name.as_str())
                && !args.iter().any(is_type) =>
        {
            // The guard either is true or fails, so the other branch is never taken.
            (call(COMPARABLE, args.clone()), IdedExpr::default())
        }
        _ => return,
    };
    *node = call(op::CONDITIONAL, vec![guard, std::mem::take(node), otherwise]);
}

fn comparable(one: Value, other: Value) -> Result<bool, ExecutionError> {
    let is_other_spelling = |other: &Value| spells(&one, other) || spells(other, &one);
    let is_unclear = match &other {
        Value::List(items) => items.iter().any(is_other_spelling) && !items.contains(&one),
        other => is_other_spelling(other),
    };
    match is_unclear {
        true => Err(ExecutionError::function_error("==", "a value is compared with its spelling")),
        false => Ok(true),
    }
}

fn spells(text: &Value, value: &Value) -> bool {
    let Value::String(text) = text else { return false };
    match value {
        Value::Bool(flag) => text.parse() == Ok(*flag),
        Value::Int(_) | Value::UInt(_) | Value::Float(_) => {
            text.parse().is_ok_and(|number| Value::Float(number) == *value)
        }
        _ => false,
    }
}

fn is_type(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Call(call) if call.func_name == "type")
}

fn operands(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(it) => vec![&mut it.key, &mut it.value],
                EntryExpr::StructField(it) => vec![&mut it.value],
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn call(name: &str, args: Vec<IdedExpr>) -> IdedExpr {
    expr_node(Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args }))
}

fn expr_node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
