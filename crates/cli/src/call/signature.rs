//! `duta card verify` and `duta card sign`.

use std::io;
use std::path::{Path, PathBuf};

use duta_client::{ClientBuilder, ClientBuilderExt, Inspection};
use duta_config::read::key_text;
use duta_trust::card::{self, CardError};
use duta_trust::{JwkSet, KeyPurpose};
use duta_types::{AgentCard, ExactJson};
use serde_json::json;

use super::console::{Console, OutputFormat};
use super::failure::{ClientFailure, usage};
use super::invocation::Invocation;
use super::options::ClientFlags;
use super::text::TextWriter;
use crate::error::CommandError;
use crate::output::note;
use crate::store_flags::StoreFlags;

#[derive(clap::Args)]
pub(crate) struct Verify {
    /// The card's file, or whatever else -a takes
    #[arg(value_name = "FILE", conflicts_with = "agent_card")]
    card: Option<String>,
    /// Trust this key alone: a thumbprint, or the file of a public JWK or JWK set [default: the keys that the card's origin serves]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    key: Option<String>,
    #[command(flatten)]
    pub(super) options: ClientFlags,
}

#[derive(clap::Args)]
pub(crate) struct Sign {
    /// The card's file
    file: PathBuf,
    /// Write the public keys to this file, to serve at /.well-known/jwks.json
    #[arg(long, value_name = "FILE")]
    jwks: Option<PathBuf>,
    /// Say in each signature that the public keys are at this URL
    #[arg(long, value_name = "URL")]
    jku: Option<url::Url>,
    #[command(flatten)]
    store: StoreFlags,
    #[arg(skip)]
    pub(super) options: ClientFlags,
}

impl Verify {
    pub(super) fn prepare(&mut self) {
        self.options.agent_card = self.card.take().or(self.options.agent_card.take());
    }

    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        call.console.progress("Waiting for the agent");
        let seen =
            pinned(call.settings.builder.clone(), self.key.as_deref())?.inspect(None).await?;
        let report = match &seen.signature {
            Ok(verified) => json!({
                "outcome": "verified",
                "dialect": verified.dialect.to_string(),
                "key": verified.key.thumbprint(),
                "nextKey": verified.next,
                "servedBy": seen.vouched_by,
                "uncovered": verified.uncovered,
                "card": seen.card,
            }),
            // Signing is optional, so the CLI specification forbids failing on this (§10.1).
            Err(CardError::Unsigned) => {
                call.console
                    .note("Warning", "the card is not signed; give --key to make that a failure");
                json!({ "outcome": "absent" })
            }
            Err(why) => return Err(unverifiable(why)),
        };
        call.print(&report, |text| render(&mut text.page, &seen))
    }
}

impl Sign {
    /// Signs the card. Its own fields stay as they are, and so do its signatures by other keys.
    pub(super) async fn run(&self) -> Result<(), CommandError> {
        let wrong =
            |why: &dyn std::fmt::Display| format!("cannot sign {}: {why}", self.file.display());
        let text = duta_config::read::read_text(&self.file)?;
        let model = AgentCard::from_json(text.as_bytes()).map_err(|why| wrong(&why))?;
        if model.supported_interfaces.is_empty() {
            return Err(wrong(&"it has neither `supportedInterfaces` nor `url`").into());
        }
        let mut tree = ExactJson::parse(&text).map_err(|why| wrong(&why))?;
        let keys = crate::key::keyring(&self.store.location()?).await?;
        let jku = self.jku.as_ref().map(url::Url::as_str);
        let mut signatures = card::sign(text.as_bytes(), &keys, jku).map_err(|why| wrong(&why))?;
        let is_replaced = |old: &_| signatures.iter().any(|new| new.protected == *old);
        let others: Vec<_> =
            model.signatures.into_iter().filter(|old| !is_replaced(&old.protected)).collect();
        signatures.extend(others);
        if card::prune(tree.value.clone()).as_ref() != Some(&tree.value) {
            note(
                "Warning: the card has empty values, which the official SDKs leave out of what they verify",
            );
        }
        tree.value["signatures"] = json!(signatures);
        if let Some(path) = &self.jwks {
            let of_cards =
                [keys.current(KeyPurpose::Card)].into_iter().chain(keys.former(KeyPurpose::Card));
            let set = JwkSet { keys: of_cards.map(|key| key.public().clone()).collect() };
            std::fs::write(path, format!("{:#}\n", json!(set)))
                .map_err(|why| format!("cannot write {}: {why}", path.display()))?;
        }
        let signed = tree.to_json().map_err(|why| wrong(&why))?;
        let written = Console::plain(OutputFormat::Json).json(&signed);
        Ok(written.map_err(|why| format!("cannot write the card: {why}"))?)
    }
}

/// Pins `builder` to the key that `--key` gives, if it gives one.
pub(super) fn pinned(
    builder: ClientBuilder,
    key: Option<&str>,
) -> Result<ClientBuilder, ClientFailure> {
    let Some(key) = key else { return Ok(builder) };
    let text = key_text(key, Path::new("")).map_err(|why| usage(format!("--key {why}")))?;
    Ok(builder.pin_key(text))
}

pub(super) fn unverifiable(why: &CardError) -> ClientFailure {
    let fix = match why {
        CardError::UnknownKey => "; its own origin serves none that fits, so name one with --key",
        _ => "",
    };
    ClientFailure::Untrusted(format!("unverifiable: {why}{fix}"))
}

/// One of the three outcomes that the CLI specification names.
pub(super) fn outcome(seen: &Inspection) -> String {
    match &seen.signature {
        Ok(_) => "verified".to_owned(),
        Err(CardError::Unsigned) => "absent".to_owned(),
        Err(why) => format!("unverifiable: {why}"),
    }
}

pub(super) fn render(page: &mut TextWriter, seen: &Inspection) -> io::Result<()> {
    page.field("Signature", outcome(seen))?;
    let Ok(verified) = &seen.signature else { return Ok(()) };
    page.field("Dialect", verified.dialect)?;
    let ground =
        seen.vouched_by.as_ref().map_or("pinned".to_owned(), |it| format!("served by {it}"));
    page.field("Key", format_args!("{} ({ground})", verified.key.thumbprint()))?;
    page.field("Next key", verified.next.as_deref().unwrap_or_default())?;
    page.field("Not signed in full", verified.uncovered.join(", "))
}
