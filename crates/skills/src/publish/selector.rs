//! Selectors, which name many skills at once: by id, tag, path and method.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use crate::{HttpRoute, SkillDefinition};

const KINDS: [&str; 3] = ["tag", "path", "method"];

/// Terms with spaces between them, all of which must hold: an id with `*`, `tag:NAME`, `path:GLOB`
/// and `method:VERB`. A value that has spaces goes in quotes, as in `tag:"Pet store"`.
#[derive(Clone, Debug)]
pub struct Selector {
    pub(super) terms: Vec<Term>,
}

/// Why a text is not a selector.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SelectorError(String);

#[derive(Clone, Debug)]
pub(super) struct Term {
    /// The value as it was written, without its kind or its quotes.
    pub(super) value: String,
    pub(super) test: Test,
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    /// In lower case, so that `exclude = ["*Admin*"]` also takes `adminCreateUser`.
    Id(Glob),
    /// In lower case.
    Tag(Glob),
    /// A glob for each segment, and `None` for `**`.
    Path(Vec<Option<Glob>>),
    Method,
}

/// The literal pieces of a text in which `*` stands for any characters.
#[derive(Clone, Debug)]
pub(super) struct Glob(Vec<String>);

/// What selectors see of a skill. It is worked out once, however many selectors there are.
pub(super) struct Candidate<'a> {
    pub(super) id: &'a str,
    pub(super) tags: &'a [String],
    pub(super) route: Option<&'a HttpRoute>,
    lower_id: String,
    lower_tags: Vec<String>,
    segments: Vec<Cow<'a, str>>,
}

impl Selector {
    /// The selector for the skills that have this tag, with quotes if it needs them.
    pub fn for_tag(tag: &str) -> String {
        let needs_quotes = tag.contains(char::is_whitespace) || tag.starts_with(['"', '\'']);
        match (needs_quotes, tag.contains('\'')) {
            (false, _) => format!("tag:{tag}"),
            (true, false) => format!("tag:'{tag}'"),
            (true, true) => format!("tag:\"{}\"", tag.replace('"', "*")),
        }
    }

    /// Whether `text` can only be an id, since nothing in it is a term.
    pub(super) fn is_plain_id(text: &str) -> bool {
        let has_kind = |word: &str| word.split_once(':').and_then(|it| near_kind(it.0)).is_some();
        let is_blank = text.trim().is_empty();
        !(is_blank || text.contains('*') || text.split_whitespace().any(has_kind))
    }

    pub(super) fn matches(&self, skill: &Candidate<'_>) -> bool {
        self.terms.iter().all(|term| term.matches(skill))
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let (mut rest, mut terms) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let (term, after) = Term::read(rest).map_err(SelectorError)?;
            terms.push(term);
            rest = after.trim_start();
        }
        match terms.is_empty() {
            true => Err(SelectorError("it is empty; write `*` for every skill".to_owned())),
            false => Ok(Self { terms }),
        }
    }
}

impl Term {
    /// Reads the term that `text` starts with, and returns the text after it too.
    fn read(text: &str) -> Result<(Self, &str), String> {
        let (word, _) = split_word(text);
        let kind = word.split_once(':').and_then(|(kind, _)| Some((kind, near_kind(kind)?)));
        let (kind, text) = match kind {
            Some((kind, right)) if kind == right => (kind, &text[kind.len() + 1..]),
            Some((kind, right)) => {
                return Err(format!("there is no term `{kind}:`; did you mean `{right}:`?"));
            }
            None => ("", text),
        };
        let (value, rest) = match text.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                text[1..].split_once(quote).ok_or("it has a quote that is never closed")?
            }
            _ => split_word(text),
        };
        let test = match kind {
            "" if value.contains('*') => Test::Id(Glob::new(&value.to_lowercase())),
            "" => {
                return Err(format!(
                    "`{value}` is not an id with `*`, `tag:NAME`, `path:GLOB` or `method:VERB`; \
                     a value with spaces goes in quotes, as in tag:'Pet store'"
                ));
            }
            _ if value.is_empty() => {
                return Err(format!("`{kind}:` needs a value, with no space before it"));
            }
            "tag" => Test::Tag(Glob::new(&value.to_lowercase())),
            "path" => Test::Path(path_globs(value)?),
            _ if value.chars().all(|c| c.is_ascii_alphabetic() || c == '-') => Test::Method,
            _ => return Err(format!("`{value}` is not one method, such as GET")),
        };
        Ok((Self { value: value.to_owned(), test }, rest))
    }

    pub(super) fn matches(&self, skill: &Candidate<'_>) -> bool {
        match &self.test {
            Test::Id(glob) => glob.matches(&skill.lower_id),
            Test::Tag(glob) => skill.lower_tags.iter().any(|tag| glob.matches(tag)),
            Test::Path(globs) => skill.route.is_some() && path_matches(globs, &skill.segments),
            Test::Method => {
                skill.route.is_some_and(|it| it.method.eq_ignore_ascii_case(&self.value))
            }
        }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.test {
            Test::Id(_) => f.write_str(&self.value),
            Test::Tag(_) => f.write_str(&Selector::for_tag(&self.value)),
            Test::Path(_) => write!(f, "path:{}", self.value),
            Test::Method => write!(f, "method:{}", self.value),
        }
    }
}

impl Glob {
    pub(super) fn new(text: &str) -> Self {
        Self(text.split('*').map(str::to_owned).collect())
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.0 == [text] };
        let inner = text.strip_prefix(first.as_str()).and_then(|it| it.strip_suffix(last.as_str()));
        let find_all = |inner| {
            middle.iter().try_fold(inner, |rest: &str, it| Some(rest.split_once(it.as_str())?.1))
        };
        inner.and_then(find_all).is_some()
    }
}

impl<'a> Candidate<'a> {
    pub(super) fn new(id: &'a str, tags: &'a [String], route: Option<&'a HttpRoute>) -> Self {
        let lower_tags = tags.iter().map(|tag| tag.to_lowercase()).collect();
        let segments = route.iter().flat_map(|route| segments(&route.path)).collect();
        Self { id, tags, route, lower_id: id.to_lowercase(), lower_tags, segments }
    }

    pub(super) fn of(skill: &'a SkillDefinition) -> Self {
        Self::new(skill.id(), &skill.profile.card.tags, skill.route.as_ref())
    }

    /// Its method and path without the names of parameters. It is empty if there is no route.
    pub(super) fn route_key(&self) -> String {
        let key = |route: &HttpRoute| format!("{} /{}", route.method, self.segments.join("/"));
        self.route.map(key).unwrap_or_default()
    }
}

/// The kind of term that `word` is, or is a slip for. Read as an id, a slip would match nothing.
fn near_kind(word: &str) -> Option<&'static str> {
    let word = word.to_ascii_lowercase();
    KINDS.into_iter().find(|kind| strsim::osa_distance(&word, kind) <= 1)
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

fn path_globs(path: &str) -> Result<Vec<Option<Glob>>, String> {
    if !path.starts_with(['/', '*']) {
        return Err(format!("a path starts with `/`; did you mean `path:/{path}`?"));
    }
    let glob = |segment: Cow<'_, str>| match &*segment {
        "**" => Ok(None),
        mixed if mixed.contains("**") => {
            Err("`**` stands for whole segments, as in `path:/repos/**`".to_owned())
        }
        segment => Ok(Some(Glob::new(segment))),
    };
    segments(path).map(glob).collect()
}

/// The segments of `path`, with `{}` for each parameter, since its name is no part of the route.
fn segments(path: &str) -> impl Iterator<Item = Cow<'_, str>> {
    path.split('/').filter(|segment| !segment.is_empty()).map(|segment| {
        if !segment.contains('{') {
            return segment.into();
        }
        let pieces = segment.split_inclusive('{');
        let unnamed = pieces.map(|piece| piece.find('}').map_or(piece, |end| &piece[end..]));
        String::from_iter(unnamed).into()
    })
}

/// Only the last `**` is ever tried again, so no pattern takes exponential time.
fn path_matches(globs: &[Option<Glob>], segments: &[Cow<'_, str>]) -> bool {
    let (mut glob, mut segment, mut retry) = (0, 0, None);
    while segment < segments.len() {
        match (globs.get(glob), retry) {
            (Some(None), _) => (glob, retry) = (glob + 1, Some((glob + 1, segment))),
            (Some(Some(it)), _) if it.matches(&segments[segment]) => {
                (glob, segment) = (glob + 1, segment + 1);
            }
            (_, Some((after, from))) => {
                (glob, segment, retry) = (after, from + 1, Some((after, from + 1)));
            }
            (_, None) => return false,
        }
    }
    globs[glob..].iter().all(Option::is_none)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_term_must_hold() {
        let path = "/repos/{owner}/{repo}/pulls/{index}.{type}".to_owned();
        let route = HttpRoute { method: "GET".to_owned(), path };
        let tags = ["Pull requests".to_owned(), "Ünï".to_owned()];
        let skill = Candidate::new("git:getPull", &tags, Some(&route));
        for (selector, expected) in [
            ("*", true),
            ("git:get*", true),
            ("*Pull*l", false),
            ("*pull", true),
            ("tag:'pull REQUESTS' method:get", true),
            ("tag:\"Pull requests\" method:POST", false),
            ("tag:pull", false),
            ("tag:pull* tag:ünÏ", true),
            ("path:/repos/**", true),
            ("path:/repos/*", false),
            ("path:/repo/**", false),
            ("path:/repos/{a}/*/pulls/{b}.{c}/**", true),
            ("path:/**/pulls/*.*", true),
            ("path:/**/pulls", false),
            ("path:/repos/acme/**", false),
        ] {
            assert_eq!(
                selector.parse::<Selector>().unwrap().matches(&skill),
                expected,
                "{selector}"
            );
        }
        let tool = Candidate::new("look", &[], None);
        assert!(!"path:/**".parse::<Selector>().unwrap().matches(&tool));
    }
}
