//! `duta payment`: the record of payments, and the evidence of a purchase.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Subcommand, ValueEnum};
use duta_pay::evidence::{EVIDENCE, EvidenceBundle, EvidenceFindings};
use duta_pay::ledger::{self, PAYMENTS, Payment, PaymentState};
use duta_store::{Amendment, StoreLocation};

use crate::audit::pins;
use crate::documents::read_collection;
use crate::error::CommandError;
use crate::input::read_json;
use crate::output::{Format, note, say};
use crate::store_flags::StoreFlags;
use crate::terminal::one_line;

#[derive(Subcommand)]
pub(crate) enum PaymentCommand {
    /// List x402 payments and AP2 purchases, the newest first
    List {
        /// Only those that want a look: work that is not paid for, and outcomes that are not known
        #[arg(long)]
        open: bool,
        /// text, or json for a line each
        #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
        output: Format,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Decide on a payment that wants a look; the server may be running
    Resolve {
        /// The payment's id
        id: String,
        /// What has become of it
        decision: Decision,
        /// The transaction that paid or refunded it
        #[arg(long, value_name = "HASH")]
        transaction: Option<String>,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Print the evidence of an AP2 purchase: its checkout, mandates, receipts and audit records
    Export {
        /// The purchase's id, which starts with ap2-
        id: String,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Check such evidence, with no server, and say who authorised what
    Verify {
        /// The export, or - for stdin
        file: PathBuf,
        /// A key that you trust: its id, or a file with its JWK or JWK set; repeatable. With any, the
        /// merchant's and the user's must be among them
        #[arg(long = "key", value_name = "ID|FILE", allow_hyphen_values = true)]
        keys: Vec<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Decision {
    /// The money has arrived: the buyer gets the result, and owes nothing
    Paid,
    /// It has not, and no longer can: the buyer is asked to pay again
    Unpaid,
    /// Nothing more is asked: the buyer gets any result, and owes nothing
    Waived,
    /// You have paid it back
    Refunded,
}

pub(crate) async fn run(command: PaymentCommand) -> Result<(), CommandError> {
    match command {
        PaymentCommand::List { open, output, store } => {
            list(&store.location()?, open, output == Format::Json).await
        }
        PaymentCommand::Resolve { id, decision, transaction, store } => {
            resolve(&store.location()?, &id, decision, transaction.as_deref()).await
        }
        PaymentCommand::Export { id, store } => export(&store.location()?, &id).await,
        PaymentCommand::Verify { file, keys } => verify(&file, &pins(&keys)?),
    }
}

async fn list(store: &StoreLocation, only_open: bool, is_json: bool) -> Result<(), CommandError> {
    let mut is_empty = true;
    read_collection(store, PAYMENTS, only_open, |entry| {
        let payment = Payment::of(&entry)?;
        let sum = payment.sum();
        let Payment { id, time, state, skill, task_id, caller, payer, reference, reason, .. } =
            payment;
        let line = format!(
            "{time}  {:11}  {id}  {sum}  from {payer} ({caller})  for {skill}, task {task_id}  {reference} {reason}",
            state.name()
        );
        say(if is_json { entry.json } else { one_line(line.trim_end()) });
        is_empty = false;
        Ok(())
    })
    .await?;
    if is_empty {
        note("There are none.");
    } else if only_open && !is_json {
        note("Decide on one with `duta payment resolve ID DECISION`.");
    }
    Ok(())
}

async fn resolve(
    store: &StoreLocation,
    id: &str,
    decision: Decision,
    transaction: Option<&str>,
) -> Result<(), CommandError> {
    let state = match decision {
        Decision::Paid => PaymentState::Paid,
        Decision::Unpaid => PaymentState::Unpaid,
        Decision::Waived => PaymentState::Waived,
        Decision::Refunded => PaymentState::Refunded,
    };
    loop {
        let entry = duta_store::document(store, &ledger::key(PAYMENTS, id)).await?;
        let entry = entry
            .ok_or_else(|| format!("{store} has no payment {id:?}; see `duta payment list`"))?;
        let mut payment = Payment::of(&entry)?;
        let audit = payment.resolve(state, transaction)?;
        let replaced = vec![payment.replacing(&entry)];
        let amendment = Amendment { replaced, audit, ..Amendment::default() };
        if duta_store::amend(store, amendment).await? {
            say(format_args!("{id} is now {}.", state.name()));
            return Ok(());
        }
    }
}

async fn export(store: &StoreLocation, id: &str) -> Result<(), CommandError> {
    let entry = duta_store::document(store, &ledger::key(EVIDENCE, id)).await?;
    let entry = entry
        .ok_or_else(|| format!("{store} has no AP2 purchase {id:?}; see `duta payment list`"))?;
    let mut bundle =
        EvidenceBundle::of_document(&entry.json).map_err(|why| format!("{id}: {why}"))?;
    let exported = duta_store::export_audit(store, bundle.filter(), |line| {
        bundle.audit.push(String::from_utf8_lossy(line).into_owned());
        Ok(())
    });
    exported.await?;
    let written = writeln!(std::io::stdout(), "{:#}", serde_json::json!(bundle));
    written.map_err(|why| format!("cannot write the export: {why}").into())
}

fn verify(file: &Path, pins: &[String]) -> Result<(), CommandError> {
    let fails = |why: &dyn std::fmt::Display| {
        one_line(&format!("{} does not verify: {why}", file.display()))
    };
    let found = EvidenceBundle::of_json(&read_json(file)?).and_then(|bundle| bundle.verify(pins));
    let EvidenceFindings { account, keys } = found.map_err(|why| fails(&why))?;
    let unpinned = Vec::from_iter(keys.iter().filter(|(_, key)| !pins.contains(key)));
    if let Some((role, key)) =
        unpinned.iter().find(|(role, _)| !pins.is_empty() && *role != "audit")
    {
        let why = format!("its {role}'s key, {key}, is none that --key names");
        return Err(fails(&why).into());
    }
    say("Verified.");
    account.iter().for_each(|sentence| say(one_line(sentence)));
    say("\nThis does not prove:");
    for (role, key) in unpinned {
        say(format_args!(
            "- whose the {role} key {key} is. Anyone can make a key: name those that you trust with --key."
        ));
    }
    say("- that money moved or goods came, or what else was bought with the same open mandates.");
    Ok(())
}
