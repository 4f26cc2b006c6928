//! Finds where an API expects credentials. They come from the operator, so no input may set them.

use duta_trust::secrets::Secrets;
use http::header::COOKIE;

use super::ListedOperation;
use crate::ApiOptions;
use crate::call::is_same_name;
use crate::document::DocNode;

pub(super) struct ApiSecurity<'a> {
    schemes: Vec<(&'a str, DocNode<'a>)>,
}

impl<'a> ApiSecurity<'a> {
    pub(super) fn of(root: DocNode<'a>) -> Self {
        let components = root.get("components").into_iter();
        let schemes = components.flat_map(|components| components.entries("securitySchemes"));
        let schemes = schemes.chain(root.entries("securityDefinitions"));
        Self {
            schemes: schemes.filter_map(|(name, node)| Some((name, node.follow().ok()?))).collect(),
        }
    }

    /// Whether the parameter `name`, in `place`, is one of the API's keys.
    pub(super) fn is_key(&self, place: &str, name: &str) -> bool {
        // CGI and servers like it cannot tell `_` from `-` in a header's name.
        let fold =
            |name: &str| if place == "header" { name.replace('-', "_") } else { name.into() };
        self.keys()
            .any(|(key_place, key)| key_place == place && is_same_name(&fold(key), &fold(name)))
    }

    /// The place and the name of each of the API's keys.
    pub(super) fn keys(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.schemes.iter().filter_map(|(_, scheme)| key(*scheme))
    }

    /// The values in `options` that stand where the API takes a key.
    pub(super) fn configured_keys(&self, options: &ApiOptions) -> Secrets {
        let mut keys = Secrets::default();
        for (name, value) in options.base_url.iter().flat_map(|url| url.query_pairs()) {
            self.is_key("query", &name).then(|| keys.add(&value));
        }
        for (name, value) in &options.headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            self.is_key("header", name.as_str()).then(|| keys.add(&value));
            let cookies = value.split(';').filter_map(|pair| pair.trim().split_once('='));
            let cookies =
                cookies.filter(|(cookie, _)| name == COOKIE && self.is_key("cookie", cookie));
            cookies.for_each(|(_, value)| keys.add(value));
        }
        keys
    }

    /// What to configure, if some operation cannot be called without a credential.
    pub(super) fn advice(
        &self,
        root: DocNode<'a>,
        listed: &[ListedOperation<'a>],
    ) -> Option<String> {
        let operations = listed.iter().filter_map(|one| one.operation.clone().ok());
        let wanted = operations.into_iter().find_map(|operation| {
            let holder = if operation.get("security").is_some() { operation } else { root };
            let first_scheme = |choice: DocNode<'a>| choice.value.as_object()?.keys().next();
            // One choice that names no scheme makes them all optional.
            holder.items("security").map(first_scheme).collect::<Option<Vec<_>>>()?.first().copied()
        })?;
        let (_, scheme) = self.schemes.iter().find(|(name, _)| name == wanted)?;
        let how = match key(*scheme) {
            Some(("query", name)) => format!("end base_url with ?{name}=..."),
            Some(("cookie", name)) => {
                format!("set Cookie = \"{name}=...\" in the source's headers")
            }
            Some((_, name)) => format!("set {name} in the source's headers"),
            None => "set Authorization in the source's headers".into(),
        };
        Some(format!("the API asks for a credential ({wanted}) and none is configured; {how}"))
    }
}

/// The place and the name of an API key.
fn key(scheme: DocNode<'_>) -> Option<(&str, &str)> {
    scheme.text("in").zip(scheme.text("name")).filter(|_| scheme.text("type") == Some("apiKey"))
}
