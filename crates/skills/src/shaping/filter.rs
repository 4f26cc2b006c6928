//! What a caller is shown of a reply: no hidden field, the chosen fields, and no internal address.

use std::borrow::Cow;
use std::sync::Arc;

use duta_engine::Failure;
use duta_types::Json;

use super::address::InternalAddress;
use super::prune;
use crate::router::FIELDS;
use crate::wording::list;

/// Stands for every field in a list of paths.
pub(super) const ALL: &str = "*";

/// Changes the replies of one skill's source into what its callers may see.
#[derive(Clone, Debug, Default)]
pub struct ResultFilter {
    /// The origin that is cut off links.
    pub address: Option<Arc<InternalAddress>>,
    pub(super) hidden: Option<Arc<[String]>>,
    /// The fields that are shown unless the caller asks for others.
    pub(super) usual: Option<Arc<[String]>>,
    asked: Option<Arc<[String]>>,
    /// Whether the skill has an input in which a caller can ask.
    pub(super) takes_fields: bool,
}

/// Content as a caller may see it.
pub struct Filtered<T> {
    /// What is left of it.
    pub content: T,
    /// The paragraph that follows it if fields were chosen, with the line breaks before it.
    pub note: String,
    /// Whether the choice of fields has left anything out.
    pub is_narrowed: bool,
}

/// A reply has fields to hide, and is not JSON.
#[derive(Debug)]
pub struct UnreadableReply;

impl ResultFilter {
    /// The filter for a call whose caller has `asked` for these fields.
    pub(crate) fn asking(&self, asked: Option<Vec<String>>) -> Self {
        Self { asked: asked.map(Arc::from), ..self.clone() }
    }

    /// The fields that the caller has asked for.
    pub fn asked(&self) -> Option<&[String]> {
        self.asked.as_deref()
    }

    /// Whether any field is hidden, so that nothing but JSON can be shown.
    pub fn hides(&self) -> bool {
        self.hidden.is_some()
    }

    /// Whether any field may be left out.
    pub fn prunes(&self) -> bool {
        self.hides() || self.chosen().is_some()
    }

    /// A filter that only hides, for a file, which is otherwise passed on as it is.
    pub fn hiding_only(&self) -> Self {
        Self { hidden: self.hidden.clone(), ..Self::default() }
    }

    /// A filter that only shortens links, for the text that repeats a file.
    pub fn links_only(&self) -> Self {
        Self { address: self.address.clone(), ..Self::default() }
    }

    /// Filters a result that is JSON.
    pub fn json(&self, mut json: Json) -> Result<Filtered<Json>, UnreadableReply> {
        let parse = |text: &str| Json::parse(text).map_err(|_| UnreadableReply);
        if let Some(hidden) = &self.hidden {
            // A string has no fields, but may hold anything.
            if json.as_str().starts_with('"') {
                let text = self.text(json.to().map_err(|_| UnreadableReply)?)?;
                return Ok(text.map(|text| serde_json::Value::from(text).into()));
            }
            json = parse(&prune::hide(&json, hidden))?;
        }
        let (mut note, mut is_narrowed) = (String::new(), false);
        if let Some(paths) = self.chosen().filter(|_| json.as_str().starts_with(['{', '['])) {
            let selected = prune::select(&json, paths);
            let has_any = selected.found.contains(&true);
            is_narrowed = has_any && selected.text.len() < json.as_str().len();
            if is_narrowed || !(has_any || selected.is_empty_list) {
                note = self.note(paths, &selected.found);
            }
            if is_narrowed {
                json = parse(&selected.text)?;
            }
        }
        if let Cow::Owned(text) = self.links(json.as_str()) {
            json = parse(&text)?;
        }
        Ok(Filtered { content: json, note, is_narrowed })
    }

    /// Filters a result that is text. It may be JSON all the same, or several values of JSON.
    pub fn text(&self, text: String) -> Result<Filtered<String>, UnreadableReply> {
        if text.trim().is_empty() {
            return Ok(text.into());
        }
        let Some(values) = self.prunes().then(|| values_in(&text)).flatten() else {
            if self.hides() {
                return Err(UnreadableReply);
            }
            let stripped = match self.links(&text) {
                Cow::Owned(stripped) => Some(stripped),
                Cow::Borrowed(_) => None,
            };
            return Ok(stripped.unwrap_or(text).into());
        };
        let mut all = Filtered::from(String::new());
        for value in values {
            let one = all.absorb(self.json(value)?);
            all.content.extend([one.as_str(), "\n"]);
        }
        if !text.ends_with('\n') {
            all.content.pop();
        }
        Ok(all)
    }

    /// Filters what is quoted of an error or a status, whose shape is not the result's. `None` if it
    /// cannot be shown.
    pub fn quote(&self, text: &str) -> Option<String> {
        let Some(hidden) = &self.hidden else { return Some(self.links(text).into_owned()) };
        let values = values_in(text)?.into_iter().map(|json| prune::hide_anywhere(&json, hidden));
        Some(self.links(&Vec::from_iter(values).join("\n")).into_owned())
    }

    /// The [quote](Self::quote), or else the reason that there is none.
    pub fn quote_or_excuse(&self, text: &str) -> String {
        self.quote(text).unwrap_or_else(|| {
            "(its words are not shown, since they may hold fields that this server hides)"
                .to_owned()
        })
    }

    /// `text` with its links to the internal address made relative.
    pub fn links<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.address.as_ref().map_or(text.into(), |address| address.strip(text))
    }

    fn chosen(&self) -> Option<&[String]> {
        let paths = self.asked.as_deref().or(self.usual.as_deref())?;
        paths.iter().all(|path| path != ALL).then_some(paths)
    }

    fn note(&self, paths: &[String], found: &[bool]) -> String {
        let named = |wanted: bool| {
            let paths = paths.iter().zip(found).filter(|(_, found)| **found == wanted);
            list(Vec::from_iter(paths.map(|(path, _)| path)).into_iter(), 12)
        };
        let (shown, missing) = (named(true), named(false));
        let more = match &self.asked {
            _ if shown.is_empty() => {
                return format!("\n\nAll fields are shown, since the result has no {missing}.");
            }
            Some(_) if !missing.is_empty() => format!(" The result has no {missing}."),
            None if self.takes_fields => {
                format!(" For others, add \"{FIELDS}\" to the input, with their names or [\"*\"].")
            }
            _ => String::new(),
        };
        format!("\n\nOnly these fields are shown: {shown}.{more}")
    }
}

impl<T> Filtered<T> {
    /// Takes over the note of `part`, which is one piece of this content, and returns that piece.
    pub fn absorb<P>(&mut self, part: Filtered<P>) -> P {
        if !self.is_narrowed && !part.note.is_empty() {
            (self.note, self.is_narrowed) = (part.note, part.is_narrowed);
        }
        part.content
    }

    /// Changes the content, and keeps the note.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Filtered<U> {
        Filtered { content: change(self.content), note: self.note, is_narrowed: self.is_narrowed }
    }
}

impl<T> From<T> for Filtered<T> {
    fn from(content: T) -> Self {
        Self { content, note: String::new(), is_narrowed: false }
    }
}

impl UnreadableReply {
    /// The failure of a call to `skill` whose work has succeeded.
    pub fn failure(self, skill: &str, is_read_only: bool) -> Failure {
        let effect = match is_read_only {
            true => "",
            false => " The call itself succeeded and has had its effect, so do not send it again.",
        };
        Failure::new(format!("{}{effect}", self.reason(skill)))
    }

    /// Says why the reply to a call of `skill` is not shown.
    pub fn reason(self, skill: &str) -> String {
        format!(
            "The result of `{skill}` is not shown: it cannot be read as JSON, so the fields that this \
             server hides cannot be removed from it."
        )
    }
}

/// The values that make up all of `text`. Prose may be a run of numbers or quotations, so apart from
/// one number or flag only objects and lists count.
fn values_in(text: &str) -> Option<Vec<Json>> {
    let values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let values: Vec<Json> = values.into_iter().collect::<Result<_, _>>().ok()?;
    let is_lone = matches!(&values[..], [lone] if !lone.as_str().starts_with('"'));
    (is_lone || values.iter().all(|it| it.as_str().starts_with(['{', '[']))).then_some(values)
}
