//! A database's URL, in the form that `psql` takes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::{CertificateCheck, TlsOptions};

/// The limit on connecting to each host.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Where a PostgreSQL database is, and how to sign in to it. It prints without its password.
#[derive(Clone)]
pub struct DatabaseUrl(Box<UrlParts>);

#[derive(Clone)]
struct UrlParts {
    config: Config,
    /// A copy of `config` for each host alone.
    hosts: Vec<Config>,
    tls: TlsOptions,
    data_dir: Option<PathBuf>,
}

/// Why text is not a database's URL. It does not repeat the text.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DatabaseUrlError(String);

impl DatabaseUrl {
    /// Names the data directory of one of its replicas. An operator's command then refuses a server
    /// that this replica knows to be an old primary.
    #[must_use]
    pub(crate) fn with_data_dir(mut self, directory: PathBuf) -> Self {
        self.0.data_dir = Some(directory);
        self
    }

    pub(super) fn data_dir(&self) -> Option<&Path> {
        self.0.data_dir.as_deref()
    }

    pub(super) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(super) fn hosts(&self) -> &[Config] {
        &self.0.hosts
    }

    /// A name that tells this URL's tables from any others, and has no password.
    pub(super) fn address(&self) -> String {
        let (user, options) = (self.config().get_user(), self.config().get_options());
        Vec::from_iter([Some(&*self.to_string()), user, options].into_iter().flatten()).join(" ")
    }

    pub(super) fn tls(&self) -> &TlsOptions {
        &self.0.tls
    }
}

impl FromStr for DatabaseUrl {
    type Err = DatabaseUrlError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wrong = |why: &str| DatabaseUrlError(format!("the database's URL {why}"));
        let form = "must look like postgres://USER:PASSWORD@HOST:5432/NAME";
        let Some(("postgres" | "postgresql", rest)) = text.trim().split_once("://") else {
            return Err(wrong(form));
        };
        // The split is at the last `@`, so that no part of a password can be taken for a host and
        // be shown.
        let (user, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        if user.split_once('?').is_some_and(|(_, options)| options.contains('=')) {
            return Err(wrong(
                "can be read two ways; in options and passwords, write @ as %40 and ? as %3F",
            ));
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let (mut tls, mut mode, mut others) = (TlsOptions::default(), SslMode::Prefer, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let path = || Some(PathBuf::from(&*percent_decode_str(value).decode_utf8_lossy()));
            match (key, value) {
                ("sslmode", "disable") => mode = SslMode::Disable,
                ("sslmode", "allow" | "prefer") => mode = SslMode::Prefer,
                ("sslmode", "require") => mode = SslMode::Require,
                ("sslmode", "verify-ca") => {
                    (mode, tls.check) = (SslMode::Require, CertificateCheck::Issuer)
                }
                ("sslmode", "verify-full") | ("sslrootcert", "system") => {
                    (mode, tls.check) = (SslMode::Require, CertificateCheck::IssuerAndName);
                }
                ("sslmode", _) => {
                    let modes = "disable, prefer, require, verify-ca or verify-full";
                    return Err(wrong(&format!("has an unknown sslmode; it can be {modes}")));
                }
                ("sslrootcert", _) => tls.roots = path(),
                ("sslcert", _) => tls.certificate = path(),
                ("sslkey", _) => tls.key = path(),
                _ => others.push(pair),
            }
        }
        let user = if user.is_empty() { String::new() } else { user.replace('@', "%40") + "@" };
        let (hosts, name) = place.split_once('/').unwrap_or((place, ""));
        let config_for = |hosts: &str| {
            let plain = format!("postgres://{user}{hosts}/{name}?{}", others.join("&"));
            driver_config(&plain, mode).map_err(|cause| wrong(&format!("{form}: {cause}")))
        };
        let config = config_for(hosts)?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(wrong(&format!("names no host; it {form}")));
        }
        // Each `hostaddr` belongs to the host in its position, so those stay together.
        let hosts = match config.get_hostaddrs() {
            [] => hosts.split(',').map(config_for).collect::<Result<_, _>>()?,
            _ => vec![config.clone()],
        };
        Ok(Self(Box::new(UrlParts { config, hosts, tls, data_dir: None })))
    }
}

fn driver_config(url: &str, mode: SslMode) -> Result<Config, String> {
    let mut config: Config = url.parse().map_err(|error: tokio_postgres::Error| {
        // The cause names an option and never its value, so it is safe to show.
        std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default()
    })?;
    if config.get_application_name().is_none() {
        config.application_name("duta");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    config.ssl_mode(mode);
    Ok(config)
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = self.config();
        let port = |index| config.get_ports().get(index).or(config.get_ports().first());
        let place = |(index, host): (usize, &Host)| match host {
            Host::Tcp(name) => format!("{name}:{}", port(index).unwrap_or(&5432)),
            Host::Unix(folder) => folder.display().to_string(),
        };
        let hosts: Vec<_> = config.get_hosts().iter().enumerate().map(place).collect();
        write!(f, "postgres://{}/{}", hosts.join(","), config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DatabaseUrl({self})")
    }
}
