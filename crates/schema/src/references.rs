//! Rewrites each `$ref` of an upgraded schema as a JSON pointer from its root.
//!
//! A reference that leads nowhere, or to another document, is dropped. Nothing is ever fetched.

use std::collections::{HashMap, HashSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use crate::walk;

/// What is escaped of a pointer in the fragment of a URI.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'$').remove(b'~').remove(b'-').remove(b'.').remove(b'_');

/// What a step of a pointer may be called instead, because of the upgrade or of its author's mistake.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("items", "prefixItems"),
    ("additionalItems", "items"),
    ("oneOf", "anyOf"),
    ("dependencies", "dependentSchemas"),
    ("definitions", "$defs"),
    ("$defs", "definitions"),
];

pub(crate) fn resolve(root: &mut Value) {
    let places = walk::pointers(root);
    let index = AnchorIndex::of(root, &places);
    let targets: Vec<_> = places
        .iter()
        .filter_map(|at| Some((at, index.find(at, root.pointer(at)?["$ref"].as_str()?))))
        .collect();
    for (at, target) in targets {
        let Some(Value::Object(holder)) = root.pointer_mut(at) else { continue };
        match target {
            Some(to) => holder["$ref"] = format!("#{}", utf8_percent_encode(&to, ESCAPED)).into(),
            None => drop(holder.remove("$ref")),
        }
    }
    // An identifier would move the base against which those pointers are read.
    walk::each_mut(root, &mut |keywords| drop(keywords.remove("$id")));
}

struct AnchorIndex<'a> {
    root: &'a Value,
    schemas: HashSet<&'a str>,
    /// The pointer of each schema that has an `$id`, and of each anchor after its `#`.
    names: HashMap<String, &'a str>,
}

impl<'a> AnchorIndex<'a> {
    fn of(root: &'a Value, places: &'a [String]) -> Self {
        let mut names = HashMap::new();
        for at in places {
            let text = |keyword: &str| root.pointer(at)?[keyword].as_str();
            let ids = ["$id", "id"].into_iter().filter_map(text);
            let anchors = ["$anchor", "$dynamicAnchor"].into_iter().filter_map(text);
            let ids = ids.map(|id| id.trim_end_matches('#').to_owned());
            for name in ids.chain(anchors.map(|anchor| format!("#{anchor}"))) {
                names.entry(name).or_insert(at.as_str());
            }
        }
        Self { root, schemas: places.iter().map(String::as_str).collect(), names }
    }

    /// The pointer of the schema that `reference` means, where it stands `at`.
    fn find(&self, at: &str, reference: &str) -> Option<String> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.names.get(&format!("#{fragment}")).map(|&at| at.to_owned());
        }
        if !address.is_empty() {
            let is_meant =
                |name: &str| name.strip_suffix(address).is_some_and(|it| it.ends_with('/'));
            let relative = || self.names.iter().filter(|(name, _)| is_meant(name)).min();
            let (_, base) = self.names.get_key_value(address).or_else(relative)?;
            return self.descend(base, &fragment);
        }
        // A pointer is read from the nearest schema with an `$id`, or else from the root. Generators
        // also nest one whole schema in another, so the other enclosing ones are tried after those.
        let enclosing = at.match_indices('/').map(|(end, _)| &at[..end]).chain([at]).rev();
        let has_id = |base: &&str| {
            let id = self.root.pointer(base).and_then(|schema| schema["$id"].as_str());
            id.is_some_and(|id| !id.starts_with('#'))
        };
        let bases = enclosing.clone().find(has_id).into_iter().chain([""]).chain(enclosing);
        bases.into_iter().find_map(|base| self.descend(base, &fragment))
    }

    /// The pointer of the schema that `steps` lead to from `base`.
    fn descend(&self, base: &str, steps: &str) -> Option<String> {
        let mut pointer = base.to_owned();
        let mut steps = steps.split('/').skip(1).peekable();
        while let Some(step) = steps.next() {
            let others = OTHER_NAMES.iter().filter(|(old, _)| *old == step).map(|(_, new)| *new);
            let following = steps.peek().map(|next| format!("/{next}")).unwrap_or_default();
            let leads_on = |to: &String| self.root.pointer(&format!("{to}{following}")).is_some();
            let mut candidates =
                [step].into_iter().chain(others).map(|it| format!("{pointer}/{it}"));
            // The following step may have another name too.
            let exists = |to: &String| self.root.pointer(to).is_some();
            pointer = candidates.clone().find(leads_on).or_else(|| candidates.find(exists))?;
        }
        self.schemas.contains(pointer.as_str()).then_some(pointer)
    }
}
