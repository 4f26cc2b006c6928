//! Paying what a task asks for, within limits that the buyer has set.

use std::collections::BTreeMap;
use std::path::PathBuf;

use duta_trust::PrivateFile;
use duta_types::x402::{PAYLOAD, REQUIRED, STATUS};
use duta_types::{JsonExt, Message, Task, TaskState, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::chain::whole;
use super::terms::EXACT;
use super::wallet::TokenDomain;
use super::{Address, Network, Wallet};
use crate::PayError;

/// The longest time for which a payment is signed, however long the seller asks for.
const MAX_SECONDS: f64 = 3600.0;

/// Pays in one asset on one network. Until it is given limits, it pays nothing.
#[derive(Debug)]
pub struct Payer {
    wallet: Wallet,
    network: Network,
    asset: Address,
    per_call: u128,
    budget: u128,
    tally: SpendingTally,
}

#[derive(Debug)]
enum SpendingTally {
    Memory(Mutex<u128>),
    /// A JSON object of sums as text, keyed by network, asset and account.
    File(PrivateFile),
}

impl Payer {
    /// A payer from `wallet`.
    pub fn new(wallet: Wallet, network: Network, asset: Address) -> Self {
        let tally = SpendingTally::Memory(0.into());
        Self { wallet, network, asset, per_call: 0, budget: 0, tally }
    }

    /// Sets the limits for one payment and for all payments, in the asset's smallest unit. A
    /// payment counts once it is signed, since the seller can settle it whatever it answers.
    pub fn limits(self, per_call: u128, budget: u128) -> Self {
        Self { per_call, budget, ..self }
    }

    /// Keeps the running sum in a file, which processes can share, and not in memory.
    pub fn tally_in(self, file: impl Into<PathBuf>) -> Self {
        Self { tally: SpendingTally::File(PrivateFile::new(file.into())), ..self }
    }

    /// Whether `task` waits for a payment.
    pub fn is_asked(task: &Task) -> bool {
        let asks =
            task.status.message.as_ref().is_some_and(|it| it.metadata.contains_key(REQUIRED));
        asks && task.status.state == TaskState::InputRequired
    }

    /// The message that pays for `task`, and its amount. With a file, this blocks briefly.
    pub fn pay(&self, task: &Task) -> Result<(Message, u128), PayError> {
        let required = task.status.message.as_ref().filter(|_| Self::is_asked(task));
        let required = required.and_then(|it| it.metadata[REQUIRED].to_tree().ok());
        let required = required.ok_or_else(|| PayError::new("the task asks for no payment"))?;
        let (terms, amount) = self.choose(&required)?;
        let (name, version) = (text(&terms["extra"]["name"]), text(&terms["extra"]["version"]));
        let to = Address::read(text(&terms["payTo"]))
            .filter(|_| !name.is_empty() && !version.is_empty());
        let to = to.ok_or_else(|| {
            PayError::new("the seller's terms lack a payee, or the token's name or version")
        })?;
        self.spend(amount)?;

        let seconds = terms["maxTimeoutSeconds"].as_f64().unwrap_or(60.0).clamp(0.0, MAX_SECONDS);
        let before = (Timestamp::now().millis() / 1000).unsigned_abs() + seconds as u64;
        let token = TokenDomain { network: self.network, asset: self.asset, name, version };
        let payload = self.wallet.sign(&token, to, amount, before.into());
        let payload = match required["x402Version"].as_f64() == Some(1.0) {
            true => {
                json!({ "x402Version": 1, "scheme": EXACT, "network": terms["network"], "payload": payload })
            }
            false => {
                json!({ "x402Version": 2, "resource": required["resource"], "accepted": terms, "payload": payload })
            }
        };
        let mut message = Message::user(["Here is the payment."]);
        (message.task_id, message.context_id) = (task.id.clone(), task.context_id.clone());
        message.metadata.insert(STATUS.to_owned(), json!("payment-submitted").into());
        message.metadata.insert(PAYLOAD.to_owned(), payload.into());
        Ok((message, amount))
    }

    /// The cheapest of the terms that fit.
    fn choose<'a>(&self, required: &'a Value) -> Result<(&'a Value, u128), PayError> {
        let Self { network, asset, per_call, .. } = self;
        let fits = |terms: &&Value| {
            terms["scheme"] == EXACT
                && text(&terms["network"]).parse().ok() == Some(*network)
                && Address::read(text(&terms["asset"])) == Some(*asset)
                && matches!(text(&terms["extra"]["assetTransferMethod"]), "" | "eip3009")
        };
        let priced = |terms: &'a Value| {
            Some((terms, whole(terms["amount"].as_str().or(terms["maxAmountRequired"].as_str())?)?))
        };
        let offered = required["accepts"].as_array().into_iter().flatten();
        match offered.filter(fits).filter_map(priced).min_by_key(|(_, amount)| *amount) {
            None => Err(PayError::new(format!("the seller does not take {asset} on {network}"))),
            Some((_, amount)) if amount > *per_call => Err(PayError::new(format!(
                "the price is {amount}, and the limit for one call is {per_call}"
            ))),
            Some(chosen) => Ok(chosen),
        }
    }

    fn spend(&self, amount: u128) -> Result<(), PayError> {
        let Self { network, asset, budget, .. } = self;
        let add = |spent: u128| {
            let over =
                || format!("the price is {amount}, and {spent} of the budget of {budget} is spent");
            let sum = spent.checked_add(amount).filter(|sum| sum <= budget);
            sum.ok_or_else(|| PayError::new(over()))
        };
        let file = match &self.tally {
            SpendingTally::File(file) => file,
            SpendingTally::Memory(spent) => {
                let mut spent = spent.lock();
                return add(*spent).map(|sum| *spent = sum);
            }
        };
        let failed = |why: &dyn std::fmt::Display| {
            PayError::new(format!("cannot keep the budget in {}: {why}", file.path().display()))
        };
        let lock = file.lock().map_err(|why| failed(&why))?;
        let stored = file.read().map_err(|why| failed(&why))?.unwrap_or_else(|| b"{}".to_vec());
        let mut sums: BTreeMap<String, String> =
            duta_types::decode(&stored).map_err(|why| failed(&why.message()))?;
        let account = format!("{network} {asset} {}", self.wallet.address());
        let sum = sums.entry(account).or_insert("0".into());
        *sum = add(whole(sum).ok_or_else(|| failed(&"a sum is no number"))?)?.to_string();
        lock.replace(format!("{:#}\n", json!(sums)).as_bytes()).map_err(|why| failed(&why))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
