//! `duta key`.

use clap::Subcommand;
use duta::ApiKey;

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
}

/// Nothing is stored: the configuration gets the digest, and the caller gets the key.
pub(crate) fn run(Command::Create { caller, scopes }: Command) -> Result<(), Problem> {
    let key = ApiKey::generate();
    let digest = ApiKey::new(&caller, &key).check().map_err(|error| error.to_string())?;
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
