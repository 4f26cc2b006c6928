//! SPIFFE ids, such as `spiffe://example.org/billing`.

const SCHEME: &str = "spiffe://";

/// The id of the trust domain that `id` is in, if `id` is well formed. Each has one spelling only.
pub(crate) fn trust_domain(id: &str) -> Option<&str> {
    let mut segments = id.strip_prefix(SCHEME)?.split('/');
    let domain = segments.next()?;
    let plain = |text: &str| {
        !matches!(text, "" | "." | "..")
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    (plain(domain) && !domain.contains(char::is_uppercase) && segments.all(plain))
        .then(|| &id[..SCHEME.len() + domain.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_one_spelling_of_an_id_has_a_trust_domain() {
        assert_eq!(trust_domain("spiffe://a.org/ns/Billing"), Some("spiffe://a.org"));
        for rest in ["", "A.org/x", "a.org/", "a.org/../x", "a.org:1/x", "u@a.org", "a.org/x#y"] {
            assert_eq!(trust_domain(&format!("spiffe://{rest}")), None, "{rest}");
        }
    }
}
