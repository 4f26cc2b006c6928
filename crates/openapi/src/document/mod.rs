//! The files of one OpenAPI document, and a cursor that follows `$ref`s between them.

mod copy;
mod index;
mod load;
mod parse;
mod subtypes;
mod tree;
mod watch;

use std::borrow::Cow;
use std::collections::HashMap;

use duta_net::UrlSource;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Origin, Url};

pub use copy::DocumentCopy;
pub use watch::DocumentWatch;

use crate::error::Reason;
use index::SchemaIndex;
use subtypes::Subtypes;

/// How many `$ref`s may lead straight to one another.
const MAX_HOPS: usize = 64;

/// The pointers under which a file keeps its named schemas.
const SCHEMA_LOCATIONS: [&str; 3] = ["/components/schemas", "/definitions", "/$defs"];

/// The file that the operator named, and those that its operations refer to.
pub(crate) struct ApiDocument {
    /// The first file is the one that the operator named.
    files: Vec<DocumentFile>,
    /// For each address that was tried, its index in `files` or why it could not be read.
    addresses: HashMap<Url, Result<usize, Reason>>,
    /// The origin of the address that the operator typed, unless that was a file.
    typed_origin: Option<Origin>,
    subtypes: Subtypes,
}

struct DocumentFile {
    /// The URL that the file was read from, after any redirect.
    url: Url,
    root: Value,
    names: SchemaIndex,
    /// The address that the file gives itself with `$self`, against which its references resolve.
    self_url: Option<Url>,
}

impl DocumentFile {
    fn new(url: Url, mut root: Value) -> Self {
        let self_url = root["$self"].as_str().and_then(|address| url.join(address).ok());
        Self { url, names: SchemaIndex::of(&mut root), root, self_url }
    }
}

impl ApiDocument {
    pub(crate) fn root(&self) -> DocNode<'_> {
        self.root_of(0)
    }

    fn root_of(&self, file: usize) -> DocNode<'_> {
        DocNode { value: &self.files[file].root, file, document: self }
    }

    /// How far to trust an address that is written in the document.
    fn trust(&self, url: &Url) -> UrlSource {
        if self.typed_origin == Some(url.origin()) {
            UrlSource::Operator
        } else {
            UrlSource::Untrusted
        }
    }
}

/// A value, and the file against which its references are read.
#[derive(Clone, Copy)]
pub(crate) struct DocNode<'a> {
    pub(crate) value: &'a Value,
    pub(crate) file: usize,
    document: &'a ApiDocument,
}

impl<'a> DocNode<'a> {
    /// The address of this node's file.
    pub(crate) fn url(self) -> &'a Url {
        &self.document.files[self.file].url
    }

    /// How far to trust a server that this node names. A local file is trusted as the operator is.
    pub(crate) fn trust(self, server: &Url) -> UrlSource {
        if self.url().scheme() == "file" {
            UrlSource::Operator
        } else {
            self.document.trust(server)
        }
    }

    /// A node for `value`, whose references resolve against this node's file.
    pub(crate) fn beside(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    /// The member `key`. A null counts as absent, since that is what an empty YAML entry gives.
    pub(crate) fn get(self, key: &str) -> Option<Self> {
        self.value.get(key).filter(|value| !value.is_null()).map(|value| self.beside(value))
    }

    pub(crate) fn text(self, key: &str) -> Option<&'a str> {
        self.value.get(key)?.as_str()
    }

    /// The member `key` as text, where YAML may have read it as a number.
    pub(crate) fn scalar(self, key: &str) -> Option<Cow<'a, str>> {
        match self.value.get(key)? {
            Value::String(text) => Some(text.into()),
            value @ (Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
            _ => None,
        }
    }

    pub(crate) fn flag(self, key: &str) -> Option<bool> {
        self.scalar(key)?.parse().ok()
    }

    /// The members of the object `key`.
    pub(crate) fn entries(self, key: &str) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let members = self.value.get(key).and_then(Value::as_object).into_iter().flatten();
        members.map(move |(name, value)| (name.as_str(), self.beside(value)))
    }

    /// The items of the array `key`.
    pub(crate) fn items(self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        let items = self.value.get(key).and_then(Value::as_array).into_iter().flatten();
        items.map(move |value| self.beside(value))
    }

    /// The strings in the array `key`.
    pub(crate) fn texts(self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.items(key).filter_map(|item| item.value.as_str())
    }

    /// Whether both are the same place in the document, rather than equal values.
    pub(crate) fn is(self, other: Self) -> bool {
        std::ptr::eq(self.value, other.value)
    }

    /// The end of the chain of `$ref`s that starts here.
    pub(crate) fn follow(self) -> Result<Self, Reason> {
        let mut node = self;
        for _ in 0..MAX_HOPS {
            match node.target()? {
                Some(target) => node = target,
                None => return Ok(node),
            }
        }
        Err(format!("$ref {} only leads to more $refs", self.value["$ref"]))
    }

    /// What this node's own `$ref` names, if it has one.
    pub(crate) fn target(self) -> Result<Option<Self>, Reason> {
        let Some(reference) = self.text("$ref") else { return Ok(None) };
        let target = self.resolve(reference);
        target.map(Some).map_err(|cause| format!("$ref {reference:?} cannot be followed: {cause}"))
    }

    fn resolve(self, reference: &str) -> Result<Self, Reason> {
        let file = match self.file_named_by(reference)? {
            None => self.file,
            Some(url) => {
                self.document.addresses.get(&url).ok_or("its file was not read")?.clone()?
            }
        };
        let DocumentFile { root, names, .. } = &self.document.files[file];
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let value = match names.anchor(&fragment) {
            Some(pointer) => root.pointer(pointer),
            None => root.pointer(names.id(address).unwrap_or_default()).and_then(|schema| {
                schema.pointer(&fragment).or_else(|| resolve_misplaced(schema, &fragment))
            }),
        };
        let value = value.ok_or("nothing is defined there; define it, or correct the name")?;
        Ok(Self { value, file, ..self })
    }

    /// The file that `reference` leads into, unless it stays in this one.
    fn file_named_by(self, reference: &str) -> Result<Option<Url>, Reason> {
        let address = reference.split('#').next().unwrap_or_default();
        if address.is_empty() || self.document.files[self.file].names.id(address).is_some() {
            return Ok(None);
        }
        let url = self.location_of(address).map_err(|error| error.to_string())?;
        match url.scheme() {
            "http" | "https" => Ok(Some(url)),
            "file" if self.url().scheme() == "file" => Ok(Some(url)),
            "file" => Err("a fetched document may not read local files".into()),
            scheme => Err(format!("{scheme}: addresses cannot be read")),
        }
    }

    /// Where the file is read from that this one calls `address`.
    ///
    /// `$self` says where files are published, and a copy of them usually lies elsewhere. So a file
    /// is looked for beside this one first, and at its published address if it is not there.
    fn location_of(self, address: &str) -> Result<Url, url::ParseError> {
        let ApiDocument { files, addresses, .. } = self.document;
        let Some(base) = &files[self.file].self_url else { return self.url().join(address) };
        let Ok(published) = base.join(address) else { return self.url().join(address) };
        if let Some(file) = files.iter().find(|file| file.self_url.as_ref() == Some(&published)) {
            return Ok(file.url.clone());
        }
        let relative = base.make_relative(&published);
        let relative = relative.filter(|path| !path.starts_with("..") || address.starts_with(".."));
        let beside = relative.and_then(|path| self.url().join(&path).ok());
        let has_failed = |url: &Url| addresses.get(url).is_some_and(Result::is_err);
        // If both fail, the reason for the nearer file is the one that its author can act on.
        Ok(beside.filter(|url| !has_failed(url) || has_failed(&published)).unwrap_or(published))
    }
}

/// Resolves a `fragment` with one of two common mistakes: it lacks its first slash, or it looks for
/// a schema where another version of OpenAPI keeps them.
fn resolve_misplaced<'a>(root: &'a Value, fragment: &str) -> Option<&'a Value> {
    let pointer = format!("/{}", fragment.trim_start_matches('/'));
    root.pointer(&pointer).or_else(|| {
        let name = SCHEMA_LOCATIONS.iter().find_map(|location| pointer.strip_prefix(location))?;
        SCHEMA_LOCATIONS.iter().find_map(|location| root.pointer(&format!("{location}{name}")))
    })
}
