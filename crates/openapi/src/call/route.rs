//! A path template, and the checks that keep a filled one on its own route.

use http::Method;
use percent_encoding::percent_decode_str;
use url::Url;

use super::glob::Glob;
use super::route_index::RouteIndex;
use crate::error::Reason;

/// A key of the document's `paths`.
#[derive(Clone)]
pub(crate) struct PathTemplate {
    /// The text before, between and after the variables. There is one more literal than variables.
    literals: Vec<String>,
    variables: Vec<PathVariable>,
    /// The paths that the route matches, without a trailing slash.
    paths: Glob,
    /// The fixed part of its query.
    query: Option<String>,
    /// The name and the variable of each `name={variable}` in its query, and each name in `{?name}`.
    query_variables: Vec<(String, Option<String>)>,
}

#[derive(Clone)]
struct PathVariable {
    name: String,
    /// All that stands between its braces.
    written: String,
    /// The pattern of the variable's value, if that may span several segments.
    segments: Option<Glob>,
}

impl PathVariable {
    /// Reads `name`, or one of the ways in which frameworks write a variable that holds slashes.
    fn parse(written: &str) -> Self {
        let any = || Some(Glob::parse("**"));
        let is_expression = |text: &str| text.contains(['[', '\\', '*', '+', '(']);
        let (name, segments) = match written.find([':', '=']).map(|at| written.split_at(at)) {
            Some((name, "=*")) => (name, None),
            Some((name, ":path")) => (name, any()),
            Some((name, rest)) if rest.starts_with('=') => (name, Some(Glob::parse(&rest[1..]))),
            Some((name, rest)) if is_expression(rest) => match rest[1..].trim() {
                ".*" | ".+" => (name, any()),
                expression => (name, Glob::of_expression(expression)),
            },
            _ => match written.trim_matches(['+', '*']).trim_end_matches("...") {
                name if name == written || name.is_empty() => (written, None),
                name => (name, any()),
            },
        };
        Self { name: name.trim().to_owned(), written: written.to_owned(), segments }
    }

    /// Refuses the escaped `text`, unless it is a value that this variable can have.
    fn check(&self, text: &str) -> Result<(), Reason> {
        let Self { name, written, segments } = self;
        let text = decoded(text);
        if text.trim_matches('/').is_empty() {
            return Err(format!("`{name}` is part of the path, so it cannot be empty"));
        }
        // A `**` at the end of a template also stands for no segment at all.
        let fits = |glob: &Glob| {
            glob.matches(&text) || (written.ends_with("/**") && glob.matches(&format!("{text}/*")))
        };
        if segments.as_ref().is_none_or(fits) {
            return Ok(());
        }
        Err(match written.split_once('=') {
            Some((_, template)) => format!("`{name}` must have the form `{template}`"),
            None => format!("`{name}` does not match its pattern"),
        })
    }
}

impl PathTemplate {
    /// Reads a template. Authors tell operations on one path apart with a `#` or a query.
    pub(crate) fn parse(template: &str) -> Result<Self, Reason> {
        let mut rest = template.strip_prefix('/').unwrap_or(template);
        let (mut literals, mut literal) = (Vec::new(), String::from("/"));
        let (mut variables, mut query_variables) = (Vec::new(), Vec::new());
        loop {
            let (text, after) = rest.split_at(rest.find(['{', '?', '#']).unwrap_or(rest.len()));
            literal.push_str(text);
            rest = after;
            if !rest.starts_with('{') {
                break;
            }
            let (written, after) = braced(rest).ok_or("its path has an unclosed `{`")?;
            rest = after;
            // `{?q,limit}` is RFC 6570's way to list query parameters.
            if let Some(names) = written.strip_prefix(['?', '&']) {
                let names = names.split(',').map(|name| name.trim().trim_end_matches('*'));
                query_variables.extend(names.map(|name| (name.to_owned(), None)));
            } else {
                literals.push(std::mem::take(&mut literal));
                variables.push(PathVariable::parse(written));
            }
        }
        literals.push(literal);

        let query = rest.split('#').next().unwrap_or_default().trim_start_matches('?');
        let (filled, fixed): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.contains('{'));
        for pair in filled {
            let (name, variable) = pair
                .strip_suffix('}')
                .and_then(|pair| pair.split_once("={"))
                .filter(|(_, variable)| !variable.contains('{'))
                .ok_or("its path has a variable inside a query value; make it the whole value")?;
            query_variables.push((name.to_owned(), Some(variable.to_owned())));
        }
        let query = Some(fixed.join("&")).filter(|query| !query.is_empty());
        let paths = paths(&literals, &variables);
        Ok(Self { literals, variables, paths, query, query_variables })
    }

    /// Lets the variable `name` hold slashes, if the regular expression for its values has one.
    pub(crate) fn allow_slashes(&mut self, name: &str, expression: &str) {
        let Some(glob) = Glob::of_expression(expression) else { return };
        for variable in self.variables.iter_mut().filter(|variable| variable.name == name) {
            if !variable.written.contains('=') {
                variable.segments = Some(glob.clone());
            }
        }
        self.paths = paths(&self.literals, &self.variables);
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|variable| variable.name.as_str())
    }

    /// The whole segments that every path on this route has.
    pub(super) fn fixed_segments(&self) -> impl Iterator<Item = &str> {
        let whole = self.literals.iter().enumerate().filter_map(|(index, literal)| {
            let (_, rest) = literal.split_once('/')?;
            if index == self.variables.len() { Some(rest) } else { Some(rest.rsplit_once('/')?.0) }
        });
        whole.flat_map(|text| text.split('/')).filter(|segment| !segment.is_empty())
    }

    /// The value of each variable in `path`, if that is on this route.
    pub(crate) fn captures(&self, path: &str) -> Option<Vec<(&str, String)>> {
        let (mut rest, mut found) = (path.strip_prefix(&self.literals[0])?, Vec::new());
        for (variable, literal) in self.variables().zip(&self.literals[1..]) {
            let end = if literal.is_empty() { rest.len() } else { rest.find(literal)? };
            let fits =
                |it: &&str| !it.is_empty() && (self.keeps_slashes(variable) || !it.contains('/'));
            let value = Some(&rest[..end]).filter(fits)?;
            found.push((variable, decoded(value)));
            rest = &rest[end + literal.len()..];
        }
        rest.is_empty().then_some(found)
    }

    /// The variable that a parameter describes, which may be named with or without its marks.
    pub(crate) fn variable_for(&self, parameter: &str) -> Option<&str> {
        let is_described = |it: &&PathVariable| it.name == parameter || it.written == parameter;
        self.variables.iter().find(is_described).map(|variable| variable.name.as_str())
    }

    pub(super) fn keeps_slashes(&self, name: &str) -> bool {
        self.variables.iter().any(|variable| variable.name == name && variable.segments.is_some())
    }

    pub(crate) fn query_variables(&self) -> &[(String, Option<String>)] {
        &self.query_variables
    }

    /// The `name=value` pairs that every query has: those of the `server`'s URL, then the route's.
    pub(crate) fn fixed_pairs<'a>(&'a self, server: &'a Url) -> impl Iterator<Item = &'a str> {
        server.query().into_iter().chain(self.query.as_deref()).flat_map(|query| query.split('&'))
    }

    /// Builds the path from the `value` of each variable, which must be escaped already.
    pub(super) fn fill(
        &self,
        value: impl Fn(&str) -> Result<String, Reason>,
    ) -> Result<String, Reason> {
        let mut path = self.literals[0].clone();
        for (variable, literal) in self.variables.iter().zip(&self.literals[1..]) {
            let text = value(&variable.name)?;
            variable.check(&text)?;
            path.extend([&text, literal].map(String::as_str));
        }
        Ok(path)
    }

    /// Refuses a filled `path` that a server could take for another of `routes`.
    ///
    /// Escaping is not enough, since many servers and proxies decode a path before they route it.
    pub(super) fn check_confined(
        &self,
        path: &str,
        method: &Method,
        routes: &RouteIndex,
    ) -> Result<(), Reason> {
        if self.variables.is_empty() {
            return Ok(());
        }
        let names = || self.variables().collect::<Vec<_>>().join("` or `");
        let path = decoded(path);
        // Java servers drop what follows a `;` in a segment.
        let segments = path.split(['/', '\\']).filter_map(|segment| segment.split(';').next());
        if segments.clone().any(|segment| matches!(segment, "." | "..")) {
            return Err(format!(
                "`{}` is part of the path, so it cannot hold `.` or `..` as a segment",
                names()
            ));
        }
        let plain: String = segments
            .filter(|segment| !segment.is_empty())
            .flat_map(|segment| ["/", segment])
            .collect();
        // Of two routes that match a path, the one with more fixed text is taken to win.
        let fixed = self.paths.fixed_length();
        if routes.candidates(method, [&path, &plain]).any(|other| {
            other.paths.fixed_length() > fixed
                && other.query.is_none()
                && (other.paths.matches(path.trim_end_matches('/')) || other.paths.matches(&plain))
        }) {
            return Err(format!(
                "this value of `{}` would lead to another operation of the API",
                names()
            ));
        }
        Ok(())
    }
}

/// A slash at the end is left out, since servers redirect between a path with one and without.
fn paths(literals: &[String], variables: &[PathVariable]) -> Glob {
    let (mut paths, one_segment) = (Glob::default(), Glob::parse("*"));
    for (index, literal) in literals.iter().enumerate() {
        match variables.get(index) {
            Some(variable) => {
                paths.push_text(literal);
                paths.push(variable.segments.as_ref().unwrap_or(&one_segment));
            }
            None => paths.push_text(literal.trim_end_matches('/')),
        }
    }
    paths
}

/// What stands between the brace that opens `text` and its partner, and what follows that.
fn braced(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let end = text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some((&text[1..end], &text[end + 1..]))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
