//! The flags of `duta mcp`, and the one place where they become agents.
//!
//! No `.env` file is read: a host starts this in whatever project it has open.

use std::time::Duration;

use duta_client::{ClientBuilder, Contacts};
use duta_config::file::expand_text;

use super::agent::ToolAgent;
use super::tool_call::USUAL_WAIT;
use crate::call::{ClientFailure, OptionSources, usage};
use crate::input::parse_duration;

/// How long to wait after a `Retry-After` or a lost connection. It ends well within a call's wait.
const RECONNECT_WAIT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(after_help = "Each option but --bearer-for and --api-key-for can also be set in the \
    environment, as a variable such as A2ACLI_AGENT_CARD.")]
pub(crate) struct McpFlags {
    /// An agent: a contact, a host, an origin, the URL of the agent or of its card, or a card's file; repeatable [default: every contact]
    #[arg(short, long, value_name = "AGENT")]
    agent_card: Vec<String>,
    /// Reply with a task's id once a call has waited this long; the task goes on [default: 45s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Sign in to the only agent with a bearer token
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    bearer: Option<String>,
    /// Sign in to the only agent with an API key, sent where its card says
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    api_key: Option<String>,
    /// Sign in to one of the agents with a bearer token; ${NAME} reads the environment; repeatable
    #[arg(long, num_args = 2, value_names = ["AGENT", "TOKEN"], allow_hyphen_values = true)]
    bearer_for: Vec<String>,
    /// Sign in to one of the agents with an API key; ${NAME} reads the environment; repeatable
    #[arg(long, num_args = 2, value_names = ["AGENT", "KEY"], allow_hyphen_values = true)]
    api_key_for: Vec<String>,
    /// Sign in to every agent by mutual TLS, with the certificate in this PEM file
    #[arg(long, value_name = "FILE")]
    client_cert: Option<String>,
    /// The PEM file of that certificate's key [default: the same file]
    #[arg(long, value_name = "FILE")]
    client_key: Option<String>,
    /// Let a card lead its agent's credentials to this other origin; repeatable
    #[arg(long, value_name = "ORIGIN")]
    trust_origin: Vec<String>,
    /// Let a card or a redirect name this private address; repeatable
    #[arg(long, value_name = "HOST[:PORT]|CIDR")]
    egress_allow: Vec<String>,
    /// Trust the CA certificates in this PEM file too
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<String>,
}

type SignIn = fn(ClientBuilder, String) -> ClientBuilder;

impl McpFlags {
    pub(super) fn wait(&self) -> Result<Duration, ClientFailure> {
        let given = OptionSources::of_process().one("timeout", &self.timeout, parse_duration)?;
        Ok(given.unwrap_or(USUAL_WAIT))
    }

    pub(super) async fn agents(&self) -> Result<Vec<ToolAgent>, ClientFailure> {
        let from = OptionSources::of_process();
        let mut agents: Vec<ToolAgent> = Vec::new();
        let mut names: Vec<_> =
            from.all("agent-card", &self.agent_card).into_iter().map(|it| it.text).collect();
        if names.is_empty() {
            names.extend(Contacts::of_user().all()?.into_keys());
        }
        for name in names {
            let agent = ToolAgent::new(self.builder(&name, &from)?).await?;
            if agents.iter().any(|known| known.key == agent.key) {
                return Err(usage(format!("{agent} is named twice; leave one -a out")));
            }
            agents.push(agent);
        }
        if agents.is_empty() {
            let why = "name each agent with -a, such as -a http://127.0.0.1:9000, or run `duta contact add`";
            return Err(usage(why));
        }
        let kinds: [(_, _, _, SignIn); 2] = [
            ("bearer", &self.bearer, &self.bearer_for, ClientBuilder::bearer),
            ("api-key", &self.api_key, &self.api_key_for, ClientBuilder::api_key),
        ];
        for (flag, bare, pairs, sign_in) in kinds {
            let mut secrets = vec![None; agents.len()];
            secrets[0] = from.text(flag, bare)?;
            if secrets[0].is_some() && agents.len() > 1 {
                let source = &from.all(flag, bare.as_slice())[0].source;
                return Err(usage(format!(
                    "{source} does not say which agent it is for; use --{flag}-for AGENT VALUE"
                )));
            }
            assign(pairs, &agents, &mut secrets)
                .await
                .map_err(|why| usage(format!("--{flag}-for: {why}")))?;
            for (agent, secret) in agents.iter_mut().zip(secrets) {
                let Some(secret) = secret else { continue };
                agent.secrets.add(&secret);
                agent.builder = sign_in(agent.builder.clone(), secret);
            }
        }
        Ok(agents)
    }

    fn builder(&self, agent: &str, from: &OptionSources) -> Result<ClientBuilder, ClientFailure> {
        let mut builder = Contacts::of_user().client(agent)?.reconnect_for(RECONNECT_WAIT);
        builder =
            duta_client::ClientBuilderExt::enforcing_ans(builder, duta_discovery::enforce_ans);
        builder = from.trusted(builder, &self.trust_origin, &self.egress_allow);
        builder = from.client_cert(builder, &self.client_cert, &self.client_key)?;
        Ok(from.text("ca-cert", &self.ca_cert)?.into_iter().fold(builder, ClientBuilder::ca_cert))
    }
}

/// Puts the secret of each pair at its agent's place. The words may be swapped, so none is quoted.
async fn assign(
    pairs: &[String],
    agents: &[ToolAgent],
    secrets: &mut [Option<String>],
) -> Result<(), String> {
    for [named, secret] in pairs.as_chunks().0 {
        let address =
            Contacts::of_user().client(named).map_err(|why| why.to_string())?.address().await.ok();
        let place = agents.iter().position(|agent| Some(&agent.address) == address.as_ref());
        let place = place.ok_or("its first word must be an agent that -a names")?;
        let secret = expand_text(secret, "".as_ref(), &mut Default::default())?;
        if secret.is_empty() {
            return Err(format!("the value for {} is empty", agents[place]));
        }
        if secrets[place].replace(secret).is_some() {
            return Err(format!("{} already has one", agents[place]));
        }
    }
    Ok(())
}
