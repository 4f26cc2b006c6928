//! `duta audit`.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser;
use duta_config::read::{open_text, read_text};
use duta_store::StoreLocation;
use duta_trust::audit::{AuditError, AuditFilter, ExportVerifier, Hash, VerifiedExport};
use duta_trust::{Jwk, JwkExt, JwkSet};
use duta_types::Timestamp;

use crate::error::CommandError;
use crate::input::time;
use crate::output::{note, say};
use crate::store_flags::{StoreFlags, caller_name};

#[derive(Subcommand)]
pub(crate) enum AuditCommand {
    /// Print the audit trail as JSON Lines, with all that it takes to verify it
    Export {
        /// Only records from this time on: 2026-01-31T09:30:00Z, a UTC date, or an age such as 2h
        #[arg(long, value_name = "TIME", value_parser = time)]
        since: Option<Timestamp>,
        /// Only records from before this time
        #[arg(long, value_name = "TIME", value_parser = time)]
        until: Option<Timestamp>,
        /// Only this caller's: an API key's name, ISSUER#SUBJECT, local, front or anonymous
        #[arg(long, value_name = "NAME", value_parser = caller_name)]
        caller: Option<String>,
        /// Only this task's, by its id here or at the agent that it was passed on to
        #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
        task: Option<String>,
        #[command(flatten)]
        store: StoreFlags,
    },
    /// Check that no record has been changed, removed or moved
    Verify {
        /// An export, or - for stdin, to check in place of the store
        #[arg(long, value_name = "EXPORT")]
        file: Option<PathBuf>,
        /// The signer's key: its id, or a file with its JWK or JWK set; repeatable
        #[arg(long = "key", value_name = "ID|FILE", allow_hyphen_values = true)]
        keys: Vec<String>,
        /// The hash of a chain's end from an earlier run, which must still be there; repeatable
        #[arg(long = "checkpoint", value_name = "HASH")]
        checkpoints: Vec<Hash>,
        #[command(flatten)]
        store: StoreFlags,
    },
}

pub(crate) async fn run(command: AuditCommand) -> Result<(), CommandError> {
    match command {
        AuditCommand::Export { since, until, caller, task, store } => {
            export(&store.location()?, AuditFilter { since, until, caller, task }).await
        }
        AuditCommand::Verify { file, keys, checkpoints, store } => {
            let pins = pins(&keys)?;
            let (is_pinned, verifier) = (!pins.is_empty(), ExportVerifier::new(pins, checkpoints));
            let proof = match &file {
                Some(file) => verify_file(file, verifier)?,
                None => verify_store(&store.location()?, verifier).await?,
            };
            report(&proof, is_pinned, file.is_some());
            Ok(())
        }
    }
}

async fn export(from: &StoreLocation, filter: AuditFilter) -> Result<(), CommandError> {
    let (mut out, mut is_unread) = (BufWriter::new(io::stdout()), false);
    let exported = duta_store::export_audit(from, filter, |line| {
        let written = out.write_all(line).and_then(|()| out.write_all(b"\n"));
        written.inspect_err(|error| is_unread = error.kind() == io::ErrorKind::BrokenPipe)
    });
    match exported.await {
        Err(_) if is_unread => return Ok(()),
        Ok(0) => note("There are no such records."),
        exported => drop(exported?),
    }
    out.flush().map_err(|error| format!("cannot write the export: {error}").into())
}

async fn verify_store(
    store: &StoreLocation,
    mut verifier: ExportVerifier,
) -> Result<VerifiedExport, CommandError> {
    let mut flaw = None;
    let read = duta_store::export_audit(store, AuditFilter::default(), |line| {
        verifier.take(line).map_err(|found| io::Error::other(flaw.insert(found).to_string()))
    });
    let read = read.await;
    let flawed = |flaw: AuditError| format!("the audit trail in {store} does not verify: {flaw}");
    flaw.map_or(Ok(()), |flaw| Err(flawed(flaw)))?;
    read?;
    Ok(verifier.finish().map_err(flawed)?)
}

fn verify_file(path: &Path, mut verifier: ExportVerifier) -> Result<VerifiedExport, CommandError> {
    let unread = |error| format!("cannot read {}: {error}", path.display());
    let text = BufReader::new(open_text(path).map_err(unread)?);
    let flawed = |at: &str, flaw| format!("{} does not verify{at}: {flaw}", path.display());
    for (line, number) in text.lines().zip(1u64..) {
        let line = line.map_err(unread)?;
        if !line.trim().is_empty() {
            let taken = verifier.take(line.as_bytes());
            taken.map_err(|flaw| flawed(&format!(" at line {number}"), flaw))?;
        }
    }
    Ok(verifier.finish().map_err(|flaw| flawed("", flaw))?)
}

fn report(proof: &VerifiedExport, is_pinned: bool, is_file: bool) {
    let VerifiedExport {
        records, checkpoints, chains, filter, purged_before, unaudited, key, ..
    } = proof;
    say(format_args!("Verified: {records} records under {checkpoints} checkpoints."));
    say(format_args!("Signing key: {key}"));
    for (chain, last) in chains {
        let (number, time, hash) = (last.number, last.time, last.hash());
        say(format_args!("Chain {chain} ends at checkpoint {number}, of {time}: {hash}"));
    }
    if let Some(time) = purged_before {
        say(format_args!("Records from before {time} were purged, as the trail itself says."));
    }
    if proof.erased > 0 {
        say(format_args!("{} more records were erased, under the server's key.", proof.erased));
    }
    for (gap, reason) in &proof.gaps {
        say(format_args!("Gap: {gap}, were lost {reason}, as the trail itself says."));
    }
    for hash in &proof.lost_checkpoints {
        say(format_args!("The checkpoint {hash} is among those that were lost."));
    }
    say("\nThis does not prove:");
    if !proof.gaps.is_empty() {
        say("- what the records in a gap said.");
    }
    if let Some(time) = unaudited {
        say(format_args!(
            "- what servers did with `audit = false`. One last started so at {time}."
        ));
    }
    if is_file && !is_pinned {
        say("- whose trail it is. Anyone can make a key: name the one that you trust with --key.");
    }
    if !filter.is_empty() {
        let filter = serde_json::json!(filter);
        say(format_args!(
            "- that no other record matches {filter}. For that it is the signer's word."
        ));
    }
    say("- that no tail was cut from the store: its last links, or a replica's whole chain. \
         Keep the hashes above, and give them to --checkpoint next time.");
    say("- anything against whoever has the key, or has stolen it: they can write any trail.");
}

/// The ids of the keys that the `--key` flags name.
pub(crate) fn pins(keys: &[String]) -> Result<Vec<String>, CommandError> {
    Ok(keys.iter().map(|key| key_ids(key)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn key_ids(text: &str) -> Result<Vec<String>, CommandError> {
    if Jwk::is_thumbprint(text) {
        return Ok(vec![text.to_owned()]);
    }
    let unfit = format!("--key {text} is neither a key's id nor a file with a JWK or JWK set");
    let json = read_text(text.as_ref()).map_err(|why| format!("{unfit}: {why}"))?;
    let ids = Vec::from_iter(JwkSet::read(&json).keys.iter().map(Jwk::thumbprint));
    if ids.is_empty() { Err(unfit.into()) } else { Ok(ids) }
}
