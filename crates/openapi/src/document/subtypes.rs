//! Which schemas extend a schema that has a `discriminator`.
//!
//! A subtype names its parent with `allOf`, and the parent need not name it. So the whole document
//! is searched once, and the result is kept here.

use std::borrow::Cow;
use std::collections::HashMap;

use duta_schema::pointer_token;

use super::{ApiDocument, DocNode, SCHEMA_LOCATIONS};

/// The direct subtypes of each schema that has a discriminator or inherits one, by its address.
#[derive(Default)]
pub(super) struct Subtypes(HashMap<usize, Vec<Subtype>>);

#[derive(Clone)]
struct Subtype {
    /// The value of the discriminator that selects it. The default subtype has none.
    value: Option<String>,
    /// The file from which `reference` leads to it.
    file: usize,
    reference: String,
}

impl Subtypes {
    pub(super) fn of(document: &ApiDocument) -> Self {
        let mut parents = Vec::new();
        let mut candidates = Vec::new();
        for (index, file) in document.files.iter().enumerate() {
            let root = document.root_of(index);
            let found = file.names.discriminators().filter_map(|at| root.value.pointer(at));
            parents.extend(found.map(|schema| root.beside(schema)));
        }
        if parents.is_empty() {
            return Self::default();
        }
        // A mapping comes first, since its value for a schema replaces that schema's name.
        let mut children = HashMap::<usize, Vec<(Option<usize>, Subtype)>>::new();
        for &parent in &parents {
            for subtype in mapped(parent) {
                let address = subtype.find(document).map(DocNode::address);
                // With `oneOf` or `anyOf`, the parent lists its alternatives itself.
                if !parent.has_alternatives() {
                    children.entry(parent.address()).or_default().push((address, subtype.clone()));
                }
                candidates.push(subtype);
            }
        }
        candidates.extend((0..document.files.len()).flat_map(|file| named(document.root_of(file))));
        for subtype in candidates {
            let Some(schema) = subtype.find(document) else { continue };
            for parent in bases(schema).into_iter().filter(|it| !it.has_alternatives()) {
                let address = Some(schema.address());
                children.entry(parent.address()).or_default().push((address, subtype.clone()));
            }
        }

        let mut families = HashMap::new();
        let mut unseen: Vec<_> = parents.into_iter().map(DocNode::address).collect();
        while let Some(parent) = unseen.pop() {
            let subtypes: &mut Vec<_> = families.entry(parent).or_default();
            for (address, subtype) in children.remove(&parent).unwrap_or_default() {
                unseen.extend(address);
                subtypes.push(subtype);
            }
        }
        Self(families)
    }
}

impl Subtype {
    fn find<'a>(&self, document: &'a ApiDocument) -> Option<DocNode<'a>> {
        let schema = document.root_of(self.file).resolve(&self.reference).ok()?;
        if schema.get("allOf").is_some() { Some(schema) } else { schema.follow().ok() }
    }
}

impl<'a> DocNode<'a> {
    /// Whether this schema has a discriminator, or extends one that has.
    pub(crate) fn is_in_family(self) -> bool {
        self.document.subtypes.0.contains_key(&self.address())
    }

    /// The direct subtypes, each with the discriminator value that selects it. A subtype may come
    /// several times, and is `None` if it cannot be found.
    pub(crate) fn subtypes(self) -> impl Iterator<Item = (Option<&'a str>, Option<Self>)> {
        let subtypes = self.document.subtypes.0.get(&self.address()).into_iter().flatten();
        subtypes.map(move |subtype| (subtype.value.as_deref(), subtype.find(self.document)))
    }

    /// Identifies this node by its address in memory, which is fixed once the document is loaded.
    fn address(self) -> usize {
        std::ptr::from_ref(self.value).addr()
    }

    fn has_alternatives(self) -> bool {
        self.get("oneOf").or(self.get("anyOf")).is_some()
    }
}

/// The reference for a target of a `mapping`, which may be the bare name of a schema.
pub(super) fn mapped_reference(target: &str) -> Cow<'_, str> {
    let is_file = [".json", ".yaml", ".yml"].iter().any(|end| target.ends_with(end));
    match is_file || target.contains(['/', '#']) {
        true => target.into(),
        false => format!("#/components/schemas/{target}").into(),
    }
}

/// The subtypes that the discriminator of `parent` names.
fn mapped(parent: DocNode) -> Vec<Subtype> {
    let Some(discriminator) = parent.get("discriminator") else { return Vec::new() };
    let listed = discriminator.entries("mapping").map(|(value, target)| (Some(value), target));
    let default = discriminator.get("defaultMapping").map(|target| (None, target));
    let subtypes = listed.chain(default).filter_map(|(value, target)| {
        let reference = mapped_reference(target.value.as_str()?).into_owned();
        Some(Subtype { value: value.map(str::to_owned), file: parent.file, reference })
    });
    subtypes.collect()
}

/// The schemas that the file at `root` has by name.
fn named(root: DocNode) -> Vec<Subtype> {
    let mut found = Vec::new();
    for location in SCHEMA_LOCATIONS {
        for (name, schema) in
            root.value.pointer(location).and_then(|it| it.as_object()).into_iter().flatten()
        {
            let own = ["x-ms-discriminator-value", "x-discriminator-value"].map(|key| &schema[key]);
            let value = own.into_iter().find_map(|value| value.as_str()).unwrap_or(name);
            let token = pointer_token(name).replace('%', "%25");
            let reference = format!("#{location}/{token}");
            found.push(Subtype { value: Some(value.to_owned()), file: root.file, reference });
        }
    }
    found
}

/// The schemas that `schema` extends directly: those in its `allOf`, with their references followed.
fn bases(schema: DocNode) -> Vec<DocNode> {
    let mut found = Vec::new();
    let mut unseen: Vec<_> = schema.items("allOf").collect();
    while let Some(part) = unseen.pop() {
        match part.text("$ref") {
            Some(_) => found.extend(part.follow()),
            None => {
                found.push(part);
                unseen.extend(part.items("allOf"));
            }
        }
    }
    found
}
