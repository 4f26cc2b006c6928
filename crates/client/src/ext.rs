//! What Duta's other crates need of a client, beyond its public API.
//!
//! The `duta` crate re-exports the client's types and not these traits, so their methods promise
//! nothing to users.

use std::sync::Arc;

use duta_net::{Connector, Egress};
use duta_oauth::TokenSource;
use duta_trust::audit::OutboundAuditor;
use duta_trust::wimse::{TokenObserver, WorkloadIdentity};
use duta_types::aip::CommandKind;
use duta_types::{AgentCard, Message, Task, Trace};
use http::HeaderMap;
use tokio::sync::OnceCell;
use url::Url;

use crate::card::Freshness;
use crate::extensions::ActivatedExtensions;
use crate::interface::is_http;
use crate::login::LoginFile;
use crate::raw::RawClient;
use crate::state::ClientState;
use crate::{
    AnsEnforcer, AnsRequirement, Client, ClientBuilder, ClientError, Inspection, invalid_option,
};

/// Internal methods of [`Client`].
pub trait ClientExt: Sized {
    /// A client of the same card, on the same connections, with other credentials or extensions.
    fn with_options(
        &self,
        change: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Self, ClientError>;

    /// The id of the task that `message` will start, if it starts one and the client chooses such ids.
    fn chosen_task_id(&self, message: &Message) -> Option<String>;

    /// If the agent waits to be told that a finished `task` is accepted, as an AIP agent does, this
    /// is the call that tells it. The agent may then drop the task's result.
    fn accept_result(
        &self,
        task: &str,
    ) -> Option<impl Future<Output = Result<Task, ClientError>> + Send>;
}

impl ClientExt for Client {
    fn with_options(
        &self,
        change: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Self, ClientError> {
        let (options, activated) = (change(self.0.options.clone()), ActivatedExtensions::default());
        let (peer, connector) = (self.0.peer(), self.0.connector.clone());
        let routes = options.routes(&connector, &peer.card, &peer.origins, &activated)?;
        let (first, renewed) = (peer.with_routes(routes), OnceCell::new());
        let is_unconfirmed = self.0.is_unconfirmed && self.0.renewed.get().is_none();
        let state = ClientState { first, options, is_unconfirmed, renewed, connector, activated };
        Ok(Self(Arc::new(state)))
    }

    fn chosen_task_id(&self, message: &Message) -> Option<String> {
        let chooses = self.0.peer().transport().aip_leader.is_some() && message.task_id.is_empty();
        chooses.then(|| crate::wire::aip::new_task_id(message))
    }

    fn accept_result(
        &self,
        task: &str,
    ) -> Option<impl Future<Output = Result<Task, ClientError>> + Send> {
        let transport = self.0.peer().transport();
        Some(transport.command(
            transport.aip_leader.as_ref()?,
            CommandKind::Complete,
            task.to_owned(),
        ))
    }
}

/// Internal methods of [`ClientBuilder`].
#[expect(async_fn_in_trait, reason = "callers name the one implementor, and see that it is `Send`")]
pub trait ClientBuilderExt: Sized {
    /// Signs in with these OAuth tokens.
    fn tokens(self, tokens: Arc<TokenSource>) -> Self;

    /// Sends these `headers` and any `tokens`, in place of all headers and tokens so far.
    fn signed_in_by(self, headers: &HeaderMap, tokens: Option<Arc<TokenSource>>) -> Self;

    /// Calls `listener` with each OAuth token, so that it can be redacted where an agent repeats it.
    fn on_token(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self;

    /// Whether a way to sign in has been given.
    fn signs_in(&self) -> bool;

    /// The same agent, with no credential and no pin.
    fn signed_out(self) -> Self;

    /// Sends `trace` with each call, in place of any headers of the same names.
    fn traced(self, trace: Option<Trace>) -> Self;

    /// Traces and audits each call, as [`Client::for_turn`] does.
    fn audited_by(self, auditor: OutboundAuditor) -> Self;

    /// Holds the agent to this requirement of ANS, in place of any that its contact has.
    fn requiring_ans(self, requirement: AnsRequirement) -> Self;

    /// Calls the agent in AIP, as the leader `sender_id`. Its URL is that of the method `rpc`.
    fn leading_aip(self, sender_id: String) -> Self;

    /// Tells `observer` of each workload identity token that it reads.
    fn observing_tokens(self, observer: TokenObserver) -> Self;

    /// Gives it the means to verify an agent by ANS. Without them, an agent that must be verified is refused.
    fn enforcing_ans(self, enforcer: AnsEnforcer) -> Self;

    /// The connector that its egress rules and certificates make.
    async fn connector(&self) -> Result<Connector, ClientError>;

    /// Connects, and uses a cached card only if the agent says that it has not changed.
    async fn connect_afresh(self) -> Result<Client, ClientError>;

    /// Reads the card as [`ClientBuilder::card`] does, and checks its signatures, or else those of
    /// the agent's `extended` card. A public card that breaks a pin is an error.
    async fn inspect(&self, extended: Option<AgentCard>) -> Result<Inspection, ClientError>;

    /// A client that interprets no reply. A pinned agent has to show its key first.
    async fn raw_client(self) -> Result<RawClient, ClientError>;

    /// Deletes the login that [`ClientBuilder::saved_login`] would use. `false` if there is none.
    async fn log_out(&self) -> Result<bool, ClientError>;
}

impl ClientBuilderExt for ClientBuilder {
    fn tokens(mut self, tokens: Arc<TokenSource>) -> Self {
        self.credentials.tokens = Some(tokens);
        self
    }

    fn signed_in_by(mut self, headers: &HeaderMap, tokens: Option<Arc<TokenSource>>) -> Self {
        (self.credentials.headers, self.credentials.tokens) = (Vec::new(), tokens);
        headers.iter().fold(self, |own, (name, value)| {
            own.header(name.as_str(), String::from_utf8_lossy(value.as_bytes()))
        })
    }

    fn on_token(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.credentials.tokens = self.credentials.tokens.map(|it| it.observed_by(listener));
        self
    }

    fn signs_in(&self) -> bool {
        self.credentials.signs_in()
    }

    fn signed_out(mut self) -> Self {
        if let Ok(mut url) = Url::parse(&self.reference)
            && is_http(&url)
            && url.set_username("").and(url.set_password(None)).is_ok()
        {
            self.reference = url.into();
        }
        Self { credentials: self.credentials.signed_out(), pin: None, ..self }
    }

    fn traced(mut self, trace: Option<Trace>) -> Self {
        self.credentials.trace = trace;
        self
    }

    fn audited_by(self, OutboundAuditor { trace, recorder }: OutboundAuditor) -> Self {
        Self { recorder: Some(recorder), ..self.traced(Some(trace)) }
    }

    fn requiring_ans(self, requirement: AnsRequirement) -> Self {
        Self { ans: Some(requirement), ..self }
    }

    fn leading_aip(self, sender_id: String) -> Self {
        Self { aip_leader: Some(sender_id), ..self }
    }

    fn observing_tokens(mut self, observer: TokenObserver) -> Self {
        self.credentials.token_observer = observer;
        self
    }

    fn enforcing_ans(self, enforcer: AnsEnforcer) -> Self {
        Self { ans_enforcer: Some(enforcer), ..self }
    }

    async fn connector(&self) -> Result<Connector, ClientError> {
        let rules = self.egress.iter().map(|rule| {
            rule.parse().map_err(|why| invalid_option(format!("egress rule {rule:?}: {why}")))
        });
        let egress: Egress = rules.collect::<Result<_, _>>()?;
        let mut connector = Connector::new(egress).map_err(ClientError::net)?;
        for file in &self.ca_files {
            let unusable = |why: &dyn std::fmt::Display| {
                invalid_option(format!("cannot use the CA file {}: {why}", file.display()))
            };
            let pem = duta_trust::text_file::read_pem(file).map_err(|why| unusable(&why))?;
            connector = connector.trusting(&pem).ok_or_else(|| unusable(&"no PEM certificate"))?;
        }
        if let Some(requirement) = &self.ans {
            connector = self.with_ans(connector, requirement).await.map_err(invalid_option)?;
        }
        if let Some(([token, key], proof)) = &self.credentials.workload {
            let identity =
                WorkloadIdentity::open(token, key, *proof, self.credentials.token_observer.clone());
            let identity =
                identity.and_then(|it| it.check_expiry().map(|()| it)).map_err(invalid_option)?;
            connector = connector.signing(move |method, url, body, headers| {
                identity.prove(method, url, body, headers)
            });
        }
        if let Some(files) = &self.credentials.certificate {
            let mut pem = Vec::new();
            for file in files {
                let unreadable =
                    |why| invalid_option(format!("cannot read {}: {why}", file.display()));
                pem.extend(duta_trust::text_file::read_pem(file).map_err(unreadable)?);
                pem.push(b'\n');
                if files[0] == files[1] {
                    break;
                }
            }
            connector = connector.presenting(&pem).ok_or_else(|| {
                invalid_option("the client certificate and its key must both be PEM, and match")
            })?;
        }
        Ok(if self.insecure { connector.insecure() } else { connector })
    }

    async fn connect_afresh(self) -> Result<Client, ClientError> {
        self.connect_by(Freshness::Confirmed).await
    }

    async fn inspect(&self, extended: Option<AgentCard>) -> Result<Inspection, ClientError> {
        self.inspect_card(extended).await
    }

    async fn raw_client(self) -> Result<RawClient, ClientError> {
        RawClient::new(self).await
    }

    async fn log_out(&self) -> Result<bool, ClientError> {
        let Some(file) = LoginFile::covering(&self.address().await?).await else {
            return Ok(false);
        };
        file.delete(&self.connector().await?).await?;
        Ok(true)
    }
}
