//! How an operator's command finds a server's store, and names a caller in it.

use std::path::PathBuf;

use clap::Args;
use duta_config::file::Config;
use duta_store::{DatabaseUrl, StoreLocation};

use crate::config_file::{FILE_NAME, read_keys};
use crate::error::CommandError;
use crate::output::note;

#[derive(Args)]
pub(crate) struct StoreFlags {
    /// The server's configuration [default: ./duta.toml, if there is one]
    #[arg(long, value_name = "CONFIG")]
    config: Option<PathBuf>,
    /// Its data directory [default: the configuration's, or .duta]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Its PostgreSQL database [default: the configuration's, if any]
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

impl StoreFlags {
    pub(crate) fn location(&self) -> Result<StoreLocation, CommandError> {
        // A data directory that is named alone is meant, whatever ./duta.toml says.
        let (directory, database) = self.resolve(self.data_dir.is_none())?;
        if database.is_none() && self.resolve(true).is_ok_and(|(_, served)| served.is_some()) {
            note(format_args!(
                "warning: this is the SQLite store in {}, but {FILE_NAME} names a database. \
                 For that one, add --config {FILE_NAME}",
                directory.display()
            ));
        }
        Ok(StoreLocation::new(directory, database))
    }

    pub(crate) fn resolve(
        &self,
        may_assume_config: bool,
    ) -> Result<(PathBuf, Option<DatabaseUrl>), CommandError> {
        let mut keys = vec!["data_dir"];
        keys.extend(self.database.is_none().then_some("database"));
        let config = match self.config.is_some() || may_assume_config {
            true => read_keys(&keys, self.config.as_deref())?,
            false => Config::default(),
        };
        let directory = self.data_dir.clone().unwrap_or_else(|| config.data_dir().to_owned());
        let database = self.database.as_deref().map(database_flag).transpose()?;
        Ok((directory, database.or(config.database.map(|url| url.0))))
    }
}

/// Read here and not by clap, whose error would repeat the password.
pub(crate) fn database_flag(text: &str) -> Result<DatabaseUrl, CommandError> {
    text.parse().map_err(|why| format!("--database: {why}").into())
}

/// A caller's name as the store has it. A bare one is that of an API key.
pub(crate) fn caller_name(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("it is empty"),
        _ => Ok(duta_engine::caller_name(text)),
    }
}

/// Any other error for an argument that is out of place would repeat it, password and all.
pub(crate) fn check_urls_have_their_flag() -> Result<(), CommandError> {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let commands = "serve backup restore accept-loss migrate erase audit key admin approval account payment card";
    let is_url = |word: &str| word.starts_with("postgres://") || word.starts_with("postgresql://");
    match words.get(1).is_some_and(|command| commands.split(' ').any(|it| it == command))
        && words.windows(2).any(|pair| pair[0] != "--database" && is_url(&pair[1]))
    {
        true => Err("a database's URL goes after --database".into()),
        false => Ok(()),
    }
}
