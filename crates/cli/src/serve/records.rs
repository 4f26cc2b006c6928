//! `duta dns-records`: the records that let `duta discover`, and others, find a server's agents.

use std::path::PathBuf;

use duta_config::file::Config;
use duta_discovery::{
    AnsRegistration, DnsDomain, ZoneAgent, ans_zone, card_digest, dan_zone, zone,
};
use duta_store::StoreLocation;
use duta_trust::{KeyFile, KeyPurpose};
use url::Url;

use super::flags::ConfigFlags;
use super::load::preview;
use crate::dns::DnsFlags;
use crate::error::CommandError;
use crate::output::{note, say};

#[derive(clap::Args)]
pub(crate) struct RecordsFlags {
    #[command(flatten)]
    config: ConfigFlags,
    /// The domain that people will search [default: public_url's host]
    #[arg(long)]
    domain: Option<DnsDomain>,
    /// The one agent that the records of AID and ANS name [default: the agent at `/`]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Pin each card as the running server gives it. Its record must then change whenever it does
    #[arg(long)]
    digest: bool,
    /// Name the server's endpoint key in the AID record, which must then follow `duta key rotate`
    #[arg(long)]
    endpoint_key: bool,
    /// Add DAN's records, which must then follow the certificate's key
    #[arg(long)]
    dan: bool,
    /// Add the records of ANS, for the badge at this URL. They must then follow the certificate
    #[arg(long, value_name = "URL", requires = "ans_version")]
    ans_badge: Option<Url>,
    /// The agent's version in ANS, such as 1.0.0
    #[arg(long, value_name = "VERSION", requires = "ans_badge")]
    ans_version: Option<String>,
    /// The PEM file of the certificate that callers are shown [default: tls.cert]
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    #[command(flatten, next_help_heading = "For --digest")]
    reach: DnsFlags,
}

pub(crate) async fn run(flags: RecordsFlags) -> Result<(), CommandError> {
    let config = flags.config.read()?;
    let base = config.public_url.as_deref().map(|url| url.trim_end_matches('/'));
    let base = base.ok_or(
        "records name a server by its public address; set `public_url` in the configuration",
    )?;
    let url = |path: &str| {
        Url::parse(&format!("{base}{path}")).map_err(|why| format!("`public_url`: {why}"))
    };
    let own = url("")?.origin().ascii_serialization().parse()?;
    let domain = flags.domain.as_ref().unwrap_or(&own).name();
    let domain = domain.ok_or("there is no domain to put the records under; give --domain")?;

    let cards = preview(&config).await?.cards;
    // The root's card is the first.
    let root =
        cards.first().filter(|_| cards.len() == 1 || config.root.is_some()).map(|(name, _)| name);
    let (connector, mut agents) = (flags.reach.connector(&[]).await?, Vec::new());
    for (name, card) in &cards {
        let under = if Some(name) == root { String::new() } else { format!("/{name}") };
        let card_url = url(&format!("{under}/.well-known/agent-card.json"))?;
        let digest =
            if flags.digest { Some(card_digest(&connector, &card_url).await) } else { None };
        let digest = digest
            .transpose()
            .map_err(|why| format!("--digest needs the running server: {why}"))?;
        agents.push(ZoneAgent { name, card, card_url, digest });
    }

    let names = Vec::from_iter(agents.iter().map(|it| it.name)).join(" or ");
    let main =
        agents.iter().find(|it| Some(it.name) == flags.agent.as_ref().or(root).map(String::as_str));
    let mut more = Vec::new();
    if flags.dan {
        more.push(dan_zone(domain, &agents, &flags.certificate(&config)?)?);
    }
    if let (Some(main), Some(badge), Some(version)) =
        (main, flags.ans_badge.clone(), flags.ans_version.clone())
    {
        more.push(ans_zone(
            main,
            &AnsRegistration { version, badge },
            &flags.certificate(&config)?,
        )?);
    }
    let main = match main {
        None if flags.agent.is_some() || flags.endpoint_key || flags.ans_badge.is_some() => {
            return Err(format!("choose an agent with --agent: {names}").into());
        }
        None => left_out(&format!("it names one agent, so choose one with --agent: {names}")),
        Some(main) if main.card_url.scheme() != "https" => {
            left_out("it takes only https, and `public_url` is not")
        }
        main => main,
    };
    let database = config.database.clone().map(|url| url.0);
    let keys = match StoreLocation::new(config.data_dir().to_owned(), database) {
        _ if !flags.endpoint_key => None,
        // New keys, made away from the server, would hide the agent from all who check them.
        StoreLocation::Directory(directory) if !KeyFile::exists(&directory) => {
            let fix = "run this where the server has been started";
            return Err(format!("there are no keys in {}; {fix}", directory.display()).into());
        }
        location => Some(crate::key::keyring(&location).await?),
    };
    let key = keys.as_ref().map(|keys| keys.current(KeyPurpose::Endpoint).public());
    say(zone(domain, &agents, main, key)?);
    more.into_iter().for_each(say);
    Ok(())
}

impl RecordsFlags {
    fn certificate(&self, config: &Config) -> Result<Vec<u8>, String> {
        let file = self.cert.clone().or_else(|| config.certificate_file());
        let file = file.ok_or(
            "these records name a certificate, and the configuration has no [tls]; give --cert",
        )?;
        let pem = duta_trust::text_file::read_pem(&file);
        pem.map_err(|why| format!("cannot read {}: {why}", file.display()))
    }
}

fn left_out<T>(why: &str) -> Option<T> {
    note(format_args!("AID is left out: {why}"));
    None
}
