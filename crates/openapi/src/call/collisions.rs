//! Stops the names that an input adds to a query, a form or the cookies from overriding others.
//!
//! The keys of an exploded object are names of the caller's choosing. Servers read names loosely:
//! whatever their case, `a[]` as `a`, `a.b` as `a_b`, and a form's field as a query's.

use std::collections::{BTreeMap, HashMap};

use duta_types::{ExactJson, clip, fold_case};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::style::{Escape, StyleWriter, members};
use super::{
    BODY, BodyFormat, FieldEncoding, Parameter, ParameterLocation, QueryString, RequestTemplate,
    Style,
};
use crate::error::Reason;

/// Where a name comes from: the input's field, and then the form's field if that is an exploded
/// object. The second is otherwise empty.
type NameSource<'a> = (&'a str, &'a str);

/// Why a name is reserved.
#[derive(Clone, Copy, PartialEq)]
enum Reservation {
    /// The operator sets the name, or this request has it already.
    Sent,
    Parameter,
    /// The document uses the name for a field of the body or of an exploded object.
    Field,
}

/// The names that one input adds to one place.
#[derive(Default)]
pub(super) struct AddedNames<'a> {
    /// The names by their source, each with whether the document declares it there.
    names: BTreeMap<NameSource<'a>, Vec<(String, bool)>>,
    /// The declared fields of forms that go out under their own names.
    plain: Vec<(NameSource<'a>, &'a str)>,
}

/// The reserved names by their [`canonical`] form, in which nested names sort after their parent.
#[derive(Default)]
struct ReservedNames<'a>(BTreeMap<String, Vec<(NameSource<'a>, Reservation)>>);

impl<'a> AddedNames<'a> {
    /// Adds the names of the `pairs` that `parameter` has been written as.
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
        let ends =
            |c| parameter.place == ParameterLocation::Cookie && matches!(c, ' ' | '\t' | ',');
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

    /// Adds the names of a form, which is the input's `field`.
    pub(super) fn form(
        &mut self,
        input: &ExactJson,
        field: &'a str,
        form: &'a Value,
        encodings: &'a HashMap<String, FieldEncoding>,
    ) {
        for (name, value) in members(form) {
            match encodings.get(name) {
                None => self.add((field, ""), name.clone(), false),
                Some(FieldEncoding { style: Some(style), members, .. }) if is_exploding(*style) => {
                    let writer = StyleWriter::new(input, Escape::Nothing);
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

    /// Adds the names of a form that the caller has written as text.
    pub(super) fn text_form(&mut self, text: &str) {
        for pair in text.replace('+', " ").split('&') {
            self.add((BODY, ""), name_of(pair).into(), false);
        }
    }

    fn add(&mut self, source: NameSource<'a>, name: String, is_declared: bool) {
        self.names.entry(source).or_default().push((name, is_declared));
    }
}

impl RequestTemplate {
    /// Refuses a name that could be taken for one of the `fixed` pairs, for a key of the API, or for
    /// a name that another field of the input stands for.
    pub(super) fn check_names<'a>(
        &'a self,
        added: AddedNames<'a>,
        place: &ParameterLocation,
        fixed: &[&str],
    ) -> Result<(), Reason> {
        if added.names.is_empty() {
            return Ok(());
        }
        let mut reserved = self.reserved(place, fixed);
        added
            .plain
            .iter()
            .for_each(|(source, name)| reserved.add(name, *source, Reservation::Sent));
        for (source, names) in &added.names {
            // A document may give a field of the body the name of a parameter.
            let is_body = self.parameters.iter().all(|parameter| parameter.field != source.0);
            for (name, is_declared) in names {
                let conflicts =
                    |(other, reservation): &(NameSource<'_>, Reservation)| match reservation {
                        _ if other == source => false,
                        Reservation::Sent => true,
                        Reservation::Parameter => other.0 != source.0 && !(*is_declared && is_body),
                        Reservation::Field => !is_declared,
                    };
                if reserved.has(name, conflicts) {
                    let field = if source.1.is_empty() { source.0 } else { source.1 };
                    return Err(format!("`{field}` may not set `{}`", clip(name, 60)));
                }
            }
            names.iter().for_each(|(name, _)| reserved.add(name, *source, Reservation::Sent));
        }
        Ok(())
    }

    fn reserved(&self, place: &ParameterLocation, fixed: &[&str]) -> ReservedNames<'_> {
        let mut reserved = ReservedNames::default();
        fixed.iter().for_each(|pair| reserved.add(&name_of(pair), ("", ""), Reservation::Sent));
        let keys = self.api_keys.iter().filter(|(key_place, _)| key_place == place.name());
        keys.for_each(|(_, name)| reserved.add(name, ("", ""), Reservation::Parameter));
        for parameter in self.parameters.iter().filter(|parameter| parameter.place == *place) {
            let source = (&*parameter.field, "");
            match parameter.query_string.as_deref() {
                Some(QueryString::Form(encodings, _)) => reserved.add_form(source.0, encodings),
                Some(_) => {}
                None => {
                    reserved.add(&parameter.name, source, Reservation::Parameter);
                    parameter
                        .members
                        .iter()
                        .for_each(|it| reserved.add(it, source, Reservation::Field));
                }
            }
        }
        if let Some(body) = self.body.as_ref().filter(|_| *place == ParameterLocation::Query) {
            reserved.add_form(BODY, &body.encodings);
            // Rails lets the query's names stand in for those of a JSON body too.
            let fields =
                self.fields.0.iter().filter(|_| body.is_flat && body.format == BodyFormat::Json);
            let is_of_body = |name: &&String| self.parameters.iter().all(|it| it.field != **name);
            let names = fields.map(|field| &field.name).filter(is_of_body);
            names.for_each(|name| reserved.add(name, (BODY, ""), Reservation::Field));
        }
        reserved
    }
}

impl<'a> ReservedNames<'a> {
    fn add(&mut self, name: &str, source: NameSource<'a>, reservation: Reservation) {
        let reservations = self.0.entry(canonical(name)).or_default();
        if !reservations.contains(&(source, reservation)) {
            reservations.push((source, reservation));
        }
    }

    fn add_form(&mut self, field: &'a str, encodings: &'a HashMap<String, FieldEncoding>) {
        for (name, encoding) in encodings {
            let source =
                (field, if encoding.style.is_some_and(is_exploding) { &**name } else { "" });
            let names = encoding.members.iter().chain([name]);
            names.for_each(|name| self.add(name, source, Reservation::Field));
        }
    }

    /// Whether a reservation `conflicts`, on `name` or on a name nested around or inside it.
    fn has(&self, name: &str, conflicts: impl Fn(&(NameSource<'a>, Reservation)) -> bool) -> bool {
        let name = canonical(name);
        let outer = name.match_indices('[').take(MAX_NESTING);
        let outer = outer.filter_map(|(end, _)| self.0.get(&name[..=end]));
        let inner = self.0.range(name.clone()..).take_while(|(other, _)| other.starts_with(&name));
        outer.chain(inner.map(|(_, reservations)| reservations)).flatten().any(conflicts)
    }
}

/// No server nests a name deeper, and the time to look one up would grow with its square.
const MAX_NESTING: usize = 128;

/// Whether a server could take the two names for the same one.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    canonical(one) == canonical(other)
}

/// The name in `name=value`, decoded.
pub(crate) fn name_of(pair: &str) -> std::borrow::Cow<'_, str> {
    percent_decode_str(pair.split('=').next().unwrap_or(pair).trim()).decode_utf8_lossy()
}

/// Whether the members of an object get names of their own.
pub(crate) fn is_exploding(style: Style) -> bool {
    matches!(style, Style::Exploded | Style::Deep | Style::Cookie { explode: true })
}

/// Folds `a[b][c]` to `a[b[c[`, so that nesting is a prefix test. PHP ends a name at a NUL.
fn canonical(name: &str) -> String {
    let name = name.split('\0').next().unwrap_or(name);
    let steps = name.split(['[', ']']).map(str::trim).filter(|step| !step.is_empty());
    let folded = steps.flat_map(|step| fold_case(step).chain(['[']));
    let folded =
        String::from_iter(folded.map(|c| if matches!(c, '.' | ' ' | '+') { '_' } else { c }));
    if folded.is_empty() { "[".to_owned() } else { folded }
}
