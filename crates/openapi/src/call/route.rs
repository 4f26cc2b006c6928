//! A path template, and the checks that keep a filled one on its own route.

use percent_encoding::percent_decode_str;

use crate::error::Reason;

/// A key of the document's `paths`.
#[derive(Clone)]
pub(crate) struct Route {
    /// The text before, between and after the variables, so one more than those.
    literals: Vec<String>,
    variables: Vec<String>,
    /// The fixed part of its query.
    query: Option<String>,
    /// The name and the variable of each `name={variable}` in its query.
    query_variables: Vec<(String, String)>,
}

impl Route {
    /// Reads a template. Authors tell operations on one path apart with a `#` or a query.
    pub(crate) fn parse(template: &str) -> Result<Self, Reason> {
        let template = template.split('#').next().unwrap_or_default();
        let (path, query) = template.split_once('?').unwrap_or((template, ""));
        let (filled, fixed): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.contains('{'));
        let query = Some(fixed.join("&")).filter(|query| !query.is_empty());
        let query_variable = |pair: &str| {
            let (name, variable) = pair.strip_suffix('}')?.split_once("={")?;
            (!variable.contains('{')).then(|| (name.to_owned(), variable.to_owned()))
        };
        let query_variables: Option<_> = filled.into_iter().map(query_variable).collect();
        let query_variables = query_variables
            .ok_or("its path has a variable inside a query value; make it the whole value")?;
        let mut pieces = path.strip_prefix('/').unwrap_or(path).split('{');
        let mut literals = vec![format!("/{}", pieces.next().unwrap_or_default())];
        let mut variables = Vec::new();
        for piece in pieces {
            let (variable, literal) =
                piece.split_once('}').ok_or("its path has an unclosed `{`")?;
            variables.push(variable.to_owned());
            literals.push(literal.to_owned());
        }
        Ok(Self { literals, variables, query, query_variables })
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(String::as_str)
    }

    /// The value of each variable in `path`, if that is on this route.
    pub(crate) fn captures(&self, path: &str) -> Option<Vec<(&str, String)>> {
        let (mut rest, mut found) = (path.strip_prefix(&self.literals[0])?, Vec::new());
        for (variable, literal) in self.variables().zip(&self.literals[1..]) {
            let end = if literal.is_empty() { rest.len() } else { rest.find(literal)? };
            let value = Some(&rest[..end]).filter(|it| !it.is_empty() && !it.contains('/'))?;
            found.push((variable, decoded(value)));
            rest = &rest[end + literal.len()..];
        }
        rest.is_empty().then_some(found)
    }

    pub(crate) fn query_variables(&self) -> &[(String, String)] {
        &self.query_variables
    }

    pub(crate) fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// The path, with what `value` gives for each variable, which must be escaped already.
    pub(super) fn fill(
        &self,
        value: impl Fn(&str) -> Result<String, Reason>,
    ) -> Result<String, Reason> {
        let mut path = self.literals[0].clone();
        for (variable, literal) in self.variables.iter().zip(&self.literals[1..]) {
            let text = value(variable)?;
            if decoded(&text).trim_matches('/').is_empty() {
                return Err(format!("`{variable}` is part of the path, so it cannot be empty"));
            }
            path.extend([&text, literal].map(String::as_str));
        }
        Ok(path)
    }

    /// Refuses a filled `path` that a server could take for another of `routes`.
    ///
    /// Escaping is not enough, since many servers and proxies decode a path before they route it.
    pub(super) fn confine<'a>(
        &self,
        path: &str,
        mut routes: impl Iterator<Item = &'a Self>,
    ) -> Result<(), Reason> {
        if self.variables.is_empty() {
            return Ok(());
        }
        let names = || self.variables.join("` or `");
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
        let fixed = self.fixed_length();
        if routes.any(|other| {
            other.fixed_length() > fixed
                && other.query.is_none()
                && (other.matches(&path) || other.matches(&plain))
        }) {
            return Err(format!(
                "this value of `{}` would lead to another operation of the API",
                names()
            ));
        }
        Ok(())
    }

    /// Of two routes that match a path, the one with more fixed text is taken to win.
    fn fixed_length(&self) -> usize {
        let trailing_slash = self.literals.last().is_some_and(|last| last.ends_with('/'));
        self.literals.iter().map(String::len).sum::<usize>() - usize::from(trailing_slash)
    }

    fn matches(&self, path: &str) -> bool {
        let Some(mut rest) = path.strip_prefix(&self.literals[0]) else { return false };
        for (index, literal) in self.literals.iter().enumerate().skip(1) {
            let is_last = index == self.variables.len();
            let end =
                if is_last { rest.strip_suffix(literal).map(str::len) } else { rest.find(literal) };
            match end {
                Some(end) if end > 0 && !rest[..end].contains('/') => {
                    rest = &rest[end + literal.len()..]
                }
                _ => return false,
            }
        }
        rest.is_empty()
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
