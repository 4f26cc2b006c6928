//! `duta auth login` and `duta auth logout`.

mod callback;

use duta_client::{ClientBuilderExt, ClientError, LoginOptions};
use duta_oauth::OAuthError;
use serde_json::json;

use super::environment::OptionSources;
use super::failure::{ClientFailure, usage};
use super::invocation::Invocation;
use super::options::ClientFlags;
use callback::RedirectListener;

#[derive(clap::Subcommand)]
pub(crate) enum AuthCommand {
    /// Get an OAuth token for an agent, which later commands use and refresh
    Login(Box<LoginArgs>),
    /// Delete an agent's saved login, and have its issuer revoke it
    Logout(Box<ClientFlags>),
}

#[derive(clap::Args)]
pub(crate) struct LoginArgs {
    /// How to sign in [default: client-credentials with a secret, else device if the issuer has it, else code]
    #[arg(long)]
    flow: Option<LoginFlow>,
    /// The issuer's URL, or A2ACLI_ISSUER [default: the one that the agent names]
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// This client's id at the issuer, or A2ACLI_CLIENT_ID [default: duta]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Its secret, or A2ACLI_CLIENT_SECRET; needs --issuer
    #[arg(long, value_name = "SECRET", allow_hyphen_values = true)]
    client_secret: Option<String>,
    /// A scope to ask for, or A2ACLI_SCOPE; repeatable [default: those that the agent lists]
    #[arg(long)]
    scope: Vec<String>,
    /// What the issuer knows the agent as; '' names nothing [default: the agent's URL]
    #[arg(long, value_name = "URI")]
    resource: Option<String>,
    /// The same, for issuers that call it an audience; needs --issuer
    #[arg(long, value_name = "NAME")]
    audience: Option<String>,
    /// The port of http://127.0.0.1:PORT/callback, for the code flow [default: a free one]
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
    #[command(flatten)]
    options: ClientFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LoginFlow {
    /// Type a code into a browser on any device
    Device,
    /// Sign in with a browser on this machine, with PKCE
    Code,
    /// Sign in as the client itself
    ClientCredentials,
}

impl AuthCommand {
    pub(super) fn options(&self) -> &ClientFlags {
        match self {
            Self::Login(login) => &login.options,
            Self::Logout(options) => options,
        }
    }

    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        if let Self::Login(login) = self {
            return login.run(call).await;
        }
        let deleted = call.settings.builder.log_out().await?;
        let said = if deleted { "deleted" } else { "none was saved for this agent" };
        call.print(&json!({ "deleted": deleted }), |text| text.page.field("Login", said))
    }
}

impl LoginArgs {
    async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let options = self.resolve()?;
        let has_secret = options.client_secret.is_some();
        if matches!(self.flow, Some(LoginFlow::ClientCredentials)) && !has_secret {
            let why = "--flow client-credentials needs --client-secret, or A2ACLI_CLIENT_SECRET";
            return Err(usage(why));
        }
        call.settings.signed_in = true;
        let login = duta_client::Login::prepare(&call.settings.builder, options).await?;
        let usual = match (has_secret, login.offers_device_code()) {
            (true, _) => LoginFlow::ClientCredentials,
            (false, true) => LoginFlow::Device,
            (false, false) => LoginFlow::Code,
        };
        let announce = |page: &str| {
            let scopes = login.scopes().join(" ");
            call.console
                .note("Signing in", &format!("at {}, for {}", login.issuer(), login.covers()));
            if !scopes.is_empty() {
                call.console.note("Asking for", &scopes);
            }
            call.console.note("Open", page);
        };
        let scopes = match self.flow.unwrap_or(usual) {
            LoginFlow::ClientCredentials => login.as_client().await?,
            LoginFlow::Device => {
                let device = login.device_code().await?;
                announce(device.page.as_str());
                call.console.note("User code", &device.user_code);
                login.await_device(device).await?
            }
            LoginFlow::Code => {
                let callback =
                    RedirectListener::listen(self.callback_port.unwrap_or_default()).await?;
                let request = login.code_request(callback.url.clone())?;
                announce(&request.page);
                let (request, query) = callback.answer(request).await?;
                login.redeem_code(&request, &query).await?
            }
        };
        let summary =
            json!({ "agent": login.covers(), "issuer": login.issuer(), "scopes": scopes });
        call.print(&summary, |text| {
            text.page.field("Signed in to", login.covers())?;
            text.page.field("Issuer", login.issuer())?;
            text.page.field("Scopes", scopes.join(" "))
        })
    }

    fn resolve(&self) -> Result<LoginOptions, ClientFailure> {
        let from = OptionSources::load(&self.options)?;
        let scopes = from.all("scope", &self.scope);
        let scopes = scopes.iter().flat_map(|given| given.text.split_whitespace());
        Ok(LoginOptions {
            issuer: from.text("issuer", &self.issuer)?,
            client_id: from.text("client-id", &self.client_id)?.unwrap_or("duta".to_owned()),
            client_secret: from.text("client-secret", &self.client_secret)?.map(Into::into),
            scopes: scopes.map(Into::into).collect(),
            resource: self.resource.clone(),
            audience: self.audience.clone(),
        })
    }
}

impl From<OAuthError> for ClientFailure {
    fn from(error: OAuthError) -> Self {
        ClientError::from(error).into()
    }
}
