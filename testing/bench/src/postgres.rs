//! The PostgreSQL that `scripts/postgres` has started, and empty databases in it.

use std::fs::read_to_string;
use std::path::Path;

use anyhow::Context;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::process::Process;

pub(crate) struct Postgres {
    pub(crate) process: Process,
    url: String,
}

impl Postgres {
    pub(crate) fn find(directory: &Path) -> anyhow::Result<Self> {
        let first_line = |file| {
            let text = read_to_string(directory.join(file))
                .with_context(|| format!("no PostgreSQL is running in {}", directory.display()))?;
            anyhow::Ok(text.lines().next().unwrap_or_default().to_owned())
        };
        let process = Process(first_line("data/postmaster.pid")?.parse()?);
        Ok(Self { process, url: first_line("url")? })
    }

    /// Its version, and the settings that decide what a commit costs.
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn describe(&self) -> anyhow::Result<String> {
        let query = "SELECT format('PostgreSQL is %s, with fsync %s and synchronous_commit %s.',
            current_setting('server_version'), current_setting('fsync'),
            current_setting('synchronous_commit'))";
        let mut connection = PgConnection::connect(&self.url).await?;
        let description = sqlx::query_scalar(query).fetch_one(&mut connection).await?;
        connection.close().await?;
        Ok(description)
    }

    /// Returns the URL of a new database.
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn empty_database(&self) -> anyhow::Result<String> {
        let name = format!("bench_{:016x}", fastrand::u64(..));
        let mut connection = PgConnection::connect(&self.url).await?;
        // The checkpoint leaves no work to write out the pages of the one before.
        for statement in [format!("CREATE DATABASE {name}"), "CHECKPOINT".to_owned()] {
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
        }
        connection.close().await?;
        Ok(format!("{}/{name}", self.url.rsplit_once('/').context("an odd URL")?.0))
    }
}
