//! The `ucp` source: the checkout of a merchant's UCP REST service, as five skills.

mod call;
mod complete;
mod merchant;
mod outcome;
mod platforms;
mod session;

use std::path::PathBuf;
use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::overload::SourceRoute;
use duta_engine::{Profile, SkillProfile};
use duta_pay::ap2::Shop;
use duta_pay::ucp::CheckoutMandates;
use duta_skills::publish::plain_policy;
use duta_skills::{
    CredentialRenewal, LoadContext, LoadedSource, Skill, SkillCatalog, SkillDefinition, Source,
    SourceError, redaction,
};
use duta_trust::secrets::Redactor;
use duta_ucp::{MerchantProfile, Operation, PROFILE_PATH};
use futures_util::future::BoxFuture;
use serde_json::json;
use url::Url;

use crate::call_limits::CallLimits;
use crate::credentials::{CredentialSettings, CredentialTarget, SourceCredentials};
use crate::http_source;
use merchant::{Merchant, ProfileError};
use platforms::Platforms;

/// A source that offers a merchant's checkout over A2A and MCP.
#[derive(Clone)]
#[must_use]
pub struct Ucp {
    profile_url: Url,
    base_url: Option<Url>,
    mandates: Option<CheckoutMandates>,
    credentials: CredentialSettings,
    limits: CallLimits,
    ca_cert: Option<PathBuf>,
}

impl_secrets!(Ucp);
impl_call_limits!(Ucp);
impl_http_setters!(Ucp);

/// What the skills of one merchant share.
struct SharedCheckout {
    merchant: Merchant,
    platforms: Platforms,
    redactor: Arc<Redactor>,
    route: SourceRoute,
}

impl Ucp {
    /// Stands in front of the merchant whose origin, or whose profile, is at `url`.
    pub fn new(mut url: Url) -> Self {
        if url.path() == "/" {
            url.set_path(PROFILE_PATH);
        }
        Self {
            profile_url: url,
            base_url: None,
            mandates: None,
            credentials: CredentialSettings::default(),
            limits: CallLimits::default(),
            ca_cert: None,
        }
    }

    /// Says where the REST service is, in place of the endpoint that the profile names.
    pub fn base_url(self, url: Url) -> Self {
        Self { base_url: Some(url), ..self }
    }

    /// Signs checkouts as `shop`, and completes one only within the mandates that it trusts.
    pub fn mandates(self, shop: Shop) -> Self {
        Self { mandates: Some(CheckoutMandates(shop)), ..self }
    }

    async fn connect(&self, context: &LoadContext) -> Result<LoadedSource, SourceError> {
        let urls = Vec::from_iter(self.base_url.iter().chain([&self.profile_url]).cloned());
        let address = urls[0].origin().ascii_serialization();
        let redactor =
            redaction::register(http_source::secrets(&self.credentials, urls, context).redactor());
        let connector = http_source::connector(&context.connector, self.ca_cert.as_deref())?;
        let target =
            CredentialTarget { is_command: false, resource: None, connector: connector.clone() };
        let merchant = Merchant {
            profile_url: self.profile_url.clone(),
            base_url: self.base_url.clone(),
            mandates: self.mandates.clone(),
            connector: http_source::signing(connector, &self.credentials, &redactor)?,
            credentials: SourceCredentials::new(&self.credentials, target, &redactor, context)?,
            max_reply: context.limits.max_reply,
            service: Default::default(),
            changes: Default::default(),
        };
        let warning = match merchant.read_profile().await {
            Ok(()) => None,
            Err(error @ ProfileError::Unreachable(_)) if !context.is_dry_run => {
                Some(redaction::redact(format!("{error}; it will be tried again")))
            }
            Err(error) => {
                return Err(SourceError::Unavailable(redaction::redact(error.to_string())));
            }
        };
        let changes = merchant.changes.subscribe();
        let shared = Arc::new(SharedCheckout {
            merchant,
            platforms: Platforms::new(context.connector.clone()),
            redactor,
            route: self.limits.route(self.kind(), address, context)?,
        });
        tokio::spawn(merchant::refresh_periodically(Arc::downgrade(&shared)));
        Ok(LoadedSource::following(changes, warning, move || shared.catalog()))
    }
}

impl SharedCheckout {
    fn catalog(self: &Arc<Self>) -> SkillCatalog {
        let Merchant { credentials, .. } = &self.merchant;
        let service = self.merchant.service();
        let mut profile = Profile::new("", "Creates, changes and completes checkouts.");
        credentials.attach_to(&mut profile);
        profile.attach(MerchantProfile(service.as_ref().map(|it| Arc::clone(&it.profile))));
        SkillCatalog {
            caller_check: credentials.caller_check(),
            route: Some(self.route.clone()),
            allows_writes: true,
            is_pending: service.is_none(),
            redactor: Some(Arc::clone(&self.redactor)),
            ..SkillCatalog::new(profile, Operation::ALL.map(|it| self.skill(it)).into())
        }
    }

    fn skill(self: &Arc<Self>, operation: Operation) -> Skill {
        // A checkout has its buyer's name and address, so even reading one needs sign-in by default.
        let policy = plain_policy(operation == Operation::Get).public(false);
        let mut profile = SkillProfile::new(operation.name(), operation.description(), policy);
        // With an output schema, an MCP result always has its checkout as structured content.
        profile.output_schema = Some(json!({ "type": "object" }).into());
        let shared = Arc::clone(self);
        SkillDefinition::with_schema(
            profile,
            &operation.input_schema(),
            Arc::new(move |input, context| {
                Box::pin(call::run(Arc::clone(&shared), operation, input, context))
            }),
        )
        .into_skill()
    }
}

impl Source for Ucp {
    fn kind(&self) -> &'static str {
        "ucp"
    }

    fn load<'a>(
        &'a self,
        context: &'a LoadContext,
    ) -> BoxFuture<'a, Result<LoadedSource, SourceError>> {
        Box::pin(self.connect(context))
    }

    fn renew_credentials(
        &self,
        loaded: &SkillCatalog,
        context: &LoadContext,
    ) -> Result<Option<CredentialRenewal>, SourceError> {
        SourceCredentials::renewal(&loaded.profile, &self.credentials, context)
    }
}
