//! Finds the secrets among the settings of one source.

use std::collections::BTreeMap;
use std::path::Path;

use duta_trust::secrets::Secrets;
use percent_encoding::percent_decode_str;
use url::Url;

/// A variable with a shorter value appears in a source's settings only by chance.
const SHORTEST_VARIABLE: usize = 4;

/// The settings of a source that may hold a secret.
#[derive(Default)]
pub(crate) struct SecretPlaces {
    pub(crate) urls: Vec<Url>,
    /// The arguments of a command.
    pub(crate) arguments: Vec<String>,
    /// Headers and environment variables, by name.
    pub(crate) named: Vec<(String, String)>,
    /// The values that are known to be secrets.
    pub(crate) known: Vec<String>,
}

impl SecretPlaces {
    /// Returns the secrets. `variables` are those that the configuration has read.
    pub(crate) fn find(&self, variables: &BTreeMap<String, String>) -> Secrets {
        let Self { urls, arguments, named, known } = self;
        // A variable's name reveals a secret that stands in a path or inside a longer value.
        // Variables come first, because a harmless name also says that a value is not a secret.
        let mut secrets = Secrets::default();
        for (name, value) in variables.iter().filter(|(_, value)| value.len() >= SHORTEST_VARIABLE)
        {
            // Only a file's own name says what it holds. Its folder is often `secrets`, whatever that is.
            let file = name.strip_prefix("file:").and_then(|path| Path::new(path).file_stem());
            let name = file.and_then(|name| name.to_str()).unwrap_or(name);
            let is_in = |text: &str| {
                text.contains(value) || percent_decode_str(text).decode_utf8_lossy().contains(value)
            };
            if urls.iter().map(Url::path).chain(arguments.iter().map(String::as_str)).any(is_in) {
                secrets.add_variable(name, value);
            } else if urls.iter().map(Url::as_str).chain(named.iter().map(|it| &*it.1)).any(is_in) {
                secrets.add_named(name, value);
            }
        }
        named.iter().for_each(|(name, value)| secrets.add_named(name, value));
        urls.iter().for_each(|url| secrets.add_url(url));
        secrets.add_arguments(arguments);
        known.iter().for_each(|secret| secrets.add(secret));
        secrets
    }
}
