//! `[payments]`, a skill's `price`, and an agent's `checkout`.

use std::collections::BTreeMap;
use std::num::{NonZeroU128, NonZeroUsize};
use std::path::PathBuf;

use duta_pay::PayError;
use duta_pay::ap2::{Party, Shop, Trusted};
use duta_pay::x402::{Address, Network, Till};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Value};

use super::text::ConfigText;
use super::values::{Parsed, TimeSpan};
use crate::ConfigError;
use crate::read::{read_mandate_key, read_text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PaymentsTable {
    /// How long payments and evidence are kept. By default 730 days.
    retention: Option<TimeSpan>,
    /// Needed for any `price`.
    #[schemars(with = "Option<X402Table>")]
    x402: Option<Spanned<X402Table>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct X402Table {
    /// The URL of the service that verifies and settles.
    facilitator: String,
    /// Sent to it.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Like "eip155:84532".
    network: Parsed<Network>,
    /// The token's address.
    asset: Parsed<Address>,
    /// The seller's address.
    pay_to: Parsed<Address>,
    /// The token's EIP-712 domain.
    extra: TokenDomainTable,
    /// How long a payment stays valid.
    max_timeout: Option<TimeSpan>,
    /// A JSON-RPC node of the chain, which says what became of a payment that is in doubt. Without
    /// it, an operator decides.
    rpc_url: Option<String>,
    /// How many calls with effects one buyer may have running before they are paid for. By default 1.
    max_unsettled: Option<NonZeroUsize>,
}

/// The token's own name and version, which are part of what a buyer signs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenDomainTable {
    /// Like "USDC".
    name: String,
    /// Like "2".
    version: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Price(pub(crate) NonZeroU128);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckoutTable {
    /// Who sells.
    merchant: MerchantTable,
    /// The PEM key that signs checkouts and receipts.
    #[schemars(with = "PathBuf")]
    key: Spanned<PathBuf>,
    /// Files of the keys whose mandates count.
    #[schemars(with = "Vec<PathBuf>")]
    trusted: Spanned<Vec<PathBuf>>,
    /// The read-only skill that prices an order.
    #[schemars(with = "String")]
    pub(crate) cart: Spanned<String>,
    /// The skill that places it.
    #[schemars(with = "String")]
    pub(crate) order: Spanned<String>,
    /// Whether all callers need mandates. By default they do.
    required: Option<bool>,
    /// How long a checkout holds.
    lifetime: Option<TimeSpan>,
}

/// The mandates of a `ucp` source's checkouts.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ap2Table {
    /// Who sells.
    merchant: MerchantTable,
    /// The PEM key that signs checkouts and receipts.
    #[schemars(with = "PathBuf")]
    key: Spanned<PathBuf>,
    /// Files of the keys whose mandates count.
    #[schemars(with = "Vec<PathBuf>")]
    trusted: Spanned<Vec<PathBuf>>,
    /// Whether a platform that has not negotiated AP2 needs mandates too. By default it does.
    required: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MerchantTable {
    /// As mandates name it.
    #[schemars(with = "String")]
    id: Spanned<String>,
    /// As people know it.
    name: String,
    /// Its URL.
    website: Option<String>,
}

impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            Value::Integer(number) => number.to_string(),
            _ => String::new(),
        };
        let why = "a price is a whole number above zero, of the asset's smallest unit: with 6 \
                   decimals, a cent is \"10000\"";
        digits.parse().map(Self).map_err(|_| D::Error::custom(why))
    }
}

impl PaymentsTable {
    pub(crate) fn till(&self, text: &ConfigText) -> Result<Option<Till>, ConfigError> {
        let Some(table) = &self.x402 else { return Ok(None) };
        let till = table.get_ref().till().map_err(|why| text.at(table.span(), why))?;
        Ok(Some(till.retention(self.retention())))
    }

    pub(crate) fn retention(&self) -> std::time::Duration {
        self.retention.as_ref().map_or(duta_pay::ledger::RETENTION, |time| time.0)
    }
}

impl X402Table {
    fn till(&self) -> Result<Till, PayError> {
        let domain = (&*self.extra.name, &*self.extra.version);
        let mut till =
            Till::new(&self.facilitator, self.network.0, self.asset.0, domain, self.pay_to.0)?;
        till = self.headers.iter().try_fold(till, |it, (name, value)| it.header(name, value))?;
        till = self.max_timeout.iter().try_fold(till, |it, time| it.max_timeout(time.0))?;
        till = self.rpc_url.iter().try_fold(till, |it, url| it.rpc_url(url))?;
        Ok(self.max_unsettled.into_iter().fold(till, Till::max_unsettled))
    }
}

impl CheckoutTable {
    pub(crate) fn shop(&self, text: &ConfigText) -> Result<Shop, ConfigError> {
        let Self { merchant, key, trusted, required, .. } = self.clone();
        let skills = [self.cart.get_ref(), self.order.get_ref()].map(String::as_str);
        let shop = Ap2Table { merchant, key, trusted, required }.shop(skills, text)?;
        Ok(self.lifetime.iter().fold(shop, |shop, time| shop.lifetime(time.0)))
    }
}

impl Ap2Table {
    /// The shop whose orders are priced by the skill `cart`, and placed by the skill `order`.
    pub(crate) fn shop(
        &self,
        [cart, order]: [&str; 2],
        text: &ConfigText,
    ) -> Result<Shop, ConfigError> {
        let Self { merchant, key, trusted, required } = self;
        let MerchantTable { id, name, website } = merchant;
        if id.get_ref().is_empty() {
            return Err(text.at(id.span(), "a merchant needs an `id`"));
        }
        let signer = read_mandate_key(&text.directory().join(key.get_ref()))
            .map_err(|why| text.at(key.span(), why))?;
        if trusted.get_ref().is_empty() {
            let why = "no mandate could be accepted; name a file of keys";
            return Err(text.at(trusted.span(), why));
        }
        let trust = |so_far: Trusted, file: &PathBuf| {
            let text = read_text(&text.directory().join(file))?;
            so_far.file(&text).map_err(|why| format!("{}: {why}", file.display()))
        };
        let keys = trusted.get_ref().iter().try_fold(Trusted::default(), trust);
        let keys = keys.map_err(|why| text.at(trusted.span(), why))?;
        let party = Party::new(id.get_ref(), name, website.clone());
        Ok(Shop::new(party, signer, keys, cart, order).required(required.unwrap_or(true)))
    }
}
