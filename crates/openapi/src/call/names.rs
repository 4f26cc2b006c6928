//! Keeps the names that an input adds to a query, a form or the cookies from standing in for others.
//!
//! The keys of an exploded object are names of the caller's choosing. Servers read names loosely:
//! whatever their case, `a[]` as `a`, `a.b` as `a_b`, and a form's field as a query's.

use std::collections::{BTreeMap, HashMap};

use duta_types::{ExactJson, clip, fold_case};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::style::{Escape, Writer, members};
use super::{BODY, Encoding, Format, Parameter, Place, Plan, QueryString, Style};
use crate::error::Reason;

/// The field of the input that a name comes from, and the field of the form, if it is in one that
/// has an object spread out.
type Origin<'a> = (&'a str, &'a str);

/// Why a name is not free.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// The operator sets it, or this request has it already.
    Sent,
    Parameter,
    /// The document has it for a field of the body or of an exploded object.
    Field,
}

/// The names that one input adds to one place.
#[derive(Default)]
pub(super) struct Added<'a> {
    /// Each with whether the document has it there.
    names: BTreeMap<Origin<'a>, Vec<(String, bool)>>,
    /// The declared fields of forms that go out under their own names.
    plain: Vec<(Origin<'a>, &'a str)>,
}

/// By their [`canonical`] form, so that the names inside one follow it.
#[derive(Default)]
struct Taken<'a>(BTreeMap<String, Vec<(Origin<'a>, Claim)>>);

impl<'a> Added<'a> {
    /// Takes in the `pairs` that `parameter` has been written as.
    pub(super) fn parameter(
        &mut self,
        input: &ExactJson,
        parameter: &'a Parameter,
        value: &'a Value,
        pairs: &[String],
    ) {
        if let Some(QueryString::Form(encodings, _)) = parameter.query_string.as_deref() {
            return self.form(input, &parameter.field, value, encodings);
        }
        // Some servers end a cookie at a space or a comma, and read a `name=` after it.
        let ends = |c| parameter.place == Place::Cookie && matches!(c, ' ' | '\t' | ',');
        for pair in pairs {
            let inner = pair.split(ends).filter(|piece| piece.contains('=')).map(name_of);
            for name in [name_of(pair)].into_iter().chain(inner.filter(|_| pair.contains(ends))) {
                if name != parameter.name || parameter.query_string.is_some() {
                    let is_declared = parameter.members.iter().any(|member| *member == name)
                        || parameter.style == Style::Deep;
                    self.add((&parameter.field, ""), name.into(), is_declared);
                }
            }
        }
    }

    /// Takes in a form, which is the input's `field`.
    pub(super) fn form(
        &mut self,
        input: &ExactJson,
        field: &'a str,
        form: &'a Value,
        encodings: &'a HashMap<String, Encoding>,
    ) {
        for (name, value) in members(form) {
            match encodings.get(name) {
                None => self.add((field, ""), name.clone(), false),
                Some(Encoding { style: Some(style), members, .. }) if spreads(*style) => {
                    let writer = Writer::new(input, Escape::Nothing);
                    for (added, _) in writer.pairs(name, value, *style) {
                        if added == *name {
                            self.plain.push(((field, name), name));
                        } else {
                            let is_declared = *style == Style::Deep || members.contains(&added);
                            self.add((field, name), added, is_declared);
                        }
                    }
                    self.plain.dedup();
                }
                Some(_) => self.plain.push(((field, ""), name)),
            }
        }
    }

    /// Takes in a form that the caller has written as text.
    pub(super) fn written_form(&mut self, text: &str) {
        for pair in text.replace('+', " ").split('&') {
            self.add((BODY, ""), name_of(pair).into(), false);
        }
    }

    fn add(&mut self, origin: Origin<'a>, name: String, is_declared: bool) {
        self.names.entry(origin).or_default().push((name, is_declared));
    }
}

impl Plan {
    /// Refuses a name that could be taken for one of the `fixed` pairs, for a key of the API, or for
    /// a name that another field of the input stands for.
    pub(super) fn check_names<'a>(
        &'a self,
        added: Added<'a>,
        place: &Place,
        fixed: &[&str],
    ) -> Result<(), Reason> {
        if added.names.is_empty() {
            return Ok(());
        }
        let mut taken = self.taken(place, fixed);
        added.plain.iter().for_each(|(origin, name)| taken.add(name, *origin, Claim::Sent));
        for (origin, names) in &added.names {
            // A document may give a field of the body the name of a parameter.
            let is_body = self.parameters.iter().all(|parameter| parameter.field != origin.0);
            for (name, is_declared) in names {
                let stands = |(other, claim): &(Origin<'_>, Claim)| match claim {
                    _ if other == origin => false,
                    Claim::Sent => true,
                    Claim::Parameter => other.0 != origin.0 && !(*is_declared && is_body),
                    Claim::Field => !is_declared,
                };
                if taken.has(name, stands) {
                    let field = if origin.1.is_empty() { origin.0 } else { origin.1 };
                    return Err(format!("`{field}` may not set `{}`", clip(name, 60)));
                }
            }
            names.iter().for_each(|(name, _)| taken.add(name, *origin, Claim::Sent));
        }
        Ok(())
    }

    fn taken(&self, place: &Place, fixed: &[&str]) -> Taken<'_> {
        let mut taken = Taken::default();
        fixed.iter().for_each(|pair| taken.add(&name_of(pair), ("", ""), Claim::Sent));
        let keys = self.api_keys.iter().filter(|(key_place, _)| key_place == place.name());
        keys.for_each(|(_, name)| taken.add(name, ("", ""), Claim::Parameter));
        for parameter in self.parameters.iter().filter(|parameter| parameter.place == *place) {
            let origin = (&*parameter.field, "");
            match parameter.query_string.as_deref() {
                Some(QueryString::Form(encodings, _)) => taken.add_form(origin.0, encodings),
                Some(_) => {}
                None => {
                    taken.add(&parameter.name, origin, Claim::Parameter);
                    parameter.members.iter().for_each(|it| taken.add(it, origin, Claim::Field));
                }
            }
        }
        if let Some(body) = self.body.as_ref().filter(|_| *place == Place::Query) {
            taken.add_form(BODY, &body.encodings);
            // Rails lets the query's names stand in for those of a JSON body too.
            let fields =
                self.fields.0.iter().filter(|_| body.is_flat && body.format == Format::Json);
            let is_of_body = |name: &&String| self.parameters.iter().all(|it| it.field != **name);
            let names = fields.map(|field| &field.name).filter(is_of_body);
            names.for_each(|name| taken.add(name, (BODY, ""), Claim::Field));
        }
        taken
    }
}

impl<'a> Taken<'a> {
    fn add(&mut self, name: &str, origin: Origin<'a>, claim: Claim) {
        let claims = self.0.entry(canonical(name)).or_default();
        if !claims.contains(&(origin, claim)) {
            claims.push((origin, claim));
        }
    }

    fn add_form(&mut self, field: &'a str, encodings: &'a HashMap<String, Encoding>) {
        for (name, encoding) in encodings {
            let origin = (field, if encoding.style.is_some_and(spreads) { &**name } else { "" });
            let names = encoding.members.iter().chain([name]);
            names.for_each(|name| self.add(name, origin, Claim::Field));
        }
    }

    /// Whether a claim `stands` on `name`, on one that it lies inside, or on one that lies inside it.
    fn has(&self, name: &str, stands: impl Fn(&(Origin<'a>, Claim)) -> bool) -> bool {
        let name = canonical(name);
        let outer = name.match_indices('[').take(MAX_NESTING);
        let outer = outer.filter_map(|(end, _)| self.0.get(&name[..=end]));
        let inner = self.0.range(name.clone()..).take_while(|(other, _)| other.starts_with(&name));
        outer.chain(inner.map(|(_, claims)| claims)).flatten().any(stands)
    }
}

/// No server nests a name deeper, and the time to look one up would grow with its square.
const MAX_NESTING: usize = 128;

/// Whether a server could take the two for one name.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    canonical(one) == canonical(other)
}

/// The name in `name=value`, decoded.
pub(crate) fn name_of(pair: &str) -> std::borrow::Cow<'_, str> {
    percent_decode_str(pair.split('=').next().unwrap_or(pair).trim()).decode_utf8_lossy()
}

/// Whether the members of an object get names of their own.
pub(crate) fn spreads(style: Style) -> bool {
    matches!(style, Style::Exploded | Style::Deep | Style::Cookie { explode: true })
}

/// Each step of `a[b][c]`, with a `[` after it. PHP ends a name at a NUL.
fn canonical(name: &str) -> String {
    let name = name.split('\0').next().unwrap_or(name);
    let steps = name.split(['[', ']']).map(str::trim).filter(|step| !step.is_empty());
    let folded = steps.flat_map(|step| fold_case(step).chain(['[']));
    let folded =
        String::from_iter(folded.map(|c| if matches!(c, '.' | ' ' | '+') { '_' } else { c }));
    if folded.is_empty() { "[".to_owned() } else { folded }
}
