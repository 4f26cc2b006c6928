//! Asks a node of the chain what became of a payment, when the facilitator does not say.

use std::fmt;
use std::time::Duration;

use duta_net::{Connector, Request, UrlSource};
use duta_types::Timestamp;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha3::{Digest, Keccak256};
use url::Url;

use super::Network;
use super::chain::whole;
use super::payload::SignedTransfer;
use super::terms::PaymentRequirements;

const TIME: Duration = Duration::from_secs(10);
/// A reply can be large, since a receipt has all the logs of its transaction.
const MAX_REPLY: usize = 4 << 20;
/// Providers limit the blocks of one search, so searches go back in steps that grow to this many
/// blocks.
const MAX_STEP: u64 = 500;
const MAX_STEPS: usize = 200;
/// The development chains. They make a block only for a transaction, so their time is taken from
/// the local clock.
const LOCAL_CHAINS: [Network; 2] = [Network(1337), Network(31_337)];

#[derive(Clone)]
pub(super) struct ChainNode {
    pub(super) connector: Connector,
    pub(super) url: Url,
}

/// What has become of an authorization.
pub(super) enum TransferStatus {
    /// The seller has the money, by this transaction.
    Transferred(String),
    /// The seller can never get the money, for this reason.
    Lost(&'static str),
    /// The authorization is unused, and may yet be mined.
    Pending,
}

#[derive(Deserialize)]
struct BlockHeader {
    number: String,
    timestamp: String,
}

#[derive(Deserialize)]
struct TransactionReceipt {
    logs: Vec<EventLog>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventLog {
    address: String,
    topics: Vec<String>,
    data: String,
    transaction_hash: String,
}

impl ChainNode {
    /// Finds out what has become of `payment`. An error says why the node gave no clear answer.
    pub(super) async fn find(
        &self,
        payment: &SignedTransfer,
        terms: &PaymentRequirements,
    ) -> Result<TransferStatus, String> {
        let network = Network(number(&self.call::<String>("eth_chainId", json!([])).await?)?);
        if terms.network.parse().ok() != Some(network) {
            return Err(format!("rpc_url is a node of {network}, and not of {}", terms.network));
        }
        let now = Timestamp::now();
        let block: BlockHeader =
            self.call("eth_getBlockByNumber", json!(["latest", false])).await?;
        let payer = word(&payment.authorization.from);
        let nonce = word(&payment.authorization.nonce);
        let function = signature("authorizationState(address,bytes32)");
        let data = format!("{}{}{}", &function[..10], &payer[2..], &nonce[2..]);
        // The state is read at that very block, so that the block's time and the state belong
        // together.
        let call = json!([{ "to": terms.asset, "data": data }, block.number]);
        if number(&self.call::<String>("eth_call", call).await?)? != 0 {
            return self.find_use(terms, [payer, nonce], number(&block.number)?).await;
        }
        // The chain's time decides, since a node that lags has yet to see the block that used it.
        let seconds = number(&block.timestamp)?.try_into().unwrap_or(i64::MAX);
        let mut time = Timestamp::from_millis(seconds.saturating_mul(1000));
        if LOCAL_CHAINS.contains(&network) {
            time = time.max(now.before(Duration::from_secs(2)));
        }
        Ok(match time >= payment.expiry() {
            true => TransferStatus::Lost("its time ran out before it was settled"),
            false => TransferStatus::Pending,
        })
    }

    /// Finds out what a spent nonce was spent on. It may also have been a cancel, or another
    /// transfer that the payer signed with the same nonce.
    async fn find_use(
        &self,
        terms: &PaymentRequirements,
        [payer, nonce]: [String; 2],
        latest: u64,
    ) -> Result<TransferStatus, String> {
        let used = signature("AuthorizationUsed(address,bytes32)");
        let canceled = signature("AuthorizationCanceled(address,bytes32)");
        let topics = json!([[used, canceled], payer, nonce]);
        let event = self.last_log(&terms.asset, topics, latest).await?;
        if event.has_topics(&[&canceled]) {
            return Ok(TransferStatus::Lost("its payer has canceled it"));
        }
        let transaction = event.transaction_hash;
        let TransactionReceipt { logs } =
            self.call("eth_getTransactionReceipt", json!([transaction])).await?;
        // One transaction may use many authorizations, and each is followed by its own transfer.
        let own = logs.iter().filter(|log| log.address.eq_ignore_ascii_case(&terms.asset));
        let next = own.skip_while(|log| !log.has_topics(&[&used, &payer, &nonce])).nth(1);
        let transferred = signature("Transfer(address,address,uint256)");
        let transfer = next.filter(|log| log.has_topics(&[&transferred, &payer]));
        let transfer = transfer.ok_or_else(|| format!("{transaction} shows no transfer for it"))?;
        let amount = format!("0x{:064x}", whole(&terms.amount).unwrap_or_default());
        let is_ours = transfer.has_topics(&[&transferred, &payer, &word(&terms.pay_to)])
            && transfer.data.eq_ignore_ascii_case(&amount);
        Ok(match is_ours {
            true => TransferStatus::Transferred(transaction),
            false => TransferStatus::Lost("its payer has spent it on another transfer"),
        })
    }

    async fn last_log(&self, token: &str, topics: Value, latest: u64) -> Result<EventLog, String> {
        let (mut to, mut step) = (latest, 8);
        for _ in 0..MAX_STEPS {
            let from = to.saturating_sub(step - 1);
            let (first, last) = (format!("{from:#x}"), format!("{to:#x}"));
            let filter = json!([{ "address": token, "topics": topics, "fromBlock": first, "toBlock": last }]);
            if let Some(log) = self.call::<Vec<EventLog>>("eth_getLogs", filter).await?.pop() {
                return Ok(log);
            }
            let Some(earlier) = from.checked_sub(1) else { break };
            (to, step) = (earlier, MAX_STEP.min(step * 2));
        }
        Err("its nonce is spent, and no recent event says on what".to_owned())
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, String> {
        let failed = |why: &dyn fmt::Display| format!("{method}: {:.200}", why.to_string());
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = Request::new(Method::POST, self.url.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .body(body.to_string())
            .timeout(TIME);
        let response = self.connector.send(request, UrlSource::Operator).await;
        let response = response.map_err(|why| failed(&why))?;
        let status = response.status();
        let body = response.bytes(MAX_REPLY).await.map_err(|why| failed(&why))?;
        let reply: Value = serde_json::from_slice(&body).map_err(|_| failed(&status))?;
        match reply["error"]["message"].as_str() {
            Some(message) => Err(failed(&message)),
            None => T::deserialize(&reply["result"]).map_err(|why| failed(&why)),
        }
    }
}

impl EventLog {
    fn has_topics(&self, first: &[&String]) -> bool {
        self.topics.len() >= first.len()
            && self.topics.iter().zip(first).all(|(own, wanted)| own.eq_ignore_ascii_case(wanted))
    }
}

impl fmt::Debug for ChainNode {
    /// Leaves out the URL, whose path is often a key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").finish_non_exhaustive()
    }
}

/// The hash that names an event. Its first four bytes name a function.
fn signature(text: &str) -> String {
    format!("0x{}", hex::encode(Keccak256::digest(text)))
}

/// Hex digits as the 32 bytes of an argument or a topic.
fn word(hex: &str) -> String {
    format!("0x{:0>64}", hex.trim_start_matches("0x").to_ascii_lowercase())
}

fn number(hex: &str) -> Result<u64, String> {
    let number = hex.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    number.ok_or_else(|| format!("the node gave {:?} for a number", format!("{hex:.80}")))
}
