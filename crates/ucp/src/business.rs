//! A merchant's profile, as it is read from the merchant and as it is served in front of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use duta_types::AgentExtension;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::{CHECKOUT, SERVICE};

/// The first version whose services and capabilities are lists by name.
const OLDEST_VERSION: &str = "2026-01-23";
/// The name of the AP2 extension up to 2026-04-08, and from 2026-08-25.
pub(crate) const AP2_NAMES: [&str; 2] =
    ["dev.ucp.shopping.ap2_mandate", "dev.ucp.common.payment.ap2_mandate"];

/// The versions of each capability, by its name.
pub(crate) type Capabilities = BTreeMap<String, Vec<Value>>;

/// What a merchant offers for a checkout.
#[derive(Clone, Debug, PartialEq)]
pub struct BusinessProfile {
    pub(crate) version: String,
    /// The checkout capability, and those that extend it.
    pub(crate) capabilities: Capabilities,
    payment_handlers: Value,
    keys: Vec<Value>,
    /// Where the merchant says that its REST service is.
    pub rest_endpoint: Option<Url>,
}

/// Where an agent is served.
pub struct Endpoints {
    /// The URL of its card.
    pub card: String,
    /// The URL of its MCP endpoint, if it has one.
    pub mcp: Option<String>,
}

/// Marks an agent as a merchant's. It has the merchant's profile once that has been read.
#[derive(Clone, Debug)]
pub struct MerchantProfile(pub Option<Arc<BusinessProfile>>);

impl BusinessProfile {
    /// Reads the profile that a merchant serves. The error follows a subject such as "the profile".
    pub fn read(json: &[u8]) -> Result<Self, String> {
        let mut document: Value =
            duta_types::decode(json).map_err(|error| format!("is not JSON: {error}"))?;
        let version = document["ucp"]["version"].as_str().ok_or("has no `ucp.version`")?.to_owned();
        if !is_date(&version) || *version < *OLDEST_VERSION {
            return Err(format!(
                "is of UCP {version:.20}, and {OLDEST_VERSION} or later is needed"
            ));
        }
        let mut capabilities = Capabilities::deserialize(&document["ucp"]["capabilities"])
            .ok()
            .filter(|all| all.values().flatten().all(|entry| entry["version"].is_string()))
            .ok_or("has no `ucp.capabilities` that list the versions of each name")?;
        keep_checkout(&mut capabilities);
        if capabilities.is_empty() {
            return Err(format!("lacks the capability {CHECKOUT}"));
        }
        let mut services = document["ucp"]["services"][SERVICE].as_array().into_iter().flatten();
        let rest = services.find(|it| it["transport"] == "rest" && it["version"] == *version);
        let rest_endpoint = rest.and_then(|it| it["endpoint"].as_str()?.parse().ok());
        let handlers = Some(document["ucp"]["payment_handlers"].take()).filter(Value::is_object);
        let keys = Vec::deserialize(&document[keys_member(&version)]).unwrap_or_default();
        let payment_handlers = handlers.unwrap_or_else(|| json!({}));
        Ok(Self { version, capabilities, payment_handlers, keys, rest_endpoint })
    }

    /// The version of UCP.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Adds the AP2 extension, whose checkouts are signed by `key`, a public JWK. The error is for a
    /// merchant that has the extension itself.
    pub fn with_ap2(mut self, key: Value) -> Result<Self, String> {
        if AP2_NAMES.iter().any(|name| self.capabilities.contains_key(*name)) {
            return Err("offers AP2 mandates itself, so remove `ap2`".to_owned());
        }
        let (name, page, schema) = match is_before_reorganization(&self.version) {
            true => (AP2_NAMES[0], "ap2-mandates", "shopping/ap2_mandate"),
            false => {
                (AP2_NAMES[1], "payment/extensions/ap2-mandates", "common/payment_ap2_mandate")
            }
        };
        let entry = json!({
            "version": self.version,
            "spec": self.url(&format!("specification/{page}")),
            "schema": self.url(&format!("schemas/{schema}.json")),
            "extends": CHECKOUT,
            "config": { "vp_formats_supported": { "dc+sd-jwt": {} } },
        });
        self.capabilities.insert(name.to_owned(), vec![entry]);
        self.keys.push(key);
        Ok(self)
    }

    /// The profile to serve for an agent at `endpoints`. It does not say where the merchant is.
    pub fn served(&self, endpoints: &Endpoints) -> Value {
        let service = |transport: &str, endpoint: &str| {
            let spec = self.url("specification/overview");
            json!({ "version": self.version, "spec": spec, "transport": transport, "endpoint": endpoint })
        };
        let mut services = vec![service("a2a", &endpoints.card)];
        if let Some(endpoint) = &endpoints.mcp {
            let schema = self.url("services/shopping/mcp.openrpc.json");
            services.push_mut(service("mcp", endpoint))["schema"] = schema.into();
        }
        let ucp = json!({
            "version": self.version,
            "services": { SERVICE: services },
            "capabilities": self.capabilities,
            "payment_handlers": self.payment_handlers,
        });
        json!({ "ucp": ucp, keys_member(&self.version): self.keys })
    }

    /// UCP's entry on the agent's card.
    pub fn extension(&self) -> AgentExtension {
        let mut extension = AgentExtension::new(self.url("specification/reference"));
        "Checkout by the Universal Commerce Protocol".clone_into(&mut extension.description);
        extension.params.insert("capabilities".to_owned(), json!(self.capabilities).into());
        extension
    }

    fn url(&self, path: &str) -> String {
        format!("https://ucp.dev/{}/{path}", self.version)
    }
}

/// Keeps the checkout capability, and each that extends one which is kept.
pub(crate) fn keep_checkout(capabilities: &mut Capabilities) {
    let mut kept = Capabilities::from_iter(capabilities.remove_entry(CHECKOUT));
    loop {
        let extends_kept = |entry: &Value| {
            let parents = &entry["extends"];
            let parents = parents.as_array().map_or(std::slice::from_ref(parents), Vec::as_slice);
            parents.iter().filter_map(Value::as_str).any(|parent| kept.contains_key(parent))
        };
        let found = capabilities.extract_if(.., |_, versions| versions.iter().any(extends_kept));
        let mut found = Capabilities::from_iter(found);
        if found.is_empty() {
            return *capabilities = kept;
        }
        kept.append(&mut found);
    }
}

/// Version 2026-08-25 renamed the AP2 extension and the profile's keys.
fn is_before_reorganization(version: &str) -> bool {
    version < "2026-08-25"
}

fn keys_member(version: &str) -> &'static str {
    if is_before_reorganization(version) { "signing_keys" } else { "keys" }
}

fn is_date(text: &str) -> bool {
    let fits =
        |(byte, form): (u8, u8)| if form == b'-' { byte == b'-' } else { byte.is_ascii_digit() };
    text.len() == 10 && text.bytes().zip(*b"YYYY-MM-DD").all(fits)
}
