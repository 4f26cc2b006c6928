//! `duta erase`: a caller's tasks, the work that they had started elsewhere, and on request its name.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use duta_engine::ErasedTask;
use duta_engine::store::StoredDocument;
use duta_pay::evidence::EVIDENCE;
use duta_pay::ledger::{self, DEBTORS, Debtor, PAYMENTS, Payment};
use duta_store::{Amendment, StoreLocation};
use duta_types::Timestamp;

use crate::account;
use crate::documents::read_collection;
use crate::error::CommandError;
use crate::output::{counted, say};

const POLL: Duration = Duration::from_millis(100);
/// By then each server has stopped the erased tasks' turns, which could still write records.
const STOPPING_TIME: Duration = Duration::from_secs(1);
/// A server looks twice a second, so after this long with no sign of one there is none.
const SERVER_WAIT: Duration = Duration::from_secs(4);
/// A server that has started a cancel gives it five seconds.
const CANCEL_WAIT: Duration = Duration::from_secs(15);

pub(crate) struct Erasure<'a> {
    pub(crate) store: &'a StoreLocation,
    pub(crate) caller: &'a str,
    /// Whether payments and the audit trail lose the caller too.
    pub(crate) everything: bool,
    pub(crate) rewrites: bool,
}

impl Erasure<'_> {
    pub(crate) async fn run(&self) -> Result<(), CommandError> {
        let (Self { store, caller, .. }, start) = (self, Timestamp::now());
        match duta_store::erase(store, caller).await? {
            0 => say(format_args!(
                "{caller} has no tasks in {store}. `duta audit export` shows callers' names."
            )),
            tasks => {
                say(format_args!("Erased {} of {caller} from {store}.", counted(tasks, "task")))
            }
        }
        self.await_cancels(start).await?;
        if let accounts @ 1.. = account::erase(store, caller).await? {
            say(format_args!(
                "Erased {}, with the tokens. The grant itself lasts until it is revoked at its issuer.",
                counted(accounts, "connected account")
            ));
        }
        let payments = self.amend_payments().await?;
        match self.everything {
            true => self.erase_name(&payments).await?,
            false => say_what_is_kept(payments.len()),
        }
        if !self.rewrites {
            say(
                "Their content may linger in the database's files, until a run without --no-rewrite.",
            );
            return Ok(());
        }
        let lingers = |error| format!("their content may linger in the database's files: {error}");
        duta_store::scrub(store).await.map_err(lingers)?;
        say("The database's files are written anew. Backups still hold what they held.");
        Ok(())
    }

    /// Only a server has the sources' credentials, so it sends the cancels. This says how they went.
    async fn await_cancels(&self, start: Timestamp) -> Result<(), CommandError> {
        let (mut progress, mut left) = (Instant::now(), usize::MAX);
        let entries = loop {
            let mut entries = Vec::new();
            // A store keeps times to the millisecond.
            let is_own = |it: &StoredDocument| it.is_open || it.time.millis() >= start.millis();
            read_collection(self.store, ErasedTask::COLLECTION, false, |entry| {
                entries.extend(Some(entry).filter(is_own));
                Ok(())
            })
            .await?;
            let open = entries.iter().filter(|entry| entry.is_open).count();
            if open < left {
                (progress, left) = (Instant::now(), open);
            }
            let is_taken = entries.iter().any(|entry| entry.is_open && entry.version > 1);
            let wait = if is_taken { CANCEL_WAIT } else { SERVER_WAIT };
            if open == 0 || progress.elapsed() > wait {
                break entries;
            }
            tokio::time::sleep(POLL).await;
        };
        if self.everything && !entries.is_empty() {
            tokio::time::sleep(STOPPING_TIME).await;
        }
        for entry in entries {
            let ErasedTask { task_id, agent, is_canceled, .. } = serde_json::from_str(&entry.json)
                .map_err(|why| format!("cannot read {}: {why}", entry.key))?;
            let work = format!("upstream task or job of {task_id}, on the agent `{agent}`");
            match is_canceled {
                Some(true) => say(format_args!("Canceled the {work}.")),
                Some(false) => say(format_args!(
                    "Could not cancel the {work}. It may go on: see the server's log, and whether the \
                     skill has `job.cancel`."
                )),
                None if entry.is_open => say(format_args!(
                    "Kept how to cancel the {work}, and for a job the caller's name, because no server \
                     is running. The next one cancels it as it starts. Run this again after that."
                )),
                None => {}
            }
        }
        Ok(())
    }

    /// Closes the caller's payments that no task attends to any longer, takes the caller out of all
    /// of them if that is wanted, and returns their ids.
    async fn amend_payments(&self) -> Result<HashSet<String>, CommandError> {
        let mut theirs = Vec::new();
        read_collection(self.store, PAYMENTS, false, |entry| {
            let Payment { id, caller, .. } = Payment::of(&entry)?;
            theirs.extend((caller == self.caller).then_some((id, entry)));
            Ok(())
        })
        .await?;
        for (_, entry) in &theirs {
            let mut current = Some(entry.clone());
            while let Some(entry) = current.take()
                && !self.amend_payment(&entry).await?
            {
                current = duta_store::document(self.store, &entry.key).await?;
            }
        }
        Ok(theirs.into_iter().map(|(id, _)| id).collect())
    }

    /// Returns false if the payment has changed since it was read.
    async fn amend_payment(&self, entry: &StoredDocument) -> Result<bool, CommandError> {
        let mut payment = Payment::of(entry)?;
        let mut amendment = Amendment::default();
        match payment.abandon() {
            Some(audit) => amendment.audit = audit,
            None if self.everything => {}
            None => return Ok(true),
        }
        if self.everything {
            payment.anonymise();
            amendment.deleted.push(ledger::key(EVIDENCE, &payment.id));
        }
        amendment.replaced.push(payment.replacing(entry));
        Ok(duta_store::amend(self.store, amendment).await?)
    }

    async fn erase_name(&self, payments: &HashSet<String>) -> Result<(), CommandError> {
        // A debtor's key is a digest of a name or a wallet, which whoever knows those could match.
        let mut amendment = Amendment::default();
        read_collection(self.store, DEBTORS, false, |entry| {
            let debtor: Debtor = serde_json::from_str(&entry.json).unwrap_or_default();
            if debtor.payments.iter().all(|id| payments.contains(id)) {
                amendment.deleted.push(entry.key);
            }
            Ok(())
        })
        .await?;
        duta_store::amend(self.store, amendment).await?;
        let records = duta_store::erase_name(self.store, self.caller).await?;
        say(format_args!(
            "Erased the name and the wallet from {}, with any AP2 evidence, and erased its quota and {} \
             audit records. Kept: each payment's id and sum, so that it buys nothing again, and each \
             record's hash, so that the trail verifies.",
            counted(payments.len() as u64, "payment"),
            records
        ));
        Ok(())
    }
}

fn say_what_is_kept(payments: usize) {
    say("Kept, with the caller's name:");
    if payments > 0 {
        say(format_args!(
            "- {}, with the payer and any AP2 evidence, for accounts and disputes.",
            counted(payments as u64, "payment")
        ));
    }
    say("- its audit records, which hold no content, to show who asked for what.");
    say("- what it has spent of any daily quota, for two days, so that the quota holds.");
    say("To remove those too, run this again with --everything.");
}
