//! Finds the capabilities that a merchant and a calling platform share.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::BusinessProfile;
use crate::business::{AP2_NAMES, Capabilities, keep_checkout};

/// The capabilities that both sides have, each in one version. Checkout is among them.
#[derive(Clone, Debug)]
pub struct Negotiated(Capabilities);

/// Why a platform cannot be served. The text is for that platform.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NegotiationError {
    /// The profile's URL cannot be used.
    #[error("the platform's profile URL {0}")]
    InvalidUrl(String),
    /// The profile could not be fetched.
    #[error("the platform's profile could not be fetched: {0}")]
    Unreachable(String),
    /// The profile is not one.
    #[error("the platform's profile {0}")]
    Malformed(String),
    /// The platform has another version of UCP than the merchant.
    #[error("the platform's profile is of UCP {theirs:.20}, and this merchant supports {ours}")]
    Version {
        /// The platform's version.
        theirs: String,
        /// The merchant's version.
        ours: String,
    },
    /// The two share no version of the checkout capability.
    #[error(
        "the platform's profile has no version of dev.ucp.shopping.checkout that this merchant has"
    )]
    Incompatible,
}

#[derive(Deserialize)]
struct PlatformDocument {
    ucp: PlatformProfile,
}

#[derive(Deserialize)]
struct PlatformProfile {
    version: String,
    #[serde(default)]
    capabilities: Value,
}

impl BusinessProfile {
    /// Negotiates with the platform whose profile is `json`.
    pub fn negotiate(&self, json: &[u8]) -> Result<Negotiated, NegotiationError> {
        let PlatformDocument { ucp: PlatformProfile { version, capabilities } } =
            duta_types::decode(json).map_err(|_| {
                NegotiationError::Malformed("is not JSON with a `ucp.version`".to_owned())
            })?;
        if version != self.version {
            return Err(NegotiationError::Version { theirs: version, ours: self.version.clone() });
        }
        let theirs = Option::<Capabilities>::deserialize(capabilities).map_err(|_| {
            NegotiationError::Malformed(
                "does not list its capabilities' versions by name".to_owned(),
            )
        })?;
        let theirs = theirs.unwrap_or_default();
        let shared = self.capabilities.iter().filter_map(|(name, ours)| {
            let theirs = theirs.get(name)?;
            let is_shared =
                |entry: &&Value| theirs.iter().any(|it| it["version"] == entry["version"]);
            let highest = ours.iter().filter(is_shared).max_by_key(|it| it["version"].as_str())?;
            Some((name.clone(), vec![highest.clone()]))
        });
        let mut shared = shared.collect();
        keep_checkout(&mut shared);
        if shared.is_empty() { Err(NegotiationError::Incompatible) } else { Ok(Negotiated(shared)) }
    }
}

impl Negotiated {
    /// Whether both sides have AP2 mandates.
    pub fn has_ap2(&self) -> bool {
        AP2_NAMES.iter().any(|name| self.0.contains_key(*name))
    }

    /// The `ucp.capabilities` of a response.
    pub fn to_json(&self) -> Value {
        let versions = |entries: &[Value]| json!([{ "version": entries[0]["version"] }]);
        Value::from_iter(self.0.iter().map(|(name, entries)| (name, versions(entries))))
    }
}

impl NegotiationError {
    /// Its code in the specification.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidUrl(_) => "invalid_profile_url",
            Self::Unreachable(_) => "profile_unreachable",
            Self::Malformed(_) => "profile_malformed",
            Self::Version { .. } => "version_unsupported",
            Self::Incompatible => "capabilities_incompatible",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CHECKOUT;

    const NOW: &str = "2026-08-25";

    fn profile(version: &str, capabilities: Value) -> Vec<u8> {
        json!({ "ucp": { "version": version, "capabilities": capabilities } }).to_string().into()
    }

    fn merchant() -> BusinessProfile {
        let extending = |parents: Value| json!([{ "version": NOW, "extends": parents }]);
        let capabilities = json!({
            CHECKOUT: [{ "version": "2026-01-23" }, { "version": NOW }, { "version": "2026-04-08" }],
            "cart": [{ "version": NOW }],
            "a.grandchild": extending(json!("child")),
            "child": extending(json!(CHECKOUT)),
            "of_both": extending(json!(["cart", CHECKOUT])),
            "of_cart": extending(json!("cart")),
            "loop": extending(json!("loop")),
        });
        BusinessProfile::read(&profile(NOW, capabilities)).unwrap()
    }

    #[test]
    fn the_highest_shared_version_is_chosen_and_an_extension_needs_a_parent() {
        let (now, old) = (json!([{ "version": NOW }]), json!([{ "version": "2026-04-08" }]));
        let mut theirs = json!({ CHECKOUT: [{ "version": "2026-01-23" }, old[0]] });
        for name in ["cart", "a.grandchild", "child", "of_both", "of_cart", "loop", "unknown"] {
            theirs[name] = now.clone();
        }
        let shared =
            |theirs: &Value| merchant().negotiate(&profile(NOW, theirs.clone())).unwrap().to_json();
        assert_eq!(
            shared(&theirs),
            json!({ CHECKOUT: old, "child": now, "a.grandchild": now, "of_both": now })
        );
        theirs["child"] = old.clone();
        assert_eq!(shared(&theirs), json!({ CHECKOUT: old, "of_both": now }));
    }

    #[test]
    fn each_failure_has_the_specifications_code() {
        for (theirs, code) in [
            (b"<html>".to_vec(), "profile_malformed"),
            (profile(NOW, json!([CHECKOUT])), "profile_malformed"),
            (profile("2026-01-11", json!([])), "version_unsupported"),
            (profile(NOW, Value::Null), "capabilities_incompatible"),
            (
                profile(NOW, json!({ CHECKOUT: [7], "child": [{ "version": NOW }] })),
                "capabilities_incompatible",
            ),
        ] {
            assert_eq!(merchant().negotiate(&theirs).unwrap_err().code(), code);
        }
    }
}
