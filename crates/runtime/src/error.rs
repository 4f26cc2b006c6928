//! Why a server did not start.

use std::io;

use duta_server::SettingsError;
use duta_store::OpenError;
use duta_trust::KeyringError;

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// Its settings are wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// It cannot listen where it was told to.
    #[error("cannot listen on {address}: {error}")]
    Listen {
        /// The address, as it was given.
        address: String,
        /// The cause.
        error: io::Error,
    },
    /// Its data directory or database cannot be used.
    #[error(transparent)]
    Store(#[from] OpenError),
    /// Its keys cannot be used.
    #[error(transparent)]
    Keys(#[from] KeyringError),
    /// One of its agents cannot use what is in the store.
    #[error("{0}")]
    Agent(String),
    /// It cannot set up its outbound connections.
    #[error("{0}")]
    Outbound(String),
    /// The tasks that were running when it last stopped cannot be read.
    #[error("cannot read the stored tasks: {0}")]
    Recovery(String),
    /// It cannot catch the signals that stop it.
    #[error("cannot catch signals: {0}")]
    Signals(io::Error),
}
