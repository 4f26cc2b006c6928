//! `duta key`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::Subcommand;
use duta::ApiKey;
use duta_server::Operator;
use duta_store::{Database, DatabaseUrl, StoreLocation};
use duta_trust::{JwkSet, KeyFile, KeyPurpose, Keyring, KeyringSource, SigningKey, text_file};
use sha2::{Digest, Sha256};

use crate::error::CommandError;
use crate::output::{note, say};
use crate::store_flags::StoreFlags;

/// Replicas read the keys once a second, and are to have the new ones when the command ends.
const REPLICAS_FOLLOW: Duration = Duration::from_millis(1500);

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Make an API key, and print it with the table to add to the configuration
    Create {
        /// The name of the caller that it signs in
        caller: String,
        /// A scope to grant; repeatable
        #[arg(long = "scope", value_name = "SCOPE")]
        scopes: Vec<String>,
        /// Make an operator's token for the admin listener instead, under that name
        #[arg(long, conflicts_with = "scopes")]
        operator: bool,
    },
    /// Print the key directory for a key that signs requests, to publish or to hand to a partner
    Directory {
        /// The PEM file of an Ed25519 private key
        file: PathBuf,
    },
    /// Replace the keys that sign cards, webhooks, the audit trail and DNS key proofs; a running server follows at once
    Rotate {
        /// How long the old keys stay published and vouch for the new; 0 withdraws them now
        #[arg(long, value_name = "DURATION", default_value = "30days", value_parser = humantime::parse_duration)]
        overlap: Duration,
        #[command(flatten)]
        store: StoreFlags,
    },
}

pub(crate) async fn run(command: KeyCommand) -> Result<(), CommandError> {
    match command {
        KeyCommand::Create { caller, operator: true, .. } => create_for_operator(&caller),
        KeyCommand::Create { caller, scopes, .. } => create(&caller, scopes),
        KeyCommand::Directory { file } => directory(&file),
        KeyCommand::Rotate { overlap, store } => rotate(&store.location()?, overlap).await,
    }
}

/// The keys that a server signs with. A data directory that has none gets new ones.
pub(crate) async fn keyring(location: &StoreLocation) -> Result<Arc<Keyring>, CommandError> {
    match location {
        StoreLocation::Directory(directory) => {
            if !KeyFile::exists(directory) {
                note(format_args!("Making new keys in {}", directory.display()));
            }
            Ok(KeyFile::open(directory)?.keyring())
        }
        StoreLocation::Database(url) => Ok(change_shared(url, |_| {}).await?.into()),
    }
}

async fn change_shared(
    url: &DatabaseUrl,
    change: impl FnOnce(&mut Keyring),
) -> Result<Keyring, CommandError> {
    Ok(Database::existing(url).await?.keys(None, change).await?)
}

async fn rotate(location: &StoreLocation, overlap: Duration) -> Result<(), CommandError> {
    let keys = match location {
        StoreLocation::Directory(directory) if !KeyFile::exists(directory) => {
            let fix = "a server makes them at its first start. Name its --config or --data-dir";
            return Err(format!("there are no keys in {}; {fix}", directory.display()).into());
        }
        StoreLocation::Directory(directory) => KeyFile::rotate(directory, overlap)?,
        StoreLocation::Database(url) => {
            let keys = change_shared(url, |keys| keys.rotate(SystemTime::now(), overlap)).await?;
            tokio::time::sleep(REPLICAS_FOLLOW).await;
            keys
        }
    };
    for purpose in KeyPurpose::ALL {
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
fn create(caller: &str, scopes: Vec<String>) -> Result<(), CommandError> {
    let key = ApiKey::generate();
    let digest = duta_server::check_api_key(&ApiKey::new(caller, &key))?;
    say(format_args!(
        "{key}\n\n\
         # The line above is the key, for {caller} to send as X-API-Key or as a bearer token. It is\n\
         # not shown again. Add this table, which holds only its digest, to duta.toml.\n\
         [[auth.api_keys]]\n\
         caller = \"{caller}\"\n\
         sha256 = \"{}\"\n\
         scopes = {}",
        hex::encode(digest),
        toml::Value::from(scopes),
    ));
    Ok(())
}

fn create_for_operator(name: &str) -> Result<(), CommandError> {
    Operator::check_name(name)?;
    let token = ApiKey::generate();
    say(format_args!(
        "{token}\n\n\
         # The line above is the token, for {name} to sign in to the console with, or to put in\n\
         # DUTA_ADMIN_TOKEN. It is not shown again. Add this table, which holds only its digest, to duta.toml.\n\
         [[operators]]\n\
         name = \"{name}\"\n\
         sha256 = \"{}\"",
        hex::encode(Sha256::digest(&token)),
    ));
    Ok(())
}

fn directory(file: &Path) -> Result<(), CommandError> {
    let pem = text_file::read_pem(file)
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let key = SigningKey::from_pem(&pem).ok_or_else(|| {
        let fix = "make one with `openssl genpkey -algorithm ed25519`";
        format!("{} holds no Ed25519 key; {fix}", file.display())
    })?;
    say(serde_json::json!(JwkSet { keys: vec![key.public().clone()] }));
    Ok(())
}
