//! `duta key`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Subcommand;
use duta::ApiKey;
use duta_trust::{JwkSet, KeyFile, Purpose, SigningKey};

use crate::config::{Config, FILE_NAME};
use crate::problem::{Problem, say};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make an API key, and print it with the table to add to the configuration
    Create {
        /// The name of the caller that it signs in
        caller: String,
        /// A scope to grant; repeatable
        #[arg(long = "scope", value_name = "SCOPE")]
        scopes: Vec<String>,
    },
    /// Print the key directory for a key that signs requests, to publish or to hand to a partner
    Directory {
        /// The PEM file of an Ed25519 private key
        file: PathBuf,
    },
    /// Replace the keys that sign cards and webhooks; a running server follows at once
    Rotate {
        /// How long the old keys stay published and vouch for the new; 0 withdraws them now
        #[arg(long, value_name = "DURATION", default_value = "30days", value_parser = humantime::parse_duration)]
        overlap: Duration,
        #[command(flatten)]
        data_dir: DataDir,
    },
}

/// Where a server keeps its keys.
#[derive(clap::Args)]
pub(crate) struct DataDir {
    /// The server's configuration [default: ./duta.toml, if there is one]
    #[arg(long, value_name = "CONFIG")]
    config: Option<PathBuf>,
    /// Its data directory [default: the configuration's, or .duta]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl DataDir {
    pub(crate) fn resolve(&self) -> Result<PathBuf, Problem> {
        let config = self.config.as_deref().or(Some(Path::new(FILE_NAME)).filter(|it| it.exists()));
        match (&self.data_dir, config) {
            (Some(directory), _) => Ok(directory.clone()),
            (None, Some(config)) => Config::data_dir_of(config),
            (None, None) => Ok(".duta".into()),
        }
    }
}

pub(crate) fn run(command: Command) -> Result<(), Problem> {
    match command {
        Command::Create { caller, scopes } => create(&caller, scopes),
        Command::Directory { file } => directory(&file),
        Command::Rotate { overlap, data_dir } => rotate(&data_dir.resolve()?, overlap),
    }
}

fn rotate(directory: &Path, overlap: Duration) -> Result<(), Problem> {
    if !KeyFile::exists(directory) {
        let fix = "a server makes them at its first start. Name its --config or --data-dir";
        return Err(format!("there are no keys in {}; {fix}", directory.display()).into());
    }
    let keys = KeyFile::rotate(directory, overlap).map_err(|error| error.to_string())?;
    for purpose in Purpose::ALL {
        say(format_args!("New {} key: {}", purpose.name(), keys.current(purpose).public().id()));
    }
    match overlap.as_secs() {
        0 => say("The old keys are withdrawn. Partners who pinned one must accept the new key."),
        _ => say(format_args!(
            "The old keys overlap for {}. Contacts who call in that time follow by themselves.",
            humantime::format_duration(overlap)
        )),
    }
    Ok(())
}

/// Nothing is stored: the configuration gets the digest, and the caller gets the key.
fn create(caller: &str, scopes: Vec<String>) -> Result<(), Problem> {
    let key = ApiKey::generate();
    let digest = ApiKey::new(caller, &key).check().map_err(|error| error.to_string())?;
    say(format_args!(
        "{key}\n\n\
         # The line above is the key, for {caller} to send as X-API-Key or as a bearer token. It is\n\
         # not shown again. Add this table, which holds only its digest, to duta.toml and restart.\n\
         [[auth.api_keys]]\n\
         caller = \"{caller}\"\n\
         sha256 = \"{}\"\n\
         scopes = {}",
        hex::encode(digest),
        toml::Value::from(scopes),
    ));
    Ok(())
}

fn directory(file: &Path) -> Result<(), Problem> {
    let pem =
        std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let key = SigningKey::from_pem(&pem).ok_or_else(|| {
        format!(
            "{} holds no Ed25519 key; make one with `openssl genpkey -algorithm ed25519`",
            file.display()
        )
    })?;
    say(serde_json::json!(JwkSet { keys: vec![key.public().clone()] }));
    Ok(())
}
