//! The merchant's own service: its profile, which is read again now and then, and one request to it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use duta_engine::Turn;
use duta_engine::ext::*;
use duta_engine::overload::SourceSignal;
use duta_net::{Connector, NetError, Request, UrlSource};
use duta_pay::ucp::CheckoutMandates;
use duta_skills::redaction;
use duta_types::{Json, JsonExt};
use duta_ucp::{BusinessProfile, MAX_PROFILE_BYTES};
use http::StatusCode;
use http::header::AUTHORIZATION;
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::watch;
use url::Url;

use super::SharedCheckout;
use crate::credentials::{CredentialError, SourceCredentials};

const PROFILE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(1);
const REFRESH_PERIOD: Duration = Duration::from_secs(60);

pub(super) struct Merchant {
    pub(super) profile_url: Url,
    pub(super) base_url: Option<Url>,
    pub(super) mandates: Option<CheckoutMandates>,
    pub(super) connector: Connector,
    pub(super) credentials: Arc<SourceCredentials>,
    pub(super) max_reply: usize,
    pub(super) service: RwLock<Option<CheckoutService>>,
    /// Changes whenever `service` does.
    pub(super) changes: watch::Sender<()>,
}

/// What the merchant's last good profile says.
#[derive(Clone, PartialEq)]
pub(super) struct CheckoutService {
    pub(super) profile: Arc<BusinessProfile>,
    pub(super) endpoint: Url,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ProfileError {
    #[error("the merchant's UCP profile cannot be read: {0}")]
    Unreachable(String),
    #[error("the merchant's UCP profile {0}")]
    Unusable(String),
}

/// Why a request has no reply that UCP defines. The text is for the caller.
#[derive(Debug, thiserror::Error)]
pub(super) enum MerchantError {
    #[error(transparent)]
    NoCredential(#[from] CredentialError),
    #[error("the merchant {}", if .0.may_have_arrived() { "gave no whole answer" } else { "cannot be reached" })]
    Network(#[from] NetError),
    #[error("the merchant answered {status}")]
    Status { status: StatusCode, body: Value, retry_after: Option<Duration> },
    #[error("the merchant's answer is neither a checkout nor an error of UCP")]
    Unreadable,
}

impl Merchant {
    pub(super) fn service(&self) -> Option<CheckoutService> {
        self.service.read().clone()
    }

    /// Reads the profile, and puts it in force if it is good.
    pub(super) async fn read_profile(&self) -> Result<(), ProfileError> {
        let unreachable = |error: NetError| ProfileError::Unreachable(error.to_string());
        let request = Request::get(self.profile_url.clone()).repeatable().timeout(PROFILE_TIMEOUT);
        let request = request.headers(self.credentials.shared().headers.clone());
        let response =
            self.connector.send(request, UrlSource::Operator).await.map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(ProfileError::Unreachable(format!("it answered {}", response.status())));
        }
        let json = response.bytes(MAX_PROFILE_BYTES).await.map_err(unreachable)?;
        let service = Some(self.service_in(&json).map_err(ProfileError::Unusable)?);
        if std::mem::replace(&mut *self.service.write(), service.clone()) != service {
            self.changes.send_replace(());
        }
        Ok(())
    }

    fn service_in(&self, json: &[u8]) -> Result<CheckoutService, String> {
        let mut profile = BusinessProfile::read(json)?;
        if let Some(mandates) = &self.mandates {
            profile = profile.with_ap2(mandates.public_key())?;
        }
        // The credentials go only to an origin that the operator has named.
        let stated =
            profile.rest_endpoint.take().filter(|it| it.origin() == self.profile_url.origin());
        let endpoint = self.base_url.clone().or(stated);
        let endpoint = endpoint
            .ok_or("names no REST service at its own origin; say where that is with `base_url`")?;
        Ok(CheckoutService { profile: profile.into(), endpoint })
    }

    /// Sends `request` with the credential of the turn's caller, and returns a checkout or an error
    /// response. A request whose token is refused has not run, and is sent once more with a new one.
    pub(super) async fn send(&self, turn: &Turn, request: Request) -> Result<Value, MerchantError> {
        let credential = self.credentials.of_turn(turn)?;
        let (request, mut token) = (request.headers(credential.headers.clone()), None);
        loop {
            let is_retry = token.is_some();
            token = credential.token(token.as_ref()).await?;
            let mut request = request.clone();
            request.headers.extend(token.clone().map(|token| (AUTHORIZATION, token)));
            match self.send_once(turn, request).await {
                Err(MerchantError::Status { status, .. })
                    if status == 401 && token.is_some() && !is_retry => {}
                outcome => return outcome,
            }
        }
    }

    async fn send_once(&self, turn: &Turn, request: Request) -> Result<Value, MerchantError> {
        let report = |error: &NetError| {
            let (cause, has_left) = (error.to_string(), error.may_have_arrived());
            turn.explain_failure(move || cause.clone());
            turn.report_source(if has_left {
                SourceSignal::Unavailable
            } else {
                SourceSignal::Unreachable
            });
        };
        let response =
            self.connector.send(request, UrlSource::Operator).await.inspect_err(report)?;
        let (status, is_per_caller) = (response.status(), self.credentials.is_per_caller());
        let retry_after = response.retry_after();
        turn.count_response(status.as_u16());
        turn.report_source(SourceSignal::of_status(status.as_u16(), retry_after, is_per_caller));
        let body = response.bytes(self.max_reply).await.inspect_err(report)?;
        let body = str::from_utf8(&body).ok().and_then(|text| Json::parse(text).ok());
        let body = body.and_then(|json| json.to_tree().ok()).unwrap_or_default();
        let is_checkout = body["id"].is_string() && body["status"].is_string();
        match body["ucp"].is_object() && (is_checkout || body["messages"].is_array()) {
            true if status.is_success() => Ok(body),
            false if status.is_success() => Err(MerchantError::Unreadable),
            _ => Err(MerchantError::Status { status, body, retry_after }),
        }
    }
}

impl MerchantError {
    /// Whether the merchant may have acted on the request.
    pub(super) fn may_have_acted(&self) -> bool {
        match self {
            Self::NoCredential(_) => false,
            Self::Network(error) => error.may_have_arrived(),
            Self::Status { status, .. } => !status.is_client_error(),
            Self::Unreadable => true,
        }
    }

    /// Whether the request may still be on its way. A status such as 504 is a proxy's, and says nothing of that.
    pub(super) fn may_yet_act(&self) -> bool {
        let has_ended =
            matches!(self, Self::Status { status, .. } if [500, 503].contains(&status.as_u16()));
        self.may_have_acted() && !has_ended
    }
}

/// Reads the merchant's profile again and again, until the source is dropped.
pub(super) async fn refresh_periodically(shared: Weak<SharedCheckout>) {
    while let Some(is_known) = shared.upgrade().map(|it| it.merchant.service().is_some()) {
        tokio::time::sleep(if is_known { REFRESH_PERIOD } else { RETRY_PERIOD }).await;
        let Some(shared) = shared.upgrade() else { return };
        if let Err(error) = shared.merchant.read_profile().await
            && is_known
        {
            tracing::warn!(
                "the last good profile stays in use, since {:?}",
                redaction::redact(error.to_string())
            );
        }
    }
}
