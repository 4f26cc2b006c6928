//! All that a schema says of one place in a value, with its references followed and its
//! alternatives merged.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::kinds::{Kinds, MAX_VISITS, list, referenced, values};

/// One place, read as a value of one kind.
pub(super) struct Place<'a> {
    root: &'a Value,
    /// Every kind that the place allows.
    pub(super) kinds: Kinds,
    /// The kind that it is read as. Alternatives of other kinds are left out of all that follows.
    pub(super) kind: Kinds,
    parts: Vec<Part<'a>>,
    /// What holds in every alternative.
    pub(super) rules: Rules<'a>,
    /// The further fields that each alternative requires, where they all require some.
    pub(super) alternatives: Vec<Vec<&'a str>>,
    visits: usize,
}

/// The schemas that are written for one place.
#[derive(Default)]
pub(super) struct Declarations<'a> {
    /// Those that always hold.
    certain: Vec<&'a Value>,
    /// Those that hold in some alternative.
    possible: Vec<&'a Value>,
}

#[derive(Default)]
pub(super) struct Rules<'a> {
    pub(super) required: Vec<&'a str>,
    /// The only values that are allowed, if the schema names them.
    pub(super) values: Option<Vec<&'a Value>>,
}

#[derive(Clone, Copy)]
struct Part<'a> {
    keywords: &'a Map<String, Value>,
    is_certain: bool,
}

impl<'a> Place<'a> {
    /// The arguments as a whole, which are always an object.
    pub(super) fn root(root: &'a Value) -> Self {
        Self::read(root, &Declarations::only(root), Some(Kinds::OBJECT))
    }

    /// A place inside this one. With no `kind`, it is read as the kind that it is listed with.
    pub(super) fn inner(&self, declared: &Declarations<'a>, kind: Option<Kinds>) -> Self {
        Self::read(self.root, declared, kind)
    }

    fn read(root: &'a Value, declared: &Declarations<'a>, kind: Option<Kinds>) -> Self {
        let of = |schema: &&Value| Kinds::of_schema(schema, root);
        let certain = declared.certain.iter().map(of).fold(Kinds::ALL, Kinds::and);
        // An alternative that refines a field says nothing of that field in the other alternatives.
        let only_refine = !certain.is_any();
        let possible = declared.possible.iter().map(of).reduce(Kinds::or);
        let kinds = certain.and(possible.filter(|_| !only_refine).unwrap_or(Kinds::ALL));
        let listed = Kinds::TYPES.iter().map(|it| it.0).find(|it| kinds.has(*it));
        let kind = kind.or(listed.filter(|_| !kinds.is_any())).unwrap_or(Kinds::TEXT);
        let mut place = Self {
            root,
            kinds,
            kind,
            parts: Vec::new(),
            rules: Rules::default(),
            alternatives: Vec::new(),
            visits: MAX_VISITS,
        };
        let mut rules = Rules::default();
        declared.certain.iter().for_each(|schema| rules.add(place.gather(schema, true)));
        let of_possible = place.gather_any(declared.possible.iter().copied(), !only_refine);
        if !only_refine {
            rules.add(of_possible);
        }
        Self { rules, ..place }
    }

    fn gather(&mut self, schema: &'a Value, is_certain: bool) -> Rules<'a> {
        let Some(keywords) = schema.as_object().filter(|_| self.visits > 0) else {
            return Rules::default();
        };
        self.visits -= 1;
        self.parts.push(Part { keywords, is_certain });
        let mut rules = Rules {
            required: list(keywords, "required").iter().filter_map(Value::as_str).collect(),
            values: values(keywords).map(Vec::from_iter),
        };
        for part in referenced(schema, self.root).into_iter().chain(list(keywords, "allOf")) {
            rules.add(self.gather(part, is_certain));
        }
        for keyword in ["anyOf", "oneOf"] {
            rules.add(self.gather_any(list(keywords, keyword).iter(), is_certain));
        }
        let dependent = keywords.get("dependentSchemas").and_then(Value::as_object);
        let conditional = ["then", "else"].into_iter().filter_map(|it| keywords.get(it));
        for part in conditional.chain(dependent.into_iter().flat_map(Map::values)) {
            self.gather(part, false);
        }
        rules
    }

    fn gather_any(
        &mut self,
        branches: impl Iterator<Item = &'a Value>,
        is_certain: bool,
    ) -> Rules<'a> {
        let wanted = match self.kind {
            Kinds::FRACTION => Kinds::FRACTION.or(Kinds::INTEGER),
            kind => kind,
        };
        let fits = |branch: &&Value| Kinds::of_schema(branch, self.root).has(wanted);
        let branches: Vec<_> = branches.filter(fits).collect();
        let is_lone = branches.len() == 1;
        let each = Vec::from_iter(branches.iter().map(|it| self.gather(it, is_certain && is_lone)));
        let common = Rules::common(&each);
        let further = |rules: &Rules<'a>| {
            Vec::from_iter(
                rules.required.iter().copied().filter(|it| !common.required.contains(it)),
            )
        };
        let further: Vec<_> = each.iter().map(further).collect();
        if is_certain && further.len() > 1 && further.iter().all(|names| !names.is_empty()) {
            self.alternatives = further;
        }
        common
    }

    /// The value of a keyword that holds in every alternative.
    pub(super) fn keyword(&self, keyword: &str) -> Option<&'a Value> {
        self.parts.iter().filter(|part| part.is_certain).find_map(|it| it.keywords.get(keyword))
    }

    /// The place's own description, or else that of one of its alternatives.
    pub(super) fn description(&self) -> Option<&'a str> {
        let of_any = || self.parts.iter().find_map(|part| part.keywords.get("description"));
        self.keyword("description").or_else(of_any)?.as_str()
    }

    /// What tells this place's fields from those of any other, so that a cycle can be seen.
    pub(super) fn identity(&self) -> Vec<usize> {
        self.properties().map(|(fields, _)| std::ptr::from_ref(fields).addr()).collect()
    }

    /// The true names of its fields, in the order in which they are written.
    pub(super) fn field_names(&self) -> Vec<&'a str> {
        let mut seen = HashSet::new();
        let names = self.properties().flat_map(|(fields, _)| fields.keys().map(String::as_str));
        names.chain(self.rules.required.iter().copied()).filter(|it| seen.insert(*it)).collect()
    }

    pub(super) fn field(&self, name: &str) -> Declarations<'a> {
        self.properties()
            .filter_map(|(all, is_certain)| Some((all.get(name)?, is_certain)))
            .collect()
    }

    /// The schemas of the fields that it does not name.
    pub(super) fn other_fields(&self) -> Declarations<'a> {
        self.under("additionalProperties").filter(|(schema, _)| schema.is_object()).collect()
    }

    /// The schemas of a tuple's positions.
    pub(super) fn positions(&self) -> impl Iterator<Item = Declarations<'a>> {
        let tuple = self.under("prefixItems").find_map(|(tuple, _)| tuple.as_array());
        tuple.into_iter().flatten().map(Declarations::only)
    }

    /// The schemas of the items after any such positions.
    pub(super) fn items(&self) -> Declarations<'a> {
        self.under("items").filter(|(schema, _)| schema.is_object()).collect()
    }

    /// The schemas of an item at any position.
    pub(super) fn any_item(&self) -> Declarations<'a> {
        let all = Vec::from_iter(self.positions().chain([self.items()]));
        if all.len() == 1 {
            return self.items();
        }
        let schemas = all.into_iter().flat_map(|it| it.certain.into_iter().chain(it.possible));
        schemas.map(|schema| (schema, false)).collect()
    }

    fn properties(&self) -> impl Iterator<Item = (&'a Map<String, Value>, bool)> {
        self.under("properties").filter_map(|(it, is_certain)| Some((it.as_object()?, is_certain)))
    }

    fn under(&self, keyword: &'static str) -> impl Iterator<Item = (&'a Value, bool)> {
        self.parts.iter().filter_map(move |it| Some((it.keywords.get(keyword)?, it.is_certain)))
    }
}

impl<'a> Declarations<'a> {
    fn only(schema: &'a Value) -> Self {
        Self { certain: vec![schema], possible: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.certain.is_empty() && self.possible.is_empty()
    }
}

/// Each schema comes with whether it always holds.
impl<'a> FromIterator<(&'a Value, bool)> for Declarations<'a> {
    fn from_iter<T: IntoIterator<Item = (&'a Value, bool)>>(schemas: T) -> Self {
        let mut all = Self::default();
        for (schema, is_certain) in schemas {
            if is_certain { &mut all.certain } else { &mut all.possible }.push(schema);
        }
        all
    }
}

impl<'a> Rules<'a> {
    fn add(&mut self, other: Self) {
        self.required.extend(other.required);
        match (&mut self.values, other.values) {
            (Some(own), Some(other)) => own.retain(|value| other.contains(value)),
            (own @ None, other) => *own = other,
            (Some(_), None) => {}
        }
    }

    /// What holds whichever of `each` applies.
    fn common(each: &[Self]) -> Self {
        let Some(first) = each.first() else { return Self::default() };
        let in_all = |name: &&str| each.iter().all(|rules| rules.required.contains(name));
        let values: Option<Vec<_>> = each.iter().map(|rules| rules.values.as_deref()).collect();
        let mut seen = HashSet::new();
        Self {
            required: first.required.iter().copied().filter(in_all).collect(),
            values: values
                .map(|all| all.concat().into_iter().filter(|it| seen.insert(*it)).collect()),
        }
    }
}
