//! The keys of the input that a rule looks for, each with the place where it looks.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators as op};

/// The path from the input to a value in it. `None` stands for any key or item.
type InputPath = Vec<Option<String>>;

/// A place is `None` where the rule looks in a value whose origin is not known.
#[derive(Default)]
pub(super) struct InputKeys(Vec<(Option<InputPath>, String)>);

impl InputKeys {
    pub(super) fn of(rule: &IdedExpr) -> Self {
        let mut walk = KeyVisitor::default();
        walk.visit(rule);
        // Where a rule computes a key or iterates over keys, the key could be any string in the rule.
        for place in walk.searched {
            walk.keys.extend(walk.texts.iter().map(|text| (place.clone(), (*text).to_owned())));
        }
        Self(walk.keys)
    }

    /// The keys that the rule looks for in the object at `path`, where `None` is an array's item.
    pub(super) fn at(&self, path: &[Option<&str>]) -> impl Iterator<Item = &str> {
        let leads_here = move |place: &InputPath| {
            let is_same = |(wanted, step): (&Option<String>, &Option<&str>)| {
                wanted.is_none() || wanted.as_deref() == *step
            };
            place.len() == path.len() && place.iter().zip(path).all(is_same)
        };
        let here = self.0.iter().filter(move |(place, _)| place.as_ref().is_none_or(leads_here));
        here.map(|(_, key)| &**key)
    }
}

/// Where a value comes from.
#[derive(Clone)]
enum ValueOrigin {
    Input(InputPath),
    /// It is surely no part of the input.
    Elsewhere,
    Unknown,
}

#[derive(Default)]
struct KeyVisitor<'a> {
    /// The names that macros such as `all(x, …)` have bound around the place being visited.
    bound: Vec<(&'a str, ValueOrigin)>,
    keys: Vec<(Option<InputPath>, String)>,
    searched: Vec<Option<InputPath>>,
    texts: Vec<&'a str>,
}

impl<'a> KeyVisitor<'a> {
    fn visit(&mut self, node: &'a IdedExpr) -> ValueOrigin {
        match &node.expr {
            Expr::Ident(name) => match self.bound.iter().rfind(|(bound, _)| bound == name) {
                Some((_, origin)) => origin.clone(),
                None if name == "input" => ValueOrigin::Input(InputPath::new()),
                None => ValueOrigin::Elsewhere,
            },
            Expr::Select(select) => {
                let object = self.visit(&select.operand);
                self.look_up(object, Some(&select.field))
            }
            Expr::Call(call) => {
                let operands = call.target.as_deref().into_iter().chain(&call.args);
                let origins = Vec::from_iter(operands.map(|operand| self.visit(operand)));
                match (call.func_name.as_str(), &call.args[..], &origins[..]) {
                    (op::INDEX, [_, key], [object, _]) | (op::IN, [key, _], [_, object]) => {
                        self.look_up(object.clone(), text(key))
                    }
                    _ => derived(&origins),
                }
            }
            Expr::Comprehension(each) => {
                let range = self.visit(&each.iter_range);
                let (item, outer) = (self.look_up(range, None), self.bound.len());
                let names = [&each.iter_var].into_iter().chain(&each.iter_var2);
                self.bound.extend(names.map(|name| (name.as_str(), item.clone())));
                let step = self.visit(&each.loop_step);
                self.bound.truncate(outer);
                derived(&[item, step])
            }
            Expr::List(list) => {
                derived(&Vec::from_iter(list.elements.iter().map(|item| self.visit(item))))
            }
            Expr::Map(map) => {
                let mut origins = Vec::new();
                for entry in &map.entries {
                    let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
                    // The map may be compared with any object of the input.
                    self.look_up(ValueOrigin::Unknown, text(&entry.key));
                    origins.extend([self.visit(&entry.key), self.visit(&entry.value)]);
                }
                derived(&origins)
            }
            _ => {
                self.texts.extend(text(node));
                ValueOrigin::Elsewhere
            }
        }
    }

    /// Notes that `key`, or else some key or item, is read from `object`.
    fn look_up(&mut self, object: ValueOrigin, key: Option<&str>) -> ValueOrigin {
        let place = match object {
            ValueOrigin::Input(path) => Some(path),
            ValueOrigin::Unknown => None,
            ValueOrigin::Elsewhere => return ValueOrigin::Elsewhere,
        };
        match key {
            Some(key) => self.keys.push((place.clone(), key.to_owned())),
            None => self.searched.push(place.clone()),
        }
        let inner =
            |path: InputPath| ValueOrigin::Input([path, vec![key.map(str::to_owned)]].concat());
        place.map_or(ValueOrigin::Unknown, inner)
    }
}

fn derived(from: &[ValueOrigin]) -> ValueOrigin {
    match from.iter().all(|origin| matches!(origin, ValueOrigin::Elsewhere)) {
        true => ValueOrigin::Elsewhere,
        false => ValueOrigin::Unknown,
    }
}

fn text(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
