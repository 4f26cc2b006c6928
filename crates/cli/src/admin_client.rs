//! Calls a running server's admin listener, for the commands that need one.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use duta_net::{Connector, Egress, NetError, Request, UrlSource};
use duta_server::AdminAccess;
use duta_types::{Error, ErrorJson};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use serde_json::Value;
use url::Url;

use crate::config_file::read_keys;
use crate::error::CommandError;

const TOKEN_VARIABLE: &str = "DUTA_ADMIN_TOKEN";
const DAMAGED: &str = "admin.json is damaged; delete it, and restart the server";
const UNREAD_FILE: &str = "A running server keeps its last configuration, with all of its keys. \
                           To reach it without this file, name its --data-dir, which is usually .duta";
const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub(crate) struct AdminListenerFlags {
    /// The server's configuration [default: ./duta.toml, if there is one]
    #[arg(long, global = true, value_name = "CONFIG")]
    config: Option<PathBuf>,
    /// Its data directory [default: the configuration's, or .duta]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Its admin listener, in place of the one in admin.json; needs your token in DUTA_ADMIN_TOKEN
    #[arg(long, global = true, value_name = "URL", conflicts_with_all = ["config", "data_dir"])]
    admin_url: Option<Url>,
}

pub(crate) struct AdminClient {
    /// Every listener that may be running, the likeliest first.
    urls: Vec<Url>,
    authorization: HeaderValue,
    /// Where the token is from, for an error to say.
    token_source: &'static str,
    timeout: Duration,
}

impl AdminListenerFlags {
    /// A client with the operator's own token, or else with the one in `admin.json`.
    pub(crate) fn client(self) -> Result<AdminClient, CommandError> {
        let own = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty());
        let token_source = if own.is_some() { TOKEN_VARIABLE } else { "admin.json" };
        let (urls, token) = match (&self.admin_url, own) {
            (Some(url), Some(token)) => (vec![url.clone()], token),
            (Some(_), None) => {
                return Err(format!("--admin-url needs your token in {TOKEN_VARIABLE}").into());
            }
            (None, own) => {
                let access = self.access()?;
                let urls = access.urls().map(|url| url.parse()).collect::<Result<_, _>>();
                (urls.map_err(|_| DAMAGED)?, own.unwrap_or(access.token))
            }
        };
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| "the admin token has a character that no token has")?;
        authorization.set_sensitive(true);
        Ok(AdminClient { urls, authorization, token_source, timeout: TIMEOUT })
    }

    fn access(self) -> Result<AdminAccess, CommandError> {
        let directory = match self.data_dir {
            Some(directory) => directory,
            None => {
                let config = read_keys(&["data_dir"], self.config.as_deref());
                let config = config.map_err(|error| format!("{}\n{UNREAD_FILE}", error.text))?;
                config.data_dir().to_owned()
            }
        };
        Ok(AdminAccess::read(&directory).map_err(|error| {
            format!(
                "cannot read admin.json in {}: {error}. Is the server running, with `admin` set? \
                 If it is elsewhere, name its --config, --data-dir or --admin-url",
                directory.display()
            )
        })?)
    }
}

impl AdminClient {
    pub(crate) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Posts `body` to the route with these segments, or with no body gets it. Returns the reply.
    pub(crate) async fn call(&self, path: &[&str], body: Option<Value>) -> Result<String, String> {
        let mut answer = Err(DAMAGED.to_owned());
        for base in &self.urls {
            let mut url = base.clone();
            let segments = url.path_segments_mut();
            segments.map_err(|()| format!("{base} is no HTTP URL"))?.pop_if_empty().extend(path);
            let request = match &body {
                Some(body) => Request::new(Method::POST, url).body(body.to_string()),
                None => Request::get(url),
            };
            let request = request
                .header(AUTHORIZATION, self.authorization.clone())
                .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
                .timeout(self.timeout);
            let asking = async {
                let reply =
                    Connector::new(Egress::default())?.send(request, UrlSource::Operator).await?;
                Ok::<_, NetError>((reply.status(), reply.bytes(usize::MAX).await?))
            };
            answer = asking.await.map_err(|error| format!("{error}. Is the server running?"));
            if answer.is_ok() {
                break;
            }
        }
        let (status, body) = answer?;
        if status.is_success() {
            return Ok(String::from_utf8_lossy(&body).into_owned());
        }
        if status == StatusCode::UNAUTHORIZED {
            return Err(format!("the server does not accept the token in {}", self.token_source));
        }
        let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
        Err(Error::from_peer(&refusal["error"], status.as_u16()).to_string())
    }
}
