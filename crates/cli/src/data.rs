//! `duta backup`, `restore` and `migrate`, and how an operator's command finds a server's store.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use duta_store::{DatabaseUrl, Location};

use crate::config::{Config, FILE_NAME};
use crate::problem::{Problem, say};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Copy the tasks and keys to a new file, as they are at one moment; the server may be running
    Backup {
        /// The file to write
        file: PathBuf,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Fill an empty data directory or database from a backup
    Restore {
        /// The backup
        file: PathBuf,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Copy a stopped server's SQLite store, whole, to an empty PostgreSQL database
    Migrate(StoreFlags),
}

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
    pub(crate) fn location(&self) -> Result<Location, Problem> {
        // A data directory that is named alone is meant, whatever ./duta.toml says.
        let (directory, database) = self.resolve(self.data_dir.is_none())?;
        Ok(database.map_or(Location::Directory(directory), Location::Database))
    }

    fn resolve(&self, may_assume_config: bool) -> Result<(PathBuf, Option<DatabaseUrl>), Problem> {
        let assumed = Some(Path::new(FILE_NAME)).filter(|it| may_assume_config && it.exists());
        let mut keys = vec!["data_dir"];
        keys.extend(self.database.is_none().then_some("database"));
        let config = self.config.as_deref().or(assumed).map(|path| Config::only(&keys, path));
        let config = config.transpose()?.unwrap_or_default();
        let directory = self.data_dir.clone().or(config.data_dir).unwrap_or(".duta".into());
        let database = self.database.as_deref().map(database_flag).transpose()?;
        Ok((directory, database.or(config.database.map(|url| url.0))))
    }
}

/// Read here and not by clap, whose error would repeat the password.
pub(crate) fn database_flag(text: &str) -> Result<DatabaseUrl, Problem> {
    text.parse().map_err(|why| format!("--database: {why}").into())
}

pub(crate) async fn run(command: Command) -> Result<(), Problem> {
    let (copied, to, advice) = match command {
        Command::Backup { file, store } => {
            let advice =
                "It holds the server's private keys and its callers' content: keep it safe.";
            (
                duta_store::backup(&store.location()?, &file).await,
                file.display().to_string(),
                advice,
            )
        }
        Command::Restore { file, store } => {
            let to = store.location()?;
            let advice = "Work that was done after the backup is unknown to it, and a repeated \
                          message may do it again.";
            (duta_store::restore(&file, &to).await, to.to_string(), advice)
        }
        Command::Migrate(store) => {
            let (directory, database) = store.resolve(true)?;
            let to =
                database.ok_or("name the database, with --database or in the configuration")?;
            let advice = "Serve from the database now. The SQLite file is unchanged, and can go.";
            (duta_store::migrate(&directory, &to).await, to.to_string(), advice)
        }
    };
    let tasks = copied.map_err(|error| error.to_string())?;
    say(format_args!(
        "Copied {tasks} task{} to {to}.\n{advice}",
        if tasks == 1 { "" } else { "s" }
    ));
    Ok(())
}
