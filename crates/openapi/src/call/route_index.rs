//! Finds, among thousands of routes, the few that a path may be on.

use std::collections::HashMap;

use http::Method;

use super::PathTemplate;

/// Each route, under the rarest of its fixed segments. A path that lacks that segment is not on it.
pub(super) struct RouteIndex {
    /// A route that has no fixed segment is under the empty text.
    by_segment: HashMap<String, Vec<(Method, PathTemplate)>>,
}

impl RouteIndex {
    pub(super) fn new(routes: Vec<(Method, PathTemplate)>) -> Self {
        let mut uses = HashMap::<_, usize>::new();
        for segment in routes.iter().flat_map(|(_, route)| route.fixed_segments()) {
            *uses.entry(segment).or_default() += 1;
        }
        let rarest = |route: &PathTemplate| {
            route.fixed_segments().min_by_key(|segment| uses[segment]).unwrap_or("").to_owned()
        };
        let keys = Vec::from_iter(routes.iter().map(|(_, route)| rarest(route)));
        let mut by_segment = HashMap::<_, Vec<_>>::new();
        keys.into_iter()
            .zip(routes)
            .for_each(|(key, it)| by_segment.entry(key).or_default().push(it));
        Self { by_segment }
    }

    /// The routes that serve `method` and may match one of `paths`.
    pub(super) fn candidates<'a>(
        &'a self,
        method: &'a Method,
        paths: [&'a str; 2],
    ) -> impl Iterator<Item = &'a PathTemplate> {
        let mut segments = Vec::from_iter(paths.iter().flat_map(|it| it.split('/')).chain([""]));
        segments.sort_unstable();
        segments.dedup();
        // Servers answer `HEAD` from their `GET` routes.
        let serves = move |other: &Method| {
            other == method || (method == Method::HEAD && other == Method::GET)
        };
        let routes = segments.into_iter().filter_map(|it| self.by_segment.get(it)).flatten();
        routes.filter(move |(other, _)| serves(other)).map(|(_, route)| route)
    }
}
