//! Finds a document's operations, and gives each an id of its own.

use std::collections::HashSet;

use http::Method;

use crate::OmittedOperation;
use crate::document::DocNode;
use crate::error::{DocumentError, Reason};
use crate::text::one_line;

const METHODS: [Method; 8] = [
    Method::GET,
    Method::PUT,
    Method::POST,
    Method::DELETE,
    Method::OPTIONS,
    Method::HEAD,
    Method::PATCH,
    Method::TRACE,
];

/// The method of OpenAPI 3.2 that reads, as `GET` does, and has a body.
const QUERY: &str = "QUERY";

/// The keyword under which OpenAPI 3.2 has the operations of all other methods.
const ADDITIONAL: &str = "additionalOperations";

/// The other keys that a path item may have, beside its methods.
const SHARED: [&str; 6] = [ADDITIONAL, "$ref", "summary", "description", "servers", "parameters"];

/// An operation, before it is known whether it can be mapped.
pub(super) struct ListedOperation<'a> {
    pub(super) id: String,
    pub(super) method: Method,
    pub(super) path: &'a str,
    /// The path item, which the operation shares with the others on its path.
    pub(super) item: DocNode<'a>,
    pub(super) operation: Result<DocNode<'a>, Reason>,
}

impl ListedOperation<'_> {
    pub(super) fn method_and_path(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub(super) fn is_read_only(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD" | QUERY)
    }
}

/// Lists the operations, and the entries under `paths` that are not operations.
pub(super) fn list<'a>(
    root: DocNode<'a>,
    warnings: &mut Vec<String>,
) -> Result<(Vec<ListedOperation<'a>>, Vec<OmittedOperation>), DocumentError> {
    let wrong = |cause: &str| {
        DocumentError::new(cause, "list the API's operations under `paths`, by path and method")
    };
    let paths = root.get("paths").ok_or_else(|| wrong("there is no `paths` field"))?;
    let paths = paths.follow().map_err(|cause| wrong(&cause))?;
    let members = paths.value.as_object().ok_or_else(|| wrong("`paths` is not a mapping"))?;

    let (mut listed, mut omitted) = (Vec::new(), Vec::new());
    for (path, item) in members.iter().filter(|(path, _)| !path.starts_with("x-")) {
        let written = paths.beside(item);
        let item = match written.follow().and_then(mapping) {
            Ok(item) => item,
            Err(reason) => {
                omitted.push(OmittedOperation::new(one_line(path), path, &reason));
                continue;
            }
        };
        // Operations may also stand beside a `$ref` to more.
        let holders = [Some(item), Some(written).filter(|written| !written.is(item))];
        for holder in holders.into_iter().flatten() {
            let fixed = holder.value.as_object().into_iter().flatten();
            let fixed = fixed
                .filter(|(key, _)| !key.starts_with("x-") && !SHARED.contains(&key.as_str()))
                .map(|(key, value)| (key.as_str(), method(key), holder.beside(value)));
            let additional =
                holder.entries(ADDITIONAL).map(|(key, node)| (key, key.parse().ok(), node));
            for (key, method, node) in fixed.chain(additional) {
                if let Some(method) = method {
                    let operation = node.follow().and_then(mapping);
                    let id = String::new();
                    listed.push(ListedOperation { id, method, path, item, operation });
                } else {
                    let reason =
                        format!("`{key}` is no method; check its spelling and indentation");
                    let id = one_line(&format!("{key} {path}"));
                    omitted.push(OmittedOperation::new(id, path, &reason));
                }
            }
        }
    }
    name(&mut listed, warnings);
    Ok((listed, omitted))
}

fn method(key: &str) -> Option<Method> {
    METHODS
        .into_iter()
        .chain(QUERY.parse())
        .find(|method| method.as_str().eq_ignore_ascii_case(key))
}

fn mapping(node: DocNode) -> Result<DocNode, Reason> {
    let wrong = "it is not a mapping; check the indentation of what follows it";
    if node.value.is_object() { Ok(node) } else { Err(wrong.into()) }
}

/// Assigns the document's own ids first, so that a generated id never displaces one.
fn name(listed: &mut [ListedOperation], warnings: &mut Vec<String>) {
    let written = |one: &ListedOperation| {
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
            let (place, id) = (one.method_and_path(), &one.id);
            warnings.push(format!("{place} repeats the operationId {repeated}, so its id is {id}"));
        }
    }
}
