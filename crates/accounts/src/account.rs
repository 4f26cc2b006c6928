//! A connected account, as it is stored.

use std::time::Duration;

use duta_engine::store::StoredDocument;
use duta_trust::audit::AuditRecord;
use duta_types::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cipher::Encrypted;

/// The collection of the accounts' documents.
pub const ACCOUNTS: &str = "accounts";

/// An account is kept until it is revoked or erased.
const FOR_GOOD: Duration = Duration::from_hours(24 * 365 * 100);
/// How long servers have to tell the issuer of a revocation.
const REVOCATION_TIME: Duration = Duration::from_hours(24 * 7);

/// One caller's account at one issuer. A change here is a change of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// The caller whose calls are made with it.
    pub caller: String,
    /// The agent that makes those calls.
    pub agent: String,
    /// The URL of the issuer, or else of its token endpoint.
    pub issuer: String,
    /// The scopes that were asked for.
    pub scopes: Vec<String>,
    /// When it was connected.
    pub connected_at: Timestamp,
    /// Whether it can be used.
    pub state: AccountState,
    /// See [`AccountProvider::id`](crate::AccountProvider).
    pub(crate) provider: String,
    /// An `IssuedToken`. A revoked account has it only until its issuer has been told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tokens: Option<Encrypted>,
    /// Until this time, one replica has the sole right to use the refresh token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refreshing_until: Option<Timestamp>,
}

/// Whether an account can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AccountState {
    /// Calls are made with it.
    Connected,
    /// Its token has ended and could not be refreshed, so its caller is asked to connect again.
    Expired,
    /// An operator has revoked it.
    Revoked,
}

impl Account {
    /// The account in `document`, unless that is damaged.
    pub fn of(document: &StoredDocument) -> Option<Self> {
        serde_json::from_str(&document.json).ok()
    }

    /// The document that stores this account under `key`, after the version `previous`.
    pub fn document(&self, key: &str, previous: u32) -> StoredDocument {
        let is_revoked = self.state == AccountState::Revoked;
        let kept = match (is_revoked, &self.tokens) {
            (false, _) => FOR_GOOD,
            (true, Some(_)) => REVOCATION_TIME,
            (true, None) => Duration::ZERO,
        };
        StoredDocument {
            key: key.to_owned(),
            collection: ACCOUNTS.to_owned(),
            version: previous + 1,
            time: self.connected_at,
            expires: Timestamp::now().after(kept),
            // Servers look for open accounts, and revoke their tokens at the issuer.
            is_open: is_revoked && self.tokens.is_some(),
            json: serde_json::to_string(self).expect("strings always serialise"),
        }
    }

    /// The line of the audit trail for `operation`, which has left the account as it now is.
    pub fn audit_line(&self, operation: &str, task_id: &str) -> Vec<u8> {
        let record = AuditRecord {
            time: Timestamp::now(),
            caller: &self.caller,
            agent: &self.agent,
            operation,
            task_id,
            peer: &self.issuer,
            outcome: self.state.name(),
            ..AuditRecord::default()
        };
        record.line()
    }
}

impl AccountState {
    /// The word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connected => "connected",
            Self::Expired => "expired",
            Self::Revoked => "revoked",
        }
    }
}
