//! `duta discover`.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use duta_client::{Client, Contact, Contacts};
use duta_discovery::{
    AnsStatus, AnsVerdict, DigestStatus, DiscoveredAgent, DiscoveryResults, Dns, DnsDomain, Dnssec,
    DomainSearch, TransparencyLogs,
};
use duta_trust::endpoint_proof::EndpointProof;
use serde_json::{Value, json};

use super::ans::AnsFlags;
use super::console::{Console, OutputFormat};
use super::failure::{ClientFailure, usage};
use super::options::ClientFlags;
use super::settings::ClientSettings;
use super::text::TextWriter;
use super::{contact, signature};
use crate::dns::DnsFlags;
use crate::input::parse_duration;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("for_contact").arg("ans_tier").requires("contact"))]
pub(crate) struct Discover {
    /// The domain, such as example.com
    domain: DnsDomain,
    #[command(flatten)]
    reach: DnsFlags,
    #[command(flatten)]
    ans: AnsFlags,
    /// Let a record name this private address; repeatable
    #[arg(long, value_name = "HOST[:PORT]|CIDR")]
    egress_allow: Vec<String>,
    /// Keep the agent that is found as a contact of this name, pinned to its origin and key
    #[arg(long, value_name = "NAME")]
    contact: Option<String>,
    /// Where several are found, the one to keep: its record or its card's URL
    #[arg(long, value_name = "RECORD|URL", requires = "contact")]
    pick: Option<String>,
    /// Report what has been found after this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    /// text or json [default: text]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<String>,
}

impl Discover {
    /// Searches the domain. The command fails if it reads no agent's card.
    pub(super) async fn run(&self) -> ExitCode {
        let options = ClientFlags { output: self.output.clone(), ..ClientFlags::default() };
        let console = ClientSettings::plain_console(&options);
        match self.search(&console).await {
            Ok(true) => ExitCode::SUCCESS,
            Ok(false) => ExitCode::FAILURE,
            Err(failure) => failure.report(&console),
        }
    }

    async fn search(&self, console: &Console) -> Result<bool, ClientFailure> {
        if let Some(format) = &self.output {
            format.parse::<OutputFormat>().map_err(usage)?;
        }
        if let Some(name) = &self.contact {
            contact::check_name(name)?;
            if Contacts::of_user().get(name)?.is_some() {
                return Err(usage(format!(
                    "there is a contact {name} already; see `duta contact add --help`"
                )));
            }
        }
        if self.reach.insecure {
            console.note("Warning", "--insecure: TLS certificates are not verified");
        }
        let logs = TransparencyLogs::new(&self.ans.ans_log).map_err(usage)?;
        let dns = Dns::new(self.reach.dns, self.ans.trust_anchor()?.as_deref()).map_err(usage)?;
        let connector = self.reach.connector(&self.egress_allow).await.map_err(usage)?;
        let found = DomainSearch::new(&self.domain, &dns, &connector)
            .trusting(logs)
            .run(self.timeout)
            .await;
        let kept = match &self.contact {
            Some(name) if !found.agents.is_empty() => Some((name, self.keep(name, &found).await?)),
            _ => None,
        };
        match console.format() {
            OutputFormat::Json => {
                console.json(&described(&found, kept.as_ref().map(|(name, _)| name.as_str())))?
            }
            OutputFormat::Text => {
                let mut page = TextWriter::default();
                render(&mut page, &found)?;
                if let Some((name, contact)) = kept {
                    page.gap()?;
                    contact::render(&mut page, name, &contact)?;
                }
            }
        }
        Ok(found.agents.iter().any(|agent| agent.card.is_some()))
    }

    async fn keep(&self, name: &str, found: &DiscoveryResults) -> Result<Contact, ClientFailure> {
        let is_picked = |it: &&DiscoveredAgent| {
            self.pick.as_ref().is_none_or(|pick| *pick == it.record || pick == it.card_url.as_str())
        };
        let picked = Vec::from_iter(found.agents.iter().filter(is_picked));
        let Some(agent) =
            picked.first().filter(|first| picked.iter().all(|it| it.card_url == first.card_url))
        else {
            let records = Vec::from_iter(found.agents.iter().map(|it| &*it.record));
            return Err(usage(format!("choose one agent with --pick: {}", records.join(", "))));
        };
        let (url, untrusted) = (&agent.card_url, ClientFailure::Untrusted);
        let seen = picked.iter().find_map(|it| it.card.as_ref()).ok_or_else(|| {
            untrusted(format!("the card at {url} was not read, so there is no key to pin"))
        })?;
        let verified = seen.signature.as_ref().map_err(|why| {
            untrusted(format!("{why}, so there is no key to pin; call it by its URL, {url}"))
        })?;
        if url.fragment().is_some() {
            return Err(usage(
                "that card is within a catalog, so it has no address to keep; add the agent by its URL",
            ));
        }
        let (reached, why) = ans(agent);
        let has_tier = |wanted| matches!(&agent.ans, AnsStatus::Verified(it) if it.tier >= wanted);
        if let Some(wanted) = self.ans.ans_tier.filter(|wanted| !has_tier(*wanted)) {
            return Err(untrusted(format!("in ANS it is {reached}, and not {wanted}. {why}")));
        }
        let address = Client::builder(agent.card_url.as_str()).address().await?;
        let ans = self.ans.requirement(self.reach.dns)?;
        let new = Contact::new(address, verified, seen.origins.clone(), ans);
        contact::save(name, &new, false).map(|()| new)
    }
}

fn described(found: &DiscoveryResults, contact: Option<&str>) -> Value {
    let agents = found.agents.iter().map(|agent| {
        let verified = agent.card.as_ref().and_then(|it| it.signature.as_ref().ok());
        let outcome = agent.card.as_ref().map_or("unchecked".to_owned(), signature::outcome);
        json!({
            "cardUrl": agent.card_url.as_str(),
            "method": agent.method.name(),
            "record": agent.record,
            "name": agent.card.as_ref().map(|it| format!("{:.200}", it.card.name)),
            "dnssec": dnssec(agent).0,
            "digest": digest(agent),
            "keyProof": key_proof(agent).0,
            "certificate": if agent.has_named_certificate { "verified" } else { "absent" },
            "ans": ans(agent).0,
            "signature": outcome.split(':').next(),
            "key": verified.map(|it| it.key.thumbprint()),
        })
    });
    let problems = found.problems.iter();
    let problems = problems.map(
        |it| json!({ "method": it.method.name(), "record": it.record, "message": it.message }),
    );
    json!({ "agents": Vec::from_iter(agents), "problems": Vec::from_iter(problems), "contact": contact })
}

fn render(page: &mut TextWriter, found: &DiscoveryResults) -> io::Result<()> {
    for agent in &found.agents {
        let name = agent.card.as_ref().map(|it| format!("{:.200}", it.card.name));
        page.field("Agent", name.as_deref().unwrap_or("(its card was not read)"))?;
        page.field("Card", &agent.card_url)?;
        page.field("Found by", format_args!("{}, at {}", agent.method.name(), agent.record))?;
        for (label, (word, meaning)) in [("DNSSEC", dnssec(agent)), ("Key proof", key_proof(agent))]
        {
            if !meaning.is_empty() {
                page.field(label, format_args!("{word}: {meaning}"))?;
            }
        }
        if agent.digest != DigestStatus::Absent {
            page.field("Digest", digest(agent))?;
        }
        if agent.has_named_certificate {
            page.field("Certificate", "verified: the endpoint has the one that the record names")?;
        }
        if let (word, meaning) = ans(agent)
            && !meaning.is_empty()
        {
            page.field("ANS", format_args!("{word}: {meaning}"))?;
        }
        agent.card.iter().try_for_each(|seen| signature::render(page, seen))?;
        page.gap()?;
    }
    for problem in &found.problems {
        page.field("Problem", format_args!("{}: {}", problem.record, problem.message))?;
    }
    page.field("Agents", found.agents.len())
}

/// The word for the JSON output, and its explanation, which is empty if there is nothing to say.
fn dnssec(agent: &DiscoveredAgent) -> (&'static str, &'static str) {
    match agent.dnssec {
        None => ("absent", ""),
        Some(Dnssec::Secure) => ("secure", "the records are signed, under the trust anchor"),
        Some(Dnssec::Insecure) => ("insecure", "the zone is not signed"),
        Some(Dnssec::Unchecked) => {
            ("unchecked", "this DNS server does not lead to the root's keys; see --trust-anchor")
        }
    }
}

fn key_proof(agent: &DiscoveredAgent) -> (&'static str, &'static str) {
    match agent.key_proof {
        None => ("absent", ""),
        Some(EndpointProof::Unbound) => {
            ("unbound", "the endpoint has the key, and has not said that it serves this domain")
        }
        Some(EndpointProof::Bound) => ("bound", "the endpoint has the key, and serves this domain"),
    }
}

fn ans(agent: &DiscoveredAgent) -> (String, String) {
    match &agent.ans {
        AnsStatus::Absent => ("absent".to_owned(), String::new()),
        AnsStatus::Unchecked => (
            "unchecked".to_owned(),
            "its records or its certificate could not be checked".to_owned(),
        ),
        AnsStatus::Verified(AnsVerdict { tier, shortfall }) => {
            let all = "DNSSEC and a trusted log vouch for its certificate";
            (
                tier.to_string(),
                shortfall.as_ref().map_or_else(|| all.to_owned(), ToString::to_string),
            )
        }
    }
}

fn digest(agent: &DiscoveredAgent) -> &'static str {
    match agent.digest {
        DigestStatus::Absent => "absent",
        DigestStatus::Verified => "verified",
        DigestStatus::Unchecked => "unchecked",
    }
}
