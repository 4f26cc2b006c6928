//! What one walk over a file finds: the names that schemas give themselves, the references that are
//! meant from inside a schema, and the discriminators.

use std::collections::HashMap;

use serde_json::Value;
use url::Url;

/// For each name in one file, the JSON pointer of the schema that bears it.
#[derive(Default)]
pub(super) struct Names {
    /// By `$id`, both as it is written and as a whole URL.
    ids: HashMap<String, String>,
    anchors: HashMap<String, String>,
    /// The pointers of the schemas that have a `discriminator`.
    discriminators: Vec<String>,
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// A schema inside the file that has an `$id` or definitions of its own.
struct Scope<'a> {
    schema: &'a Value,
    /// How many steps lead to it.
    depth: usize,
    base: Option<Url>,
}

struct Walk<'a> {
    root: &'a Value,
    names: Names,
    path: Vec<Step<'a>>,
    scopes: Vec<Scope<'a>>,
    /// The pointer of each `$ref` that is meant from a scope, and how it reads from the file's root.
    scoped: Vec<(String, String)>,
}

impl Names {
    /// Also rewrites the references that are meant from inside a schema, so that every reference
    /// can be read from the root.
    pub(super) fn of(root: &mut Value) -> Self {
        let mut walk = Walk {
            root,
            names: Self::default(),
            path: Vec::new(),
            scopes: Vec::new(),
            scoped: Vec::new(),
        };
        walk.visit(walk.root);
        let Walk { names, scoped, .. } = walk;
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

impl<'a> Walk<'a> {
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
        let members = value.as_object().into_iter().flatten().map(|(key, v)| (Step::Key(key), v));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (step, child) in members.chain(items.map(|(index, item)| (Step::Index(index), item))) {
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
            self.scopes.push(Scope { schema, depth: self.path.len(), base });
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

fn pointer(path: &[Step]) -> String {
    let token = |step: &Step| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Index(index) => format!("/{index}"),
    };
    path.iter().map(token).collect()
}
