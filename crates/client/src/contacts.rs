//! The user's partners, each under a name of the user's choosing and pinned to an origin and a key.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;

use duta_trust::PrivateFile;
use duta_trust::card::VerifiedCard;
use duta_types::AgentCard;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::inspect::PinnedKey;
use crate::{AnsRequirement, ClientError, invalid_option};

/// How many of a peer's names a message lists, and how much of each.
const MAX_LISTED_NAMES: usize = 8;
const MAX_NAME_CHARS: usize = 80;

/// The file of contacts. Its methods block.
#[derive(Clone, Debug)]
pub struct Contacts(Option<PrivateFile>);

/// A partner, as the user last accepted it. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    /// Where its card is looked for.
    pub url: String,
    pub(crate) key: PinnedKey,
    /// The origins of its card and of its interfaces.
    pub origins: BTreeSet<String>,
    /// A digest of each skill, by its id.
    pub skills: BTreeMap<String, String>,
    /// What each connection to it must show in ANS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ans: Option<AnsRequirement>,
}

impl Contacts {
    /// Those in `duta/contacts.json`, under `XDG_CONFIG_HOME` or `~/.config`.
    pub fn of_user() -> Self {
        let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let folder = named.or_else(|| Some(env::home_dir()?.join(".config")));
        Self(folder.map(|folder| PrivateFile::new(folder.join("duta/contacts.json"))))
    }

    /// The path of the user's file with this name, in the same folder.
    pub fn beside(&self, name: &str) -> Option<PathBuf> {
        self.0.as_ref().map(|file| file.path().with_file_name(name))
    }

    /// Whether a contact can have this name. No URL, path or public host can be mistaken for one.
    pub fn is_name(text: &str) -> bool {
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.len() <= 64
            && text.chars().all(plain)
            && !text.eq_ignore_ascii_case("localhost")
    }

    /// The contact of this name.
    pub fn get(&self, name: &str) -> Result<Option<Contact>, ClientError> {
        if Self::is_name(name) { Ok(self.all()?.remove(name)) } else { Ok(None) }
    }

    /// Every contact, by its name.
    pub fn all(&self) -> Result<BTreeMap<String, Contact>, ClientError> {
        let Some(file) = &self.0 else { return Ok(BTreeMap::new()) };
        match file.read().map_err(|why| unusable(file, why))? {
            Some(json) => serde_json::from_slice(&json).map_err(|why| unusable(file, why)),
            None => Ok(BTreeMap::new()),
        }
    }

    /// Changes the contacts, while no other process does.
    pub fn change<T>(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, Contact>) -> T,
    ) -> Result<T, ClientError> {
        let no_home = || invalid_option("there is no folder for contacts; set HOME");
        let file = self.0.as_ref().ok_or_else(no_home)?;
        let locked = file.lock().map_err(|why| unusable(file, why))?;
        let before = self.all()?;
        let mut after = before.clone();
        let outcome = change(&mut after);
        if after != before {
            let json = serde_json::to_vec_pretty(&after).expect("contacts always serialise");
            locked.replace(&json).map_err(|why| unusable(file, why))?;
        }
        Ok(outcome)
    }

    /// Pins the key `new`, unless the user has changed it since the key `old` was checked.
    pub(crate) fn follow(&self, name: &str, old: &str, new: PinnedKey) -> Result<(), ClientError> {
        self.change(|all| {
            if let Some(contact) = all.get_mut(name).filter(|it| it.key.thumbprint() == old) {
                contact.key = new;
            }
        })
    }
}

impl Contact {
    /// The partner at `url`, as its verified card shows it.
    pub fn new(
        url: String,
        verified: &VerifiedCard,
        origins: BTreeSet<String>,
        ans: Option<AnsRequirement>,
    ) -> Self {
        Self { url, key: PinnedKey::after(verified), origins, skills: digests(&verified.card), ans }
    }

    /// The thumbprint of its key.
    pub fn thumbprint(&self) -> String {
        self.key.thumbprint()
    }

    /// Says which of `origins` were never accepted, if any.
    pub fn moved(&self, origins: &BTreeSet<String>) -> Option<String> {
        list("now leads to", origins.difference(&self.origins))
    }

    /// Says how `new` would ask less of the partner in ANS, if it would.
    pub fn weakened_ans(&self, new: &Self) -> Option<String> {
        let (old, new) = self.ans.as_ref().zip(new.ans.as_ref())?;
        if new.tier < old.tier {
            return Some(format!(
                "would need the {} tier of ANS in place of {}",
                new.tier, old.tier
            ));
        }
        list("would no longer ask the log", old.logs.iter().filter(|it| !new.logs.contains(it)))
    }

    /// Says how the skills on `card` differ from those that were accepted, if they do.
    pub fn changed_skills(&self, card: &AgentCard) -> Option<String> {
        let (old, new) = (&self.skills, digests(card));
        let differs = |id: &&String| old.get(*id).is_some_and(|digest| *digest != new[*id]);
        let changes = [
            list("added", new.keys().filter(|id| !old.contains_key(*id))),
            list("changed", new.keys().filter(differs)),
            list("removed", old.keys().filter(|id| !new.contains_key(*id))),
        ];
        let changes: Vec<_> = changes.into_iter().flatten().collect();
        (!changes.is_empty()).then(|| format!("has other skills: {}", changes.join("; ")))
    }
}

/// Skills that share an id share a digest, so that none hides behind another.
fn digests(card: &AgentCard) -> BTreeMap<String, String> {
    let mut digests = BTreeMap::<_, Sha256>::new();
    for skill in &card.skills {
        let json = serde_json::to_vec(skill).expect("the model always serialises");
        digests.entry(skill.id.clone()).or_default().update(json);
    }
    digests.into_iter().map(|(id, digest)| (id, hex::encode(&digest.finalize()[..16]))).collect()
}

fn list<'a>(verb: &str, mut names: impl Iterator<Item = &'a String>) -> Option<String> {
    let quote =
        |name: &String| format!("{:?}", name.chars().take(MAX_NAME_CHARS).collect::<String>());
    let mut listed: Vec<_> = names.by_ref().take(MAX_LISTED_NAMES).map(quote).collect();
    listed.extend(
        Some(names.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
    );
    (!listed.is_empty()).then(|| format!("{verb} {}", listed.join(", ")))
}

fn unusable(file: &PrivateFile, why: impl std::fmt::Display) -> ClientError {
    invalid_option(format!("cannot use the contacts in {}: {why}", file.path().display()))
}
