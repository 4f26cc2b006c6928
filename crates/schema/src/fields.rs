//! The names of the fields that a schema describes, without the rest of what it says.
//!
//! All the schemas of one document share one graph, in which each is read once. So the results of
//! thousands of operations cost little more than the schemas that they refer to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// The nodes that every graph starts with.
const SCALAR: usize = 0;
const UNKNOWN: usize = 1;

/// A schema, in a document against which its references are resolved.
pub trait SchemaCursor<'a>: Copy {
    /// The schema.
    fn value(self) -> &'a Value;
    /// A cursor for a schema inside this one.
    fn inner(self, value: &'a Value) -> Self;
    /// What its `$ref` leads to, if that can be found.
    fn referenced(self) -> Option<Self>;
    /// The number of its file. Within one file, equal references lead to the same schema.
    fn file(self) -> usize;
}

/// The fields that are declared at one place in a value. A list has the fields of its items.
#[derive(Clone)]
pub struct FieldNames {
    graph: Arc<[Node]>,
    /// Every schema that applies to the place.
    nodes: Vec<usize>,
}

/// Reads the schemas of one document.
pub struct FieldGraph<'a> {
    nodes: Vec<Node>,
    /// The node of each schema that has been met, by the schema's address in memory.
    known: HashMap<usize, usize>,
    /// The node that each reference of each file leads to. Most are written many times.
    references: HashMap<(usize, &'a str), usize>,
}

#[derive(Default)]
struct Node {
    fields: Vec<(Box<str>, usize)>,
    /// The schemas that describe the same place, or the items of a list there.
    parts: Vec<usize>,
    is_list: bool,
    is_open: bool,
}

impl Default for FieldGraph<'_> {
    fn default() -> Self {
        let unknown = Node { is_open: true, ..Node::default() };
        Self {
            nodes: vec![Node::default(), unknown],
            known: HashMap::new(),
            references: HashMap::new(),
        }
    }
}

impl<'a> FieldGraph<'a> {
    /// Reads `schema` and all that it leads to, and returns the number of its node.
    pub fn add(&mut self, schema: impl SchemaCursor<'a>) -> usize {
        let mut unread = Vec::new();
        let root = self.node_of(schema, &mut unread);
        while let Some((number, schema)) = unread.pop() {
            self.nodes[number] = self.read(schema, &mut unread);
        }
        root
    }

    /// Returns the function that gives the fields of a value which fits any of some nodes.
    pub fn finish(self) -> impl Fn(Vec<usize>) -> FieldNames + use<> {
        let graph = Arc::<[Node]>::from(self.nodes);
        move |nodes| FieldNames { graph: Arc::clone(&graph), nodes }
    }

    fn node_of<C: SchemaCursor<'a>>(&mut self, at: C, unread: &mut Vec<(usize, C)>) -> usize {
        let Some(keywords) = at.value().as_object() else { return UNKNOWN };
        match keywords.get("type") {
            Some(kind) if is_scalar(kind) => SCALAR,
            None if keywords.len() == 1 && keywords.contains_key("$ref") => {
                self.target_of(at, unread)
            }
            _ => self.own_node(at, unread),
        }
    }

    fn target_of<C: SchemaCursor<'a>>(&mut self, at: C, unread: &mut Vec<(usize, C)>) -> usize {
        let key = (at.file(), at.value()["$ref"].as_str().unwrap_or_default());
        if let Some(node) = self.references.get(&key) {
            return *node;
        }
        let node = at.referenced().map_or(UNKNOWN, |target| self.own_node(target, unread));
        self.references.insert(key, node);
        node
    }

    fn own_node<C: SchemaCursor<'a>>(&mut self, at: C, unread: &mut Vec<(usize, C)>) -> usize {
        *self.known.entry(std::ptr::from_ref(at.value()).addr()).or_insert_with(|| {
            unread.push((self.nodes.len(), at));
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        })
    }

    fn read<C: SchemaCursor<'a>>(&mut self, at: C, unread: &mut Vec<(usize, C)>) -> Node {
        let (schema, mut node) = (at.value(), Node::default());
        let mut is_closed = false;
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let mut node_of = |inner| self.node_of(at.inner(inner), unread);
            match (keyword.as_str(), value) {
                ("properties", Value::Object(fields)) => {
                    let fields = fields.iter().map(|(name, it)| (name[..].into(), node_of(it)));
                    node.fields = fields.collect();
                }
                ("allOf" | "anyOf" | "oneOf" | "items" | "prefixItems", Value::Array(parts)) => {
                    node.parts.extend(parts.iter().map(node_of));
                }
                ("items" | "then" | "else", part) => node.parts.push(node_of(part)),
                ("$ref", _) => node.parts.push(self.target_of(at, unread)),
                ("type", kind) if is_scalar(kind) => is_closed = true,
                ("additionalProperties", Value::Bool(false)) => is_closed = true,
                ("additionalProperties" | "patternProperties" | "discriminator", _) => {
                    node.is_open = true;
                }
                _ => {}
            }
            node.is_list |= keyword == "items" || (keyword == "type" && value == "array");
        }
        node.is_open |= node.fields.is_empty() && node.parts.is_empty() && !is_closed;
        node
    }
}

fn is_scalar(kind: &Value) -> bool {
    matches!(kind.as_str(), Some("string" | "integer" | "number" | "boolean" | "null"))
}

impl FieldNames {
    /// The fields of a schema that refers only to itself.
    pub fn of(schema: &Value) -> Self {
        let mut graph = FieldGraph::default();
        let root = graph.add(LoneSchema { root: schema, value: schema });
        graph.finish()(vec![root])
    }

    /// Each field, with the fields inside it.
    pub fn fields(&self) -> Vec<(&str, Self)> {
        let mut fields = Vec::<(&str, Self)>::new();
        for (name, node) in self.parts().flat_map(|part| &part.fields) {
            match fields.iter_mut().find(|(known, _)| *known == &**name) {
                Some((_, inner)) => inner.nodes.push(*node),
                None => fields.push((name, Self { graph: self.graph.clone(), nodes: vec![*node] })),
            }
        }
        fields
    }

    /// Whether the value may be a list.
    pub fn is_list(&self) -> bool {
        self.parts().any(|part| part.is_list)
    }

    /// Whether the schema expects fields that it does not name, or says nothing of the value.
    pub fn is_open(&self) -> bool {
        self.parts().any(|part| part.is_open)
    }

    fn parts(&self) -> impl Iterator<Item = &Node> {
        let (mut unseen, mut seen) = (self.nodes.clone(), HashSet::new());
        std::iter::from_fn(move || {
            let number = std::iter::from_fn(|| unseen.pop()).find(|it| seen.insert(*it))?;
            unseen.extend(self.graph[number].parts.iter().rev());
            Some(&self.graph[number])
        })
    }
}

#[derive(Clone, Copy)]
struct LoneSchema<'a> {
    root: &'a Value,
    value: &'a Value,
}

impl<'a> SchemaCursor<'a> for LoneSchema<'a> {
    fn value(self) -> &'a Value {
        self.value
    }

    fn inner(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    fn referenced(self) -> Option<Self> {
        Some(self.inner(self.root.pointer(&local_pointer(self.value)?)?))
    }

    fn file(self) -> usize {
        0
    }
}

/// The JSON pointer of the `$ref` of `schema`, if that stays within its document.
pub fn local_pointer(schema: &Value) -> Option<String> {
    let fragment = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    Some(percent_decode_str(fragment).decode_utf8_lossy().into_owned())
}
