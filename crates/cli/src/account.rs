//! `duta account`: the accounts that people have connected for callers.

use clap::Subcommand;
use duta_accounts::{ACCOUNTS, Account, AccountState};
use duta_engine::store::StoredDocument;
use duta_store::{Amendment, StoreLocation};
use serde_json::json;

use crate::documents::read_collection;
use crate::error::CommandError;
use crate::output::{Format, counted, note, say};
use crate::store_flags::{StoreFlags, caller_name};
use crate::terminal::one_line;

#[derive(Subcommand)]
pub(crate) enum AccountCommand {
    /// List the connected accounts, the newest first
    List {
        /// text, or json for a line each
        #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
        output: Format,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Stop using a caller's accounts, and revoke their tokens; the server may be running
    Revoke {
        /// An API key's name, or ISSUER#SUBJECT
        #[arg(value_parser = caller_name, required_unless_present = "all")]
        caller: Option<String>,
        /// Every caller's
        #[arg(long, conflicts_with = "caller")]
        all: bool,
        /// Only at this agent
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        #[command(flatten)]
        store: StoreFlags,
    },
}

pub(crate) async fn run(command: AccountCommand) -> Result<(), CommandError> {
    match command {
        AccountCommand::List { output, store } => {
            list(&store.location()?, output == Format::Json).await
        }
        AccountCommand::Revoke { caller, agent, store, .. } => {
            let is_meant = |account: &Account| {
                caller.as_ref().is_none_or(|caller| *caller == account.caller)
                    && agent.as_ref().is_none_or(|agent| *agent == account.agent)
            };
            revoke(&store.location()?, is_meant).await
        }
    }
}

async fn list(store: &StoreLocation, is_json: bool) -> Result<(), CommandError> {
    let accounts = accounts(store, |it| it.state != AccountState::Revoked).await?;
    if accounts.is_empty() {
        note("There are none.");
    }
    for (_, Account { caller, agent, issuer, scopes, connected_at, state, .. }) in accounts {
        say(match is_json {
            true => json!({
                "caller": caller,
                "agent": agent,
                "issuer": issuer,
                "scopes": scopes,
                "connectedAt": connected_at,
                "state": state,
            })
            .to_string(),
            false => {
                let (state, scopes) = (state.name(), scopes.join(" "));
                let line =
                    format!("{connected_at}  {state:9}  {caller}  {agent}  {issuer}  {scopes}");
                one_line(line.trim_end())
            }
        });
    }
    Ok(())
}

async fn revoke(
    store: &StoreLocation,
    is_meant: impl Fn(&Account) -> bool,
) -> Result<(), CommandError> {
    let (is_live, mut count) = (|it: &Account| it.state != AccountState::Revoked, 0);
    // An account that a server has refreshed meanwhile is found again in the next round.
    while let found @ [_, ..] = &mut *accounts(store, |it| is_live(it) && is_meant(it)).await? {
        for (StoredDocument { key, version, .. }, account) in found {
            account.state = AccountState::Revoked;
            let amendment = Amendment {
                replaced: vec![account.document(key, *version)],
                audit: account.audit_line("RevokeAccount", ""),
                ..Amendment::default()
            };
            count += u64::from(duta_store::amend(store, amendment).await?);
        }
    }
    if count == 0 {
        return Err("no such account is connected; `duta account list` shows them".into());
    }
    say(format_args!(
        "Revoked {}, which no call uses from now on. A running server also revokes the tokens at \
         their issuer, if that issuer has an endpoint for it.",
        counted(count, "account")
    ));
    Ok(())
}

/// Deletes the accounts of `caller` with their tokens, and returns how many there were.
pub(crate) async fn erase(store: &StoreLocation, caller: &str) -> Result<u64, CommandError> {
    let accounts = accounts(store, |account| account.caller == caller).await?;
    let deleted = Vec::from_iter(accounts.into_iter().map(|(document, _)| document.key));
    let count = deleted.len() as u64;
    if count > 0 {
        duta_store::amend(store, Amendment { deleted, ..Amendment::default() }).await?;
    }
    Ok(count)
}

async fn accounts(
    store: &StoreLocation,
    is_wanted: impl Fn(&Account) -> bool,
) -> Result<Vec<(StoredDocument, Account)>, CommandError> {
    let mut accounts = Vec::new();
    read_collection(store, ACCOUNTS, false, |document| {
        accounts.extend(Account::of(&document).filter(&is_wanted).map(|it| (document, it)));
        Ok(())
    })
    .await?;
    Ok(accounts)
}
