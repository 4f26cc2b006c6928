//! The accounts that people connect at an API, so that a caller's calls are made as them.
//!
//! 1. A call whose caller has no account leaves its task waiting, with a link (`link.rs`).
//! 2. A person opens the link and signs in at the API's issuer (`sign_in.rs`). The tokens are
//!    encrypted (`cipher.rs`) and stored (`account.rs`), and the task goes on (`resume.rs`).
//! 3. Each later call reads its caller's token, which one replica refreshes for all (`token.rs`).
//!
//! All state is in the store's documents, so each step may happen on another replica.

mod account;
mod cipher;
mod error;
mod link;
mod provider;
mod resume;
mod sign_in;
mod token;
mod upkeep;

pub use account::{ACCOUNTS, Account, AccountState};
pub use cipher::EncryptionKeys;
pub use error::{AccountError, SignInError};
pub use link::{CALLBACK_PATH, LINK_PATH};
pub use provider::{AccountProvider, ProviderSettings};
pub use sign_in::{ConsentRequest, SignIn};
