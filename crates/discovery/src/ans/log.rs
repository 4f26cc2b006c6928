//! A transparency log that the user trusts: its keys, and what its entries say of a certificate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD as BASE64;
use duta_net::{Connector, NetError, Request, UrlSource, display_url, is_loopback};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use url::Url;

use super::{AnsError, Claim, Fingerprint, Role};
use crate::dns_aid::web_url;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY: usize = 256 << 10;
const KEYS_LIFETIME: Duration = Duration::from_mins(5);
/// The lengths of a P-256 key's SPKI, and of the point that ends it.
const SPKI_BYTES: usize = 91;
const POINT_BYTES: usize = 65;

/// The transparency logs that count. DNS names an agent's log, so no other is ever asked.
#[derive(Debug, Default)]
pub struct TransparencyLogs(pub(super) Vec<TransparencyLog>);

#[derive(Debug)]
pub(super) struct TransparencyLog {
    /// It ends with a slash.
    url: Url,
    keys: Mutex<Option<(Instant, Arc<[LogKey]>)>>,
}

/// A P-256 key with which a log signs.
#[derive(Debug)]
pub(crate) struct LogKey {
    pub(super) id: [u8; 4],
    point: Vec<u8>,
}

/// What a log says of one version of an agent.
#[derive(Debug)]
pub(crate) struct LogEntry {
    pub(super) host: String,
    pub(super) status: String,
    pub(super) server_certificates: Vec<Fingerprint>,
    pub(super) identity_certificates: Vec<Fingerprint>,
}

impl TransparencyLogs {
    /// The logs at these URLs.
    pub fn new(urls: &[String]) -> Result<Self, String> {
        let log = |text: &String| {
            // A badge's status is not signed, so only TLS vouches for it.
            let url = web_url(&format!("{}/", text.trim_end_matches('/')));
            let url = url.filter(|url| url.scheme() == "https" || is_loopback(url));
            let url =
                url.ok_or_else(|| format!("the transparency log {text:?} is no plain https URL"))?;
            Ok(TransparencyLog { url, keys: Mutex::default() })
        };
        urls.iter().map(log).collect::<Result<_, _>>().map(Self)
    }
}

impl TransparencyLog {
    pub(super) fn serves(&self, url: &Url) -> bool {
        url.origin() == self.url.origin() && url.path().starts_with(self.url.path())
    }

    /// Reads `url`, which this log [serves](Self::serves).
    pub(super) async fn read(&self, connector: &Connector, url: Url) -> Result<Vec<u8>, AnsError> {
        let unavailable =
            |why: NetError| AnsError::Unavailable(format!("the log cannot be asked: {why}"));
        let shown = display_url(&url);
        let reply = connector.send(Request::get(url).timeout(TIMEOUT), UrlSource::Operator).await;
        let reply = reply.map_err(unavailable)?;
        match reply.status().as_u16() {
            200 => Ok(reply.bytes(MAX_REPLY).await.map_err(unavailable)?.into()),
            404 => Err(AnsError::Unproven(format!("the log has no {shown}"))),
            _ => Err(AnsError::Unavailable(format!("{shown} answered {}", reply.status()))),
        }
    }

    pub(super) async fn keys(&self, connector: &Connector) -> Result<Arc<[LogKey]>, AnsError> {
        let known = self.keys.lock().clone().filter(|(read, _)| read.elapsed() < KEYS_LIFETIME);
        if let Some((_, keys)) = known {
            return Ok(keys);
        }
        let url = self.url.join("root-keys").expect("a plain word joins any HTTP URL");
        let text = self.read(connector, url).await?;
        let keys =
            Arc::<[_]>::from_iter(String::from_utf8_lossy(&text).lines().filter_map(LogKey::parse));
        if keys.is_empty() {
            return Err(AnsError::Unavailable("the log's /root-keys has no keys".to_owned()));
        }
        *self.keys.lock() = Some((Instant::now(), Arc::clone(&keys)));
        Ok(keys)
    }
}

impl LogKey {
    /// Reads `NAME+ID+BASE64`, where the last may start with a byte for the key's type.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let [_name, id, key] = *Vec::from_iter(line.trim().splitn(3, '+')) else { return None };
        let key = BASE64.decode(key).ok()?;
        let spki =
            Some(key.strip_prefix(&[2]).unwrap_or(&key)).filter(|it| it.len() == SPKI_BYTES)?;
        let id: [u8; 4] = hex::FromHex::from_hex(id).ok()?;
        let point = spki[SPKI_BYTES - POINT_BYTES..].to_vec();
        Sha256::digest(spki).starts_with(&id).then_some(Self { id, point })
    }

    pub(super) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, &self.point)
            .verify(message, signature)
            .is_ok()
    }
}

impl LogEntry {
    pub(super) fn is_in_good_standing(&self) -> bool {
        ["ACTIVE", "WARNING", "DEPRECATED"].contains(&&*self.status)
    }

    pub(super) fn lists(&self, claim: &Claim<'_>) -> bool {
        let listed = match claim.role {
            Role::Server { .. } => &self.server_certificates,
            Role::Caller => &self.identity_certificates,
        };
        self.host.trim_end_matches('.').eq_ignore_ascii_case(claim.host)
            && listed.contains(&claim.fingerprint())
    }
}

/// Reads `SHA256:HEX`.
pub(super) fn fingerprint(text: &str) -> Option<Fingerprint> {
    let (name, digits) = text.split_once(':')?;
    hex::FromHex::from_hex(digits).ok().filter(|_| name.eq_ignore_ascii_case("sha256"))
}

/// Passes `claim` if one of the `entries` has its certificate, and is in good standing. Two versions
/// of an agent may share a certificate, of which the older is revoked.
pub(super) fn judge(entries: &[LogEntry], claim: &Claim<'_>) -> Result<(), AnsError> {
    let (host, listing) = (claim.host, Vec::from_iter(entries.iter().filter(|it| it.lists(claim))));
    if listing.iter().any(|entry| entry.is_in_good_standing()) {
        return Ok(());
    }
    Err(AnsError::Refused(match listing.first() {
        Some(entry) => format!(
            "the transparency log says that {host} is {:.20}",
            entry.status.escape_debug().to_string()
        ),
        None => format!(
            "the transparency log has another certificate for {host}, or has this one for another host"
        ),
    }))
}
