//! A workload's identity token.

use duta_trust::JwkSet;
use duta_trust::wimse::{TOKEN_HEADER, UnverifiedToken, trust_domain};
use duta_types::Timestamp;
use http::{HeaderMap, HeaderValue};

/// Asserts that a token which can be read is in a trust domain, and is not accepted without its key.
pub(crate) fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(trust_domain(&text).is_none_or(|domain| text.starts_with(domain)));
    let mut headers = HeaderMap::new();
    headers.extend(
        HeaderValue::from_bytes(bytes).map(|it| (http::HeaderName::from_static(TOKEN_HEADER), it)),
    );
    if let Ok(token) = UnverifiedToken::of(&headers) {
        assert!(!token.trust_domain().is_empty());
        assert!(token.verify(&JwkSet::default(), Timestamp::now()).is_err());
    }
}
