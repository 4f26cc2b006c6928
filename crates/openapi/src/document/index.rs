//! Indexes one file's `$id`s, anchors and discriminators, and rewrites the references that are
//! relative to an embedded schema.

use std::collections::HashMap;

use duta_schema::pointer_token;
use serde_json::Value;
use url::Url;

/// For each name in one file, the JSON pointer of the schema that bears it.
#[derive(Default)]
pub(super) struct SchemaIndex {
    /// The pointers by `$id`, both as it is written and as a whole URL.
    ids: HashMap<String, String>,
    anchors: HashMap<String, String>,
    /// The pointers of the schemas that have a `discriminator`.
    discriminators: Vec<String>,
}

enum PointerStep<'a> {
    Key(&'a str),
    Index(usize),
}

/// A schema inside the file that has an `$id` or definitions of its own.
struct SchemaScope<'a> {
    schema: &'a Value,
    /// How many steps lead to it.
    depth: usize,
    base: Option<Url>,
}

struct IndexBuilder<'a> {
    root: &'a Value,
    names: SchemaIndex,
    path: Vec<PointerStep<'a>>,
    scopes: Vec<SchemaScope<'a>>,
    /// The pointer of each `$ref` that is relative to a scope, and its target from the root.
    scoped: Vec<(String, String)>,
}

impl SchemaIndex {
    /// Indexes `root`, and rewrites its scoped references so that each resolves from the root.
    pub(super) fn of(root: &mut Value) -> Self {
        let mut walk = IndexBuilder {
            root,
            names: Self::default(),
            path: Vec::new(),
            scopes: Vec::new(),
            scoped: Vec::new(),
        };
        walk.visit(walk.root);
        let IndexBuilder { names, scoped, .. } = walk;
        for (pointer, reference) in scoped {
            // An `$id` often names a place where nothing is published. A reference that leads to no
            // schema of this file is therefore read from the file's own address.
            let address = reference.split('#').next().unwrap_or_default();
            if let Some(holder) = root.pointer_mut(&pointer)
                && (address.is_empty() || names.id(address).is_some())
            {
                holder["$ref"] = reference.into();
            }
        }
        names
    }

    pub(super) fn id(&self, address: &str) -> Option<&str> {
        self.ids.get(address).map(String::as_str)
    }

    pub(super) fn anchor(&self, fragment: &str) -> Option<&str> {
        self.anchors.get(fragment).map(String::as_str)
    }

    pub(super) fn discriminators(&self) -> impl Iterator<Item = &str> {
        self.discriminators.iter().map(String::as_str)
    }
}

impl<'a> IndexBuilder<'a> {
    fn visit(&mut self, value: &'a Value) {
        let outer_scopes = self.scopes.len();
        let mut reference = None;
        for (key, member) in value.as_object().into_iter().flatten() {
            match (key.as_str(), member.as_str().filter(|name| !name.is_empty())) {
                ("$ref", Some(text)) => reference = Some(text),
                ("$anchor" | "$dynamicAnchor", Some(anchor)) => self.add_anchor(anchor),
                // Up to draft 7, an anchor is an identifier that is only a fragment.
                ("$id" | "id", Some(id)) if id.starts_with('#') => self.add_anchor(&id[1..]),
                ("$id", Some(id)) => self.add_id(value, id.trim_end_matches('#')),
                ("$defs" | "definitions", None) => self.enter(value, None),
                ("discriminator", _) => self.names.discriminators.push(pointer(&self.path)),
                _ => {}
            }
        }
        if let Some(reference) = reference.and_then(|text| self.read_from_scope(text)) {
            self.scoped.push((pointer(&self.path), reference));
        }
        let members =
            value.as_object().into_iter().flatten().map(|(key, v)| (PointerStep::Key(key), v));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (step, child) in
            members.chain(items.map(|(index, item)| (PointerStep::Index(index), item)))
        {
            if child.is_object() || child.is_array() {
                self.path.push(step);
                self.visit(child);
                self.path.pop();
            }
        }
        self.scopes.truncate(outer_scopes);
    }

    fn add_anchor(&mut self, anchor: &str) {
        if !anchor.is_empty() && !anchor.starts_with('/') {
            self.names.anchors.entry(anchor.to_owned()).or_insert_with(|| pointer(&self.path));
        }
    }

    fn add_id(&mut self, schema: &'a Value, id: &str) {
        let base = Url::options().base_url(self.base()).parse(id).ok();
        for name in base.iter().map(Url::as_str).chain([id]) {
            self.names.ids.entry(name.to_owned()).or_insert_with(|| pointer(&self.path));
        }
        self.enter(schema, base);
    }

    fn enter(&mut self, schema: &'a Value, base: Option<Url>) {
        if base.is_some() || !self.path.is_empty() {
            self.scopes.push(SchemaScope { schema, depth: self.path.len(), base });
        }
    }

    fn base(&self) -> Option<&Url> {
        self.scopes.iter().rev().find_map(|scope| scope.base.as_ref())
    }

    /// Generators put a whole JSON Schema into a document, with its `#/$defs/Name` unchanged.
    fn read_from_scope(&self, reference: &str) -> Option<String> {
        let Some(fragment) = reference.strip_prefix('#') else {
            return Some(self.base()?.join(reference).ok()?.into());
        };
        let mut scopes = self.scopes.iter().rev();
        let scope = scopes.find(|scope| scope.schema.pointer(fragment).is_some())?;
        let is_meant = scope.schema.get("$id").is_some() || self.root.pointer(fragment).is_none();
        let place = is_meant.then(|| pointer(&self.path[..scope.depth]).replace('%', "%25"))?;
        Some(format!("#{place}{fragment}"))
    }
}

fn pointer(path: &[PointerStep]) -> String {
    let token = |step: &PointerStep| match step {
        PointerStep::Key(key) => format!("/{}", pointer_token(key)),
        PointerStep::Index(index) => format!("/{index}"),
    };
    path.iter().map(token).collect()
}
