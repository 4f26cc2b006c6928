//! The scopes of callers whose credential has a name and nothing more: certificates, JWT-SVIDs and
//! workload identity tokens.

use std::collections::HashMap;

use duta_engine::Caller;
use duta_trust::wimse;

use crate::SettingsError;

/// Scopes, by workload id or DNS name.
pub(super) struct Workloads(HashMap<String, Vec<String>>);

impl Workloads {
    pub(super) fn new(
        listed: Vec<(String, Vec<String>)>,
        takes_certificates: bool,
        is_trusted: impl Fn(&str) -> bool,
    ) -> Result<Self, SettingsError> {
        let mut scopes = HashMap::new();
        for (id, granted) in listed {
            let domain = wimse::trust_domain(&id);
            let is_host = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-' | '_');
            let why = if domain.is_none() && (id.is_empty() || !id.chars().all(is_host)) {
                "its `id` must be like \"spiffe://example.org/billing\", or a DNS name in lower case"
            } else if !takes_certificates && !domain.is_some_and(&is_trusted) {
                "it could not sign in; set `tls.client_ca`, or list its trust domain"
            } else if scopes.insert(id.clone(), granted).is_some() {
                "it is listed twice"
            } else {
                continue;
            };
            return Err(SettingsError::Auth(format!("the workload {id:?} cannot be used: {why}")));
        }
        Ok(Self(scopes))
    }

    pub(super) fn scopes(&self, id: &str) -> Vec<String> {
        self.0.get(id).cloned().unwrap_or_default()
    }

    /// Whether the workload `id` is still granted every scope that `caller` has.
    pub(super) fn still_grants(&self, id: &str, caller: &Caller) -> bool {
        let granted = self.0.get(id).map_or(&[][..], Vec::as_slice);
        caller.scopes().iter().all(|scope| granted.contains(scope))
    }
}
