//! The settings of an upstream, and connecting to it.

use std::path::PathBuf;
use std::sync::Arc;

use duta_client::{
    AnsEnforcer, AnsRequirement, ClientBuilder, ClientBuilderExt, ClientErrorKind, Contacts,
};
use duta_engine::ext::PolicyExt;
use duta_engine::{AnyAgent, Policy, Profile};
use duta_skills::publish::{Access, CardSettings, PublishReport, SourceSummary, policy_for};
use duta_skills::{LoadContext, LoadedSource, SkillCatalog, Source, SourceError, redaction};
use futures_util::future::BoxFuture;
use url::Url;

use super::UpstreamAgent;
use super::connection::UpstreamConnection;
use super::delegation::sign_in;
use super::settings::UpstreamSettings;
use crate::call_limits::CallLimits;
use crate::credentials::{CallingAs, CredentialSettings, CredentialTarget, SourceCredentials};
use crate::http_source;

/// A source that stands in front of another A2A agent, and adds Duta's sign-in, rules and record.
///
/// The other agent chooses the skill for each message, so one [`Access`] covers all of its skills. By
/// default its work has effects, and needs sign-in. If it does not answer, it is tried again.
///
/// An agent can have one upstream beside its other sources, and its card then lists the skills of
/// all. A new message goes to the upstream, unless it calls a published skill of another source: by
/// `skill_id`, by its media type, or by a part that is `{"skill": ID, ...}`, `ID key=value ...` or just
/// `ID`. Once either has begun a task, it gets that task's follow-ups and its cancel.
#[derive(Clone)]
#[must_use]
pub struct Upstream {
    /// A URL, or the name of a contact.
    address: String,
    credentials: CredentialSettings,
    limits: CallLimits,
    ca_cert: Option<PathBuf>,
    /// The origin that serves the key directory, and the file of the key.
    signing: Option<(String, PathBuf)>,
    card_key: Option<String>,
    client_cert: Option<PathBuf>,
    /// Set for an AIP agent, to the `senderId` of its leader.
    aip_leader: Option<String>,
    ans: Option<AnsRequirement>,
    ans_enforcer: Option<AnsEnforcer>,
    access: Access,
}

/// For the crates that assemble a server. The `duta` crate does not export it.
pub trait UpstreamExt {
    /// Verifies the upstream by ANS with `enforcer`, to `requirement` or else to its contact's.
    fn ans(self, requirement: Option<AnsRequirement>, enforcer: AnsEnforcer) -> Self;
}

impl UpstreamExt for Upstream {
    fn ans(self, ans: Option<AnsRequirement>, enforcer: AnsEnforcer) -> Self {
        Self { ans, ans_enforcer: Some(enforcer), ..self }
    }
}

/// An upstream's connection, which outlives changes of its access and its card.
pub struct ConnectedUpstream {
    connection: Arc<UpstreamConnection>,
    has_credentials: bool,
    /// Why the upstream cannot be called yet.
    warning: Option<String>,
}

impl_secrets!(Upstream);
impl_call_limits!(Upstream);
impl_http_setters!(Upstream);

impl Upstream {
    /// Stands in front of the agent at this URL, or of this user's contact of this name.
    pub fn new(agent: impl Into<String>) -> Self {
        Self {
            address: agent.into(),
            credentials: CredentialSettings::default(),
            limits: CallLimits::default(),
            ca_cert: None,
            signing: None,
            card_key: None,
            client_cert: None,
            aip_leader: None,
            ans: None,
            ans_enforcer: None,
            access: Access::default(),
        }
    }

    /// Says whether the upstream changes nothing, and who may call it.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Signs each request with the Ed25519 key in the PEM file `key`. `agent` is the origin that
    /// serves the key directory.
    pub fn sign_requests(self, agent: impl Into<String>, key: impl Into<PathBuf>) -> Self {
        Self { signing: Some((agent.into(), key.into())), ..self }
    }

    /// Requires the upstream's card to be signed by this key, given as its thumbprint or its text.
    pub fn pin_key(self, key: impl Into<String>) -> Self {
        Self { card_key: Some(key.into()), ..self }
    }

    /// Signs in by mutual TLS, with the certificate chain and the key in this PEM file.
    pub fn client_cert(self, file: impl Into<PathBuf>) -> Self {
        Self { client_cert: Some(file.into()), ..self }
    }

    /// Calls the upstream in AIP, as the leader `sender_id`. Its URL is that of the method `rpc`.
    pub fn aip(self, sender_id: impl Into<String>) -> Self {
        Self { aip_leader: Some(sender_id.into()), ..self }
    }

    /// Returns the upstream's URL, and a client that holds the upstream to its pinned key.
    fn resolve(&self) -> Result<(Url, ClientBuilder), String> {
        let (address, contacts) = (&self.address, Contacts::of_user());
        let contact = contacts.get(address).map_err(|why| why.to_string())?;
        let url = contact.as_ref().map_or(address, |contact| &contact.url).parse().map_err(|_| {
            format!("{address:?} is neither a whole URL nor a contact of this user; see `duta contact list`")
        })?;
        let client = contacts.client(address).map_err(|why| why.to_string())?;
        match (&self.card_key, contact) {
            (None, _) => Ok((url, client)),
            (Some(_), Some(_)) => {
                Err("a contact has its key already; remove `card_key`".to_owned())
            }
            (Some(key), None) => Ok((url, client.pin_key(key))),
        }
    }

    /// Gives `client` its keys, what to verify, and the limits.
    fn configure(&self, mut client: ClientBuilder, context: &LoadContext) -> ClientBuilder {
        for rule in &context.egress_allow {
            client = client.egress_allow(rule.to_string());
        }
        if let Some((agent, key)) = &self.signing {
            client = client.sign_requests(agent, key);
        }
        if let Some(([token, key], proof)) = &self.credentials.workload {
            client = client.workload_identity(token, key, *proof);
        }
        client = self.ans.iter().cloned().fold(client, ClientBuilder::requiring_ans);
        client = self.ans_enforcer.into_iter().fold(client, ClientBuilder::enforcing_ans);
        client = self.aip_leader.iter().cloned().fold(client, ClientBuilder::leading_aip);
        client = self.client_cert.iter().fold(client, |it, file| it.client_cert(file, file));
        client = self.ca_cert.iter().fold(client, ClientBuilder::ca_cert);
        client.max_reply(context.limits.max_reply).reconnect_for(context.limits.reconnect_timeout)
    }
}

impl Source for Upstream {
    fn kind(&self) -> &'static str {
        "upstream"
    }

    fn load<'a>(
        &'a self,
        context: &'a LoadContext,
    ) -> BoxFuture<'a, Result<LoadedSource, SourceError>> {
        Box::pin(async move {
            let connected = ConnectedUpstream::connect(self, "agent", context).await?;
            let agent = AnyAgent::new(connected.agent(&self.access, CardSettings::default())?);
            let changes = connected.connection.changes.subscribe();
            Ok(LoadedSource::following(changes, connected.warning, move || SkillCatalog {
                upstream: Some(agent.clone()),
                ..SkillCatalog::new(agent.profile(), Vec::new())
            }))
        })
    }
}

impl ConnectedUpstream {
    /// What an operator is told of it.
    pub fn summary(&self) -> SourceSummary {
        let bulkhead = &self.connection.settings.route.bulkhead;
        let (name, address) = (bulkhead.name().clone(), bulkhead.address().to_owned());
        SourceSummary { name, address, is_pending: self.connection.cached().is_none() }
    }

    /// Why it could not be called when it was connected to.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// Takes away the credentials that these callers have at the upstream.
    pub fn remove_callers(&self, names: &[String]) {
        duta_skills::CallerCheck::remove_callers(&*self.connection.settings.credentials, names);
    }

    /// Reads the card of `upstream` for the agent of this `name`, and goes on doing so now and then.
    /// The limits and the address guard are those of `context`.
    pub async fn connect(
        upstream: &Upstream,
        name: &str,
        context: &LoadContext,
    ) -> Result<Self, SourceError> {
        let (url, client) = upstream.resolve().map_err(SourceError::Setting)?;
        let settings = &upstream.credentials;
        let secrets = http_source::secrets(settings, vec![url.clone()], context);
        let redactor = redaction::register(secrets.redactor());
        let has_credentials = upstream.signing.is_some()
            || upstream.client_cert.is_some()
            || secrets.has_credential()
            || settings.has_any()
            || http_source::has_credentials(&url);
        if settings.oauth.as_ref().is_some_and(|oauth| oauth.connects_accounts()) {
            let why =
                "accounts cannot be connected for an upstream; use `grant = \"token_exchange\"`";
            return Err(SourceError::Setting(why.to_owned()));
        }
        let connector = http_source::connector(&context.connector, upstream.ca_cert.as_deref())?;
        let target = CredentialTarget { is_command: false, resource: Some(url.clone()), connector };
        let credentials = SourceCredentials::new(settings, target, &redactor, context)?;
        let client = upstream
            .configure(client, context)
            .observing_tokens(http_source::hiding_tokens(&redactor));
        let client = sign_in(client, &credentials.shared(), None);
        let exchanges = matches!(credentials.calling_as(), Some(CallingAs::Caller(_)));
        if exchanges && policy(&upstream.access, has_credentials)?.may_need_approval() {
            let why = "an approval comes after its caller's token is gone, so this `oauth.grant` cannot \
                       go with `approval`; ask for the approval at the upstream";
            return Err(SourceError::Setting(why.to_owned()));
        }
        let address = url.origin().ascii_serialization();
        let connection = Arc::new(UpstreamConnection::new(UpstreamSettings {
            url,
            client,
            credentials,
            redactor,
            agent: name.to_owned(),
            max_hops: context.limits.max_delegation_depth.try_into().unwrap_or(u32::MAX),
            reconnect_timeout: context.limits.reconnect_timeout,
            route: upstream.limits.route(upstream.kind(), address, context)?,
        }));
        let warning = connection.connection().await.err().map(|error| {
            let why = redaction::redact(error.to_string());
            let unusable = format!("the upstream cannot be used: {why}");
            match error.kind() {
                ClientErrorKind::InvalidOption => Err(SourceError::Setting(unusable)),
                _ if context.is_dry_run => Err(SourceError::Unavailable(unusable)),
                ClientErrorKind::UntrustedCard => {
                    Ok(format!("the upstream of `{name}` will not be called: {why}"))
                }
                _ => Ok(format!(
                    "the upstream of `{name}` is not answering, and will be tried again: {why}"
                )),
            }
        });
        let warning = warning.transpose()?;
        tokio::spawn(UpstreamConnection::refresh_periodically(Arc::downgrade(&connection)));
        Ok(Self { connection, has_credentials, warning })
    }

    /// An agent that uses this connection. Each reload of the configuration makes a new one.
    pub fn agent(&self, access: &Access, card: CardSettings) -> Result<UpstreamAgent, SourceError> {
        let policy = policy(access, self.has_credentials)?;
        Ok(UpstreamAgent { upstream: Arc::clone(&self.connection), policy, card: Arc::new(card) })
    }

    /// What the operator is told about an agent with this `profile` that uses the connection.
    pub fn report(&self, profile: Profile) -> PublishReport {
        let skills = profile.skills.into_iter();
        PublishReport {
            published: skills.map(|skill| (skill.card.id, skill.policy)).collect(),
            warnings: self.warning.iter().cloned().collect(),
            ..PublishReport::default()
        }
    }
}

fn policy(access: &Access, has_credentials: bool) -> Result<Policy, SourceError> {
    policy_for(&Policy::effects(), access, has_credentials)
        .map_err(|why| SourceError::Setting(format!("an agent {why}")))
}
