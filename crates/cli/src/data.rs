//! `duta backup`, `restore`, `migrate` and `erase`, and how an operator's command finds a server's store.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use duta_store::{DatabaseUrl, Location};
use duta_trust::gitignore::ignore_file;

use crate::config::{Config, FILE_NAME};
use crate::erase::Erasure;
use crate::loss;
use crate::problem::{Problem, note, say};

pub(crate) const KEEP_IT_SAFE: &str =
    "It holds the server's private keys and its callers' content: keep it safe.";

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
    /// Let a stopped server go on with a store that is gone or has lost commits, or with an old primary
    AcceptLoss(StoreFlags),
    /// Copy a stopped server's SQLite store, whole, to an empty PostgreSQL database
    Migrate(StoreFlags),
    /// Remove all of a caller's tasks and their content, for good; the server may be running
    Erase {
        /// An API key's name, ISSUER#SUBJECT, local, front, console or anonymous
        #[arg(long, value_name = "NAME", value_parser = caller_name)]
        caller: String,
        /// Also remove the caller from payments, evidence, quotas and the audit trail
        #[arg(long)]
        everything: bool,
        /// Do not write the database's files anew, which holds up a server and leaves no remains
        #[arg(long)]
        no_rewrite: bool,
        #[command(flatten)]
        store: StoreFlags,
    },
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
        if database.is_none() && self.resolve(true).is_ok_and(|(_, served)| served.is_some()) {
            note(format_args!(
                "warning: this is the SQLite store in {}, but {FILE_NAME} names a database. \
                 For that one, add --config {FILE_NAME}",
                directory.display()
            ));
        }
        Ok(location(directory, database))
    }

    fn resolve(&self, may_assume_config: bool) -> Result<(PathBuf, Option<DatabaseUrl>), Problem> {
        let mut keys = vec!["data_dir"];
        keys.extend(self.database.is_none().then_some("database"));
        let config = match self.config.is_some() || may_assume_config {
            true => Config::for_operator(&keys, self.config.as_deref())?,
            false => Config::default(),
        };
        let directory = self.data_dir.clone().unwrap_or_else(|| config.data_dir().to_owned());
        let database = self.database.as_deref().map(database_flag).transpose()?;
        Ok((directory, database.or(config.database.map(|url| url.0))))
    }
}

/// Where a server with these settings keeps its store.
pub(crate) fn location(data_dir: PathBuf, database: Option<DatabaseUrl>) -> Location {
    match database {
        Some(url) => Location::Database(url.with_data_dir(data_dir)),
        None => Location::Directory(data_dir),
    }
}

/// Read here and not by clap, whose error would repeat the password.
pub(crate) fn database_flag(text: &str) -> Result<DatabaseUrl, Problem> {
    text.parse().map_err(|why| format!("--database: {why}").into())
}

/// A caller's name as the store has it. A bare one is that of an API key.
pub(crate) fn caller_name(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("it is empty"),
        "local" | "front" | "console" | "anonymous" => Ok(text.to_owned()),
        _ if text.starts_with("key:") || text.contains('#') => Ok(text.to_owned()),
        _ => Ok(format!("key:{text}")),
    }
}

pub(crate) async fn run(command: Command) -> Result<(), Problem> {
    let (copied, to, advice) = match command {
        Command::Erase { caller, everything, no_rewrite, store } => {
            let left_over = store.resolve(true).map(|(directory, _)| directory.join("duta.db"));
            let store = store.location()?;
            if let (Location::Database(_), Ok(file)) = (&store, left_over)
                && file.exists()
            {
                note(format_args!(
                    "warning: {} may hold the same tasks; delete it",
                    file.display()
                ));
            }
            return Erasure { store: &store, caller: &caller, everything, rewrites: !no_rewrite }
                .run()
                .await;
        }
        Command::AcceptLoss(store) => {
            // It is the data directory that remembers, so one that is named may be a replica's.
            let (directory, database) = store.resolve(true)?;
            return loss::accept(&directory, database.as_ref()).await;
        }
        Command::Backup { file, store } => {
            let from = store.location()?;
            loss::salvage_if_damaged(&from, &file).await?;
            let copied = duta_store::backup(&from, &file).await;
            (copied.inspect(|_| ignore_file(&file)), file.display().to_string(), KEEP_IT_SAFE)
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
            let advice = "Serve from the database now. The SQLite file is unchanged but retired, and can go.";
            (duta_store::migrate(&directory, &to).await, to.to_string(), advice)
        }
    };
    let tasks = copied.map_err(|error| error.to_string())?;
    say(format_args!("Copied {} to {to}.\n{advice}", count(tasks)));
    Ok(())
}

pub(crate) fn count(tasks: u64) -> String {
    format!("{tasks} task{}", if tasks == 1 { "" } else { "s" })
}

/// Any other error for an argument that is out of place would repeat it, password and all.
pub(crate) fn check_urls_have_their_flag() -> Result<(), Problem> {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let commands = "serve backup restore accept-loss migrate erase audit key approval payment card";
    let is_url = |word: &str| word.starts_with("postgres://") || word.starts_with("postgresql://");
    match words.get(1).is_some_and(|command| commands.split(' ').any(|it| it == command))
        && words.windows(2).any(|pair| pair[0] != "--database" && is_url(&pair[1]))
    {
        true => Err("a database's URL goes after --database".into()),
        false => Ok(()),
    }
}
