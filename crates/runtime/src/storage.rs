//! Chooses and opens a server's store.

use std::path::Path;
use std::sync::Arc;

use duta_engine::Store;
use duta_store::Sqlite;
use duta_trust::KeyringSource;

use crate::ServerError;

/// Where a server keeps its tasks and keys.
pub(crate) enum Storage {
    /// SQLite, in the data directory.
    DataDirectory,
    /// SQLite, in memory.
    Memory,
    #[cfg(feature = "postgres")]
    Postgres(Box<duta_store::DatabaseUrl>),
}

impl Storage {
    /// Whether other replicas may use the same store, and the same data directory.
    pub(crate) fn is_shared(&self) -> bool {
        !matches!(self, Self::DataDirectory | Self::Memory)
    }

    pub(crate) async fn open(
        &self,
        data_dir: &Path,
    ) -> Result<(Arc<dyn Store>, Arc<dyn KeyringSource>), ServerError> {
        let store = match self {
            Self::DataDirectory => {
                let directory = data_dir.to_owned();
                let opened = tokio::task::spawn_blocking(move || Sqlite::open(&directory));
                opened.await.map_err(|error| ServerError::Recovery(error.to_string()))??
            }
            Self::Memory => Sqlite::in_memory()?,
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => {
                let store = duta_store::Postgres::open_with(url, data_dir).await?;
                let keys = store.keys();
                return Ok((Arc::new(store), keys));
            }
        };
        let keys = store.keys();
        Ok((Arc::new(store), keys))
    }
}
