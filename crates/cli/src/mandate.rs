//! `duta mandate`: AP2, for a user and for the agent that buys for them.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Subcommand;
use duta::ap2::{Constraints, Es256Key, Jwk, Mandates, Offer};
use duta_config::read::read_mandate_key;
use duta_trust::JwkExt;
use duta_types::Task;
use serde_json::{Value, json};

use crate::error::CommandError;
use crate::input::{parse_duration, read_json};
use crate::output::{note, say};

#[derive(Subcommand)]
pub(crate) enum MandateCommand {
    /// Print the public half of a signing key, which is made if the file is not there
    Key {
        /// The private key, in PEM
        file: PathBuf,
    },
    /// As a user, sign what an agent may buy, and print those open mandates
    Open {
        /// JSON with the lists `checkout` and `payment`, of AP2's constraints
        constraints: PathBuf,
        /// The user's private key
        #[arg(long = "signing-key", value_name = "FILE")]
        key: PathBuf,
        /// The agent's public key, as `duta mandate key` prints it
        #[arg(long, value_name = "FILE")]
        agent_key: PathBuf,
        /// How long the agent has
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
        expires: Duration,
    },
    /// Sign for a merchant's checkout, and print the mandates for `duta send --data`
    Close {
        /// The task that waits with the checkout, as `duta send -o json` prints it, or - for stdin
        task: PathBuf,
        /// The agent's private key, or without --open the user's
        #[arg(long = "signing-key", value_name = "FILE")]
        key: PathBuf,
        /// The open mandates. Without them, the user is present and approves this very checkout
        #[arg(long, value_name = "FILE")]
        open: Option<PathBuf>,
        /// What to pay with, such as card:4242
        #[arg(long, value_name = "TYPE:ID", value_parser = instrument)]
        instrument: (String, String),
        /// The id of the key that must have signed the checkout, which is `keyId` on the card
        #[arg(long, value_name = "ID", allow_hyphen_values = true)]
        merchant_key: Option<String>,
    },
}

pub(crate) fn run(command: MandateCommand) -> Result<(), CommandError> {
    let printed = match command {
        MandateCommand::Key { file } => {
            if !file.exists() {
                write_key(&file, &Es256Key::generate())?;
                note(format_args!("Made a new key in {}", file.display()));
            }
            json!(read_mandate_key(&file)?.public())
        }
        MandateCommand::Open { constraints: file, key, agent_key, expires } => {
            let (constraints, agent): (Constraints, Jwk) =
                (read_json(&file)?, read_json(&agent_key)?);
            if !agent.is_public_key() {
                let file = agent_key.display();
                return Err(format!("{file} is no JWK; see `duta mandate key`").into());
            }
            let wrong = |why| format!("{}: {why}", file.display());
            let open =
                constraints.sign(&read_mandate_key(&key)?, &agent, expires).map_err(wrong)?;
            let (time, id) = (humantime::format_duration(expires), agent.thumbprint());
            let words = constraints.words().map_err(wrong)?.join("; ");
            note(format_args!("For {time}, the key {id} is allowed: {words}."));
            json!(open)
        }
        MandateCommand::Close { task, key, open, instrument: (kind, id), merchant_key } => {
            let (offer, key) = (Offer::of(&read_task(&task)?)?, read_mandate_key(&key)?);
            let signer = offer.merchant_key();
            if merchant_key.is_some_and(|pinned| pinned != signer) {
                return Err(format!("the checkout is signed by another key, {signer}").into());
            }
            let closed = match open.as_deref().map(read_json::<Mandates>).transpose()? {
                Some(open) => offer.close(&open, &key, (&kind, &id))?,
                None => offer.approve(&key, (&kind, &id)),
            };
            note(format_args!("Signed for {}.", offer.words().replace('\n', " ")));
            json!(closed)
        }
    };
    say(printed);
    Ok(())
}

pub(crate) fn write_key(path: &Path, key: &Es256Key) -> Result<(), String> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| file.write_all(key.to_pem().as_bytes()));
    written.map_err(|why| format!("cannot write {}: {why}", path.display()))?;
    duta_trust::gitignore::ignore_file(path);
    Ok(())
}

/// `duta send` prints it under `task`, and `duta task get` alone.
fn read_task(path: &Path) -> Result<Task, String> {
    let json: Value = read_json(path)?;
    if let Some(said) =
        json["error"]["message"].as_str().or(json["message"]["parts"][0]["text"].as_str())
    {
        return Err(format!("{} has no task, but says: {said:.300}", path.display()));
    }
    let task = json.get("task").unwrap_or(&json).to_string();
    duta_types::decode_reply(task.as_bytes())
        .map_err(|why| format!("{}: {}", path.display(), why.message()))
}

fn instrument(text: &str) -> Result<(String, String), &'static str> {
    let halves = text.split_once(':').filter(|(kind, id)| !kind.is_empty() && !id.is_empty());
    halves
        .map(|(kind, id)| (kind.to_owned(), id.to_owned()))
        .ok_or("write its type and its id, as in card:4242")
}
