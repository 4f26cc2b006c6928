//! `duta contact`.

use std::io;
use std::net::SocketAddr;

use duta_client::{ClientBuilder, ClientBuilderExt, Contact, Contacts};
use duta_trust::card::CardError;
use serde_json::{Value, json};

use super::ans::AnsFlags;
use super::console::{Console, OutputFormat};
use super::failure::{ClientFailure, usage};
use super::invocation::Invocation;
use super::options::ClientFlags;
use super::signature;
use super::text::{TextWriter, without_query};

#[derive(clap::Subcommand)]
pub(crate) enum ContactCommand {
    /// Pin a partner to its origin and key, under a name to use with -a
    Add(Add),
    /// Show the contacts
    List(ClientFlags),
    /// Forget a contact
    Remove {
        /// Its name
        name: String,
        #[command(flatten)]
        options: ClientFlags,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("for_ans").args(["ans_log", "trust_anchor", "dns"]).multiple(true).requires("ans_tier"))]
pub(crate) struct Add {
    /// Your own name for it: letters, digits, - and _
    name: String,
    /// Its host, its URL or its card's [default: the contact's present address]
    #[arg(conflicts_with = "agent_card")]
    agent: Option<String>,
    /// The key that the partner gave you: a thumbprint, or the file of a public JWK [default: the key that its origin serves now]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    key: Option<String>,
    /// Accept that an existing contact has another key, origin or skills
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    ans: AnsFlags,
    /// With --ans-tier: ask this DNS server, for records and for addresses [default: the system's]
    #[arg(long, value_name = "IP[:PORT]", value_parser = crate::dns::server)]
    dns: Option<SocketAddr>,
    #[command(flatten)]
    options: ClientFlags,
}

impl ContactCommand {
    pub(super) fn options(&self) -> &ClientFlags {
        match self {
            Self::Add(Add { options, .. }) | Self::List(options) | Self::Remove { options, .. } => {
                options
            }
        }
    }

    /// Does the work that needs no agent. Returns whether an agent must still be called.
    pub(super) fn prepare(&mut self, console: &Console) -> Result<bool, ClientFailure> {
        let contacts = Contacts::of_user();
        let is_json = console.format() == OutputFormat::Json;
        match self {
            Self::Add(add) => return add.name_agent(&contacts).map(|()| true),
            Self::List(_) if is_json => {
                let all: Vec<_> =
                    contacts.all()?.iter().map(|(name, it)| described(name, it)).collect();
                console.json(&json!({ "contacts": all }))?;
            }
            Self::List(_) => {
                let mut page = TextWriter::default();
                for (index, (name, contact)) in contacts.all()?.iter().enumerate() {
                    if index > 0 {
                        page.gap()?;
                    }
                    render(&mut page, name, contact)?;
                }
            }
            Self::Remove { name, .. } => {
                let removed = contacts.change(|all| all.remove(name.as_str()))?;
                let missing = || format!("there is no contact {name:?}; see `duta contact list`");
                let removed = removed.ok_or_else(|| usage(missing()))?;
                match is_json {
                    true => console.json(&described(name, &removed))?,
                    false => TextWriter::default().field("Removed", name)?,
                }
            }
        }
        Ok(false)
    }

    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        match self {
            Self::Add(add) => add.run(call).await,
            Self::List(_) | Self::Remove { .. } => Ok(()),
        }
    }
}

impl Add {
    /// The address never comes from a variable or a `.env` file, which may be about another agent.
    fn name_agent(&mut self, contacts: &Contacts) -> Result<(), ClientFailure> {
        let Self { name, agent, options, .. } = self;
        check_name(name)?;
        let known = contacts.get(name)?.map(|contact| contact.url);
        let missing = || {
            format!("give its address, as in `duta contact add {name} https://agents.example.com`")
        };
        let address = agent.take().or(options.agent_card.take()).or(known);
        options.agent_card = Some(address.ok_or_else(|| usage(missing()))?);
        Ok(())
    }

    async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let (contacts, name) = (Contacts::of_user(), &self.name);
        let old = contacts.get(name)?;
        let ans = self.ans.requirement(self.dns)?.or_else(|| old.as_ref()?.ans.clone());
        let builder =
            ans.iter().cloned().fold(call.settings.builder.clone(), ClientBuilder::requiring_ans);
        let url = builder.address().await?;
        if url.starts_with("file:") {
            return Err(usage("a file has no origin to pin; give the agent's URL"));
        }
        call.console.progress("Waiting for the agent");
        let seen = signature::pinned(builder.clone(), self.key.as_deref())?.inspect(None).await?;
        let verified = seen.signature.as_ref().map_err(|why| match why {
            CardError::Unsigned => ClientFailure::Untrusted(format!(
                "{why}, so it has no key to pin; call it by its URL"
            )),
            why => signature::unverifiable(why),
        })?;
        let new = Contact::new(url, verified, seen.origins.clone(), ans);
        let mut changes = Vec::new();
        if let Some(old) = &old {
            let (from, to) = (old.thumbprint(), new.thumbprint());
            let is_vouched = async || {
                let signature = builder.pin_key(&from).inspect(None).await.ok()?.signature.ok()?;
                signature.next.filter(|next| *next == to)
            };
            if from != to && is_vouched().await.is_none() {
                changes.push(format!("has the key {to} in place of {from}"));
            }
            changes
                .extend((old.url != new.url).then(|| format!("is at {}", without_query(&new.url))));
            changes.extend(old.moved(&new.origins));
            changes.extend(old.changed_skills(&seen.card));
            changes.extend(old.weakened_ans(&new));
        }
        if !changes.is_empty() && !self.accept {
            return Err(ClientFailure::Untrusted(format!(
                "the contact {name} {}. Ask the partner; if that is expected, add --accept",
                changes.join(", and ")
            )));
        }
        save(name, &new, old.is_some())?;
        for change in changes {
            call.console.note("Accepted", &format!("{name} {change}"));
        }
        call.print(&described(name, &new), |text| render(&mut text.page, name, &new))
    }
}

/// Stores a contact. `is_known` says whether one of that name exists already.
pub(super) fn save(name: &str, new: &Contact, is_known: bool) -> Result<(), ClientFailure> {
    Contacts::of_user().change(|all| {
        if let Some((other, _)) = all.iter().find(|(other, it)| *other != name && it.url == new.url)
        {
            return Err(usage(format!("that agent is the contact {other} already")));
        }
        if all.contains_key(name) != is_known {
            return Err(usage(format!("another command changed {name}; try again")));
        }
        all.insert(name.to_owned(), new.clone());
        Ok(())
    })?
}

pub(super) fn check_name(name: &str) -> Result<(), ClientFailure> {
    if Contacts::is_name(name) {
        return Ok(());
    }
    Err(usage(format!(
        "{name:?} cannot name a contact; use a letter and then up to 63 letters, digits, \
         - and _, as in `duta contact add acme https://agents.example.com`"
    )))
}

fn described(name: &str, contact: &Contact) -> Value {
    json!({
        "name": name,
        "ansTier": contact.ans.as_ref().map(|ans| ans.tier),
        "ansLogs": contact.ans.as_ref().map(|ans| &ans.logs),
        "url": without_query(&contact.url),
        "key": contact.thumbprint(),
        "origins": contact.origins,
        "skills": contact.skills.keys().collect::<Vec<_>>(),
    })
}

pub(super) fn render(page: &mut TextWriter, name: &str, contact: &Contact) -> io::Result<()> {
    page.field("Contact", name)?;
    page.field("URL", without_query(&contact.url))?;
    page.field("Key", contact.thumbprint())?;
    contact.origins.iter().try_for_each(|origin| page.field("Origin", origin))?;
    contact.ans.iter().try_for_each(|ans| page.field("ANS tier", ans.tier))?;
    contact.ans.iter().flat_map(|ans| &ans.logs).try_for_each(|log| page.field("ANS log", log))?;
    page.field("Skills", contact.skills.len())
}
