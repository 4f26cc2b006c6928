//! The names that schemas give themselves in OpenAPI 3.1, with `$id` and `$anchor`.

use std::collections::HashMap;

use serde_json::Value;

/// For each name in one file, the JSON pointer of the schema that bears it.
///
/// A name is matched as it is written: `$id` does not move the base of the references under it.
#[derive(Default)]
pub(super) struct Names {
    ids: HashMap<String, String>,
    anchors: HashMap<String, String>,
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl Names {
    pub(super) fn of(root: &Value) -> Self {
        let mut names = Self::default();
        names.collect(root, &mut Vec::new());
        names
    }

    pub(super) fn id(&self, address: &str) -> Option<&str> {
        self.ids.get(address).map(String::as_str)
    }

    pub(super) fn anchor(&self, fragment: &str) -> Option<&str> {
        self.anchors.get(fragment).map(String::as_str)
    }

    fn collect<'a>(&mut self, value: &'a Value, path: &mut Vec<Step<'a>>) {
        let members = value.as_object().into_iter().flatten().map(|(key, v)| (Step::Key(key), v));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (step, child) in members.chain(items.map(|(index, item)| (Step::Index(index), item))) {
            match (&step, child.as_str().filter(|name| !name.is_empty())) {
                (Step::Key("$id"), Some(id)) => {
                    self.ids.entry(id.to_owned()).or_insert_with(|| pointer(path));
                }
                (Step::Key("$anchor"), Some(anchor)) => {
                    self.anchors.entry(anchor.to_owned()).or_insert_with(|| pointer(path));
                }
                _ => {
                    path.push(step);
                    self.collect(child, path);
                    path.pop();
                }
            }
        }
    }
}

fn pointer(path: &[Step]) -> String {
    let token = |step: &Step| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Index(index) => format!("/{index}"),
    };
    path.iter().map(token).collect()
}
