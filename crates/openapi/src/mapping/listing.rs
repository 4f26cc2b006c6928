//! Finds a document's operations, and gives each an id of its own.

use std::collections::HashSet;

use http::Method;

use crate::Omitted;
use crate::document::Node;
use crate::error::{Problem, Reason};
use crate::text::one_line;

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

/// An operation, before it is known whether it can be mapped.
pub(super) struct Listed<'a> {
    pub(super) id: String,
    pub(super) method: Method,
    pub(super) path: &'a str,
    /// What it shares with the other operations on its path.
    pub(super) item: Node<'a>,
    pub(super) operation: Result<Node<'a>, Reason>,
}

impl Listed<'_> {
    pub(super) fn place(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

/// The operations, and the paths that cannot be read at all.
pub(super) fn list<'a>(
    root: Node<'a>,
    warnings: &mut Vec<String>,
) -> Result<(Vec<Listed<'a>>, Vec<Omitted>), Problem> {
    let wrong = |cause: &str| {
        Problem::new(cause, "list the API's operations under `paths`, by path and method")
    };
    let paths = root.get("paths").ok_or_else(|| wrong("there is no `paths` field"))?;
    let paths = paths.follow().map_err(|cause| wrong(&cause))?;
    let members = paths.value.as_object().ok_or_else(|| wrong("`paths` is not a mapping"))?;

    let (mut listed, mut omitted) = (Vec::new(), Vec::new());
    for (path, item) in members.iter().filter(|(path, _)| !path.starts_with("x-")) {
        let written = paths.beside(item);
        match written.follow().and_then(mapping) {
            Ok(item) if item.is(written) => listed.extend(operations(path, item, item)),
            Ok(item) => {
                listed.extend(operations(path, item, item));
                listed.extend(operations(path, item, written));
            }
            Err(reason) => omitted.push(Omitted::new(one_line(path), path, &reason)),
        }
    }
    name(&mut listed, warnings);
    Ok((listed, omitted))
}

/// The operations of `item` that are written in `holder`, which may be the `$ref` to it.
fn operations<'a>(
    path: &'a str,
    item: Node<'a>,
    holder: Node<'a>,
) -> impl Iterator<Item = Listed<'a>> {
    holder.value.as_object().into_iter().flatten().filter_map(move |(key, operation)| {
        METHODS.iter().find(|method| method.eq_ignore_ascii_case(key))?;
        let method = key.to_ascii_uppercase().parse().ok()?;
        let operation = holder.beside(operation).follow().and_then(mapping);
        Some(Listed { id: String::new(), method, path, item, operation })
    })
}

fn mapping(node: Node) -> Result<Node, Reason> {
    let wrong = "it is not a mapping; check the indentation of what follows it";
    if node.value.is_object() { Ok(node) } else { Err(wrong.into()) }
}

/// Written ids are given out first, so that a made one never displaces one.
fn name(listed: &mut [Listed], warnings: &mut Vec<String>) {
    let written = |one: &Listed| {
        let id = one_line(&one.operation.as_ref().ok()?.scalar("operationId")?);
        (!id.is_empty()).then_some(id)
    };
    let mut taken = HashSet::new();
    for one in listed.iter_mut() {
        one.id = written(one).filter(|id| taken.insert(id.clone())).unwrap_or_default();
    }
    for one in listed.iter_mut().filter(|one| one.id.is_empty()) {
        let method = one.method.as_str().to_ascii_lowercase();
        let words = one.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let stem = std::iter::once(method.as_str()).chain(words).collect::<Vec<_>>().join("_");
        one.id = stem.clone();
        let mut count = 1;
        while !taken.insert(one.id.clone()) {
            count += 1;
            one.id = format!("{stem}_{count}");
        }
        if let Some(repeated) = written(one) {
            let (place, id) = (one.place(), &one.id);
            warnings.push(format!("{place} repeats the operationId {repeated}, so its id is {id}"));
        }
    }
}
