//! The credentials to keep out of what is shown, even where a peer repeats them.

use std::sync::Arc;

use parking_lot::Mutex;

/// A shorter value is no secret, and hiding it would garble every message.
const SHORTEST: usize = 4;

/// The secrets that are known so far. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct KnownSecrets(Arc<Mutex<Vec<String>>>);

impl KnownSecrets {
    pub(crate) fn add(&self, secret: &str) {
        // A secret may appear escaped in a JSON body or in a query, or without its header's scheme.
        let in_json = serde_json::Value::from(secret).to_string();
        let in_query = String::from_iter(url::form_urlencoded::byte_serialize(secret.as_bytes()));
        let forms = [secret, &in_json[1..in_json.len() - 1], &in_query].into_iter();
        let forms = forms.chain(secret.rsplit(' ').next());
        let mut known = self.0.lock();
        for form in forms.filter(|it| it.len() >= SHORTEST) {
            if !known.iter().any(|it| it == form) {
                known.push(form.to_owned());
            }
        }
        // The longest goes first, because one secret may begin with another.
        known.sort_by_key(|it| std::cmp::Reverse(it.len()));
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        let known = self.0.lock();
        known.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
