//! SPIFFE ids, such as `spiffe://example.org/billing`.

/// The id of the trust domain that `id` is in, if `id` is a well-formed SPIFFE id.
pub(crate) fn trust_domain(id: &str) -> Option<&str> {
    duta_trust::wimse::trust_domain(id).filter(|domain| domain.starts_with("spiffe:"))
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
