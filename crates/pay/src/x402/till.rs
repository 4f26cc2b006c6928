//! A seller's settings.

use std::num::{NonZeroU128, NonZeroUsize};
use std::time::Duration;

use duta_engine::{Agent, AnyAgent};
use duta_net::{Connector, Egress};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use url::Url;

use super::facilitator::Facilitator;
use super::node::ChainNode;
use super::terms::{EXACT, PaymentRequirements};
use super::{Address, Network, Priced};
use crate::{PayError, ledger};

/// The settings of a seller: where and in which asset it is paid, and which facilitator settles
/// payments. It holds no key and no funds.
#[derive(Clone, Debug)]
pub struct Till {
    pub(super) facilitator: Facilitator,
    pub(super) node: Option<ChainNode>,
    pub(super) max_unsettled: NonZeroUsize,
    pub(super) retention: Duration,
    terms: PaymentRequirements,
}

impl Till {
    /// `name` and `version` are those of the token's EIP-712 domain, such as `USDC` and `2`.
    pub fn new(
        facilitator: &str,
        network: Network,
        asset: Address,
        (name, version): (&str, &str),
        pay_to: Address,
    ) -> Result<Self, PayError> {
        let url = http_url(facilitator, "the facilitator")?;
        if [asset, pay_to].contains(&Address([0; 20])) {
            return Err(PayError::new("neither the asset nor the payee can be the zero address"));
        }
        let connector = Connector::new(Egress::default()).map_err(PayError::new)?;
        let terms = PaymentRequirements {
            scheme: EXACT.to_owned(),
            network: network.to_string(),
            amount: String::new(),
            asset: asset.to_string(),
            pay_to: pay_to.to_string(),
            max_timeout_seconds: 300,
            extra: json!({ "name": name, "version": version }),
        };
        let facilitator = Facilitator { connector, url, headers: HeaderMap::new() };
        Ok(Self {
            facilitator,
            node: None,
            max_unsettled: NonZeroUsize::MIN,
            retention: ledger::RETENTION,
            terms,
        })
    }

    /// Sends this header to the facilitator, such as its API key.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, PayError> {
        let wrong = || PayError::new(format!("the header {name:?} cannot be sent"));
        let mut value = HeaderValue::from_str(value).map_err(|_| wrong())?;
        value.set_sensitive(true);
        let name: HeaderName = name.parse().map_err(|_| wrong())?;
        self.facilitator.headers.insert(name, value);
        Ok(self)
    }

    /// Reads the chain at this JSON-RPC URL when the facilitator leaves a payment in doubt. Without
    /// it, such a payment's result is held for an operator.
    pub fn rpc_url(self, url: &str) -> Result<Self, PayError> {
        let connector = self.facilitator.connector.clone();
        Ok(Self { node: Some(ChainNode { connector, url: http_url(url, "`rpc_url`")? }), ..self })
    }

    /// Sets how many calls with effects one buyer may have running before they are paid for. The
    /// buyer's other calls wait. The default is 1, and the number is also the most calls that a
    /// buyer can leave unpaid.
    pub fn max_unsettled(self, calls: NonZeroUsize) -> Self {
        Self { max_unsettled: calls, ..self }
    }

    /// How long a payment is asked to stay valid. Work with effects that lasts longer is paid for
    /// before it ends. By default 5 minutes.
    pub fn max_timeout(mut self, time: Duration) -> Result<Self, PayError> {
        if time.as_secs() < 60 {
            return Err(PayError::new("`max_timeout` must be a minute or more"));
        }
        self.terms.max_timeout_seconds = time.as_secs();
        Ok(self)
    }

    /// How long the record of a payment is kept. By default 730 days.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Puts `prices`, in the asset's smallest unit, on the skills with those ids. A plan that names
    /// no skill counts as the skill `default`.
    pub fn charge(
        &self,
        agent: impl Agent,
        prices: impl IntoIterator<Item = (impl Into<String>, NonZeroU128)>,
    ) -> Priced {
        let prices = prices.into_iter().map(|(id, price)| (id.into(), price)).collect();
        Priced { inner: AnyAgent::new(agent), till: self.clone(), prices }
    }

    pub(super) fn terms(&self, price: NonZeroU128) -> PaymentRequirements {
        PaymentRequirements { amount: price.to_string(), ..self.terms.clone() }
    }
}

fn http_url(text: &str, whose: &str) -> Result<Url, PayError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| PayError::new(format!("{whose} needs a whole HTTP URL")))
}
