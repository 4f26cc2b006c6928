//! The credentials to keep out of what is shown, even where a peer repeats them.

/// A shorter value is no secret, and hiding it would garble every message.
const SHORTEST: usize = 4;

#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        // A peer may repeat a header's value without its scheme, and a logged body is JSON.
        let in_json = serde_json::Value::from(secret).to_string();
        let forms = [secret, &in_json[1..in_json.len() - 1]].into_iter();
        let forms = forms.chain(secret.rsplit(' ').next());
        self.0.extend(forms.filter(|it| it.len() >= SHORTEST).map(Into::into));
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
