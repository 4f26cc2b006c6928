//! An agent whose one source is an upstream.

use duta::{Agent as _, ClientBuilder, ClientErrorKind, Policy};
use duta_client::Contacts;
use duta_engine::ReplaceableAgent;
use duta_sources::upstream::{Options, Terms, Upstream};
use toml::Spanned;
use url::Url;

use super::description::Description;
use super::publish::Report;
use super::reload::{Commit, Revisable};
use crate::call::key_text;
use crate::config::oauth::Calling;
use crate::config::{Agent, Config, Source, with_terms};
use crate::problem::Problem;

/// An upstream, as it is served.
pub(super) struct Front {
    upstream: Upstream,
    served: ReplaceableAgent,
    has_credentials: bool,
}

/// The source of `agent`, if it is an upstream. What goes only with one is refused without.
pub(super) fn source<'a>(
    name: &Spanned<String>,
    agent: &'a Agent,
    config: &Config,
) -> Result<Option<&'a Spanned<Source>>, Problem> {
    let found = agent.sources.iter().find(|source| source.get_ref().upstream.is_some());
    let has_rules = agent.allow.is_some() || agent.approval.is_some() || agent.cost.is_some();
    let has_terms = has_rules || agent.public.is_some() || !agent.scopes.is_empty();
    let (span, why) = match (found, agent.skills.keys().next()) {
        (None, _) if has_terms => (
            name.span(),
            "`public`, `scopes`, `allow`, `approval` and `cost` go on an agent only if its source is an `upstream`; put them under [agents.NAME.skills.ID]",
        ),
        (Some(source), _) if agent.sources.len() > 1 => (
            source.span(),
            "an `upstream` must be its agent's only source; give it an agent of its own",
        ),
        (Some(_), Some(id)) => (
            id.span(),
            "an upstream picks its own skill, so no rule can be kept for one; put it on the agent",
        ),
        (Some(_), _) if let Some(checkout) = &agent.checkout => {
            (checkout.span(), "an upstream picks its own skill, so it cannot have a `checkout`")
        }
        (Some(_), _) if agent.public == Some(true) && !agent.scopes.is_empty() => {
            (name.span(), "an agent cannot be `public` and need `scopes`; remove one of the two")
        }
        _ => return Ok(found),
    };
    Err(config.origin.at(span, why))
}

/// With `insist`, an upstream that does not answer is an error, and not just a warning.
pub(super) async fn agent(
    name: &str,
    agent: &Agent,
    source: &Spanned<Source>,
    config: &Config,
    insist: bool,
) -> Result<(Front, Report), Problem> {
    let wrong = |why: String| config.origin.at(source.span(), why);
    let source = source.get_ref();
    super::source::check_keys(source).map_err(wrong)?;
    let (url, client) = partner(source, config).map_err(wrong)?;
    // A contact's URL is not in the file.
    let mut secrets = super::secrets::of(source, &config.variables, config.origin.directory());
    secrets.add_url(&url);
    let has_credentials = source.signing.is_some()
        || secrets.has_credential()
        || !source.headers.is_empty()
        || source.oauth.is_some()
        || url.authority().contains('@')
        || url.query().is_some();

    let mut client = client.max_reply(config.limits.on_apis().max_reply);
    for (name, value) in &source.headers {
        client = client.header(name.get_ref(), value);
    }
    for rule in &config.egress.allow {
        client = client.egress_allow(rule.0.to_string());
    }
    if let Some(signing) = &source.signing {
        client = client.sign_requests(&signing.agent, config.origin.directory().join(&signing.key));
    }
    if let Some(file) = &source.ca_cert {
        client = client.ca_cert(config.origin.directory().join(file));
    }
    let redactor = super::secrets::redactor(&secrets);
    let mut delegation = None;
    match source.oauth.as_ref().map(|oauth| oauth.calling(Some(&url))).transpose().map_err(wrong)? {
        Some(Calling::AsItself(tokens)) => {
            super::secrets::hide_tokens(&tokens, &redactor);
            client = client.tokens(tokens);
        }
        Some(Calling::AsCaller(_)) if agent.approval.is_some() => {
            let why = "an approval comes after its caller's token is gone, so this `oauth.grant` cannot \
                       go with `approval`; ask for the approval at the upstream";
            return Err(wrong(why.to_owned()));
        }
        Some(Calling::AsCaller(onward)) => delegation = Some(onward),
        None => {}
    }
    let options = Options {
        url,
        client,
        delegation,
        redactor,
        agent: name.to_owned(),
        max_hops: config.limits.max_delegation_depth(),
        patience: config.limits.reconnect_timeout(),
    };
    let (upstream, error) = Upstream::start(options, terms(agent, source, has_credentials)).await;
    let mut report = Report::default();
    match error {
        Some(error) if insist || error.kind() == ClientErrorKind::InvalidOption => {
            return Err(wrong(format!("the upstream cannot be used: {error}")));
        }
        Some(error) if error.kind() == ClientErrorKind::UntrustedCard => {
            report.warnings.push(format!("the upstream of `{name}` will not be called: {error}"));
        }
        Some(error) => report.warnings.push(format!(
            "the upstream of `{name}` is not answering, and will be tried again: {error}"
        )),
        None => {}
    }
    let skills = upstream.profile().skills.into_iter();
    report.published = skills.map(|skill| (skill.card.id, skill.policy)).collect();
    Ok((
        Front { served: ReplaceableAgent::new(upstream.clone()), upstream, has_credentials },
        report,
    ))
}

fn terms(agent: &Agent, source: &Source, has_credentials: bool) -> Terms {
    let read_only = source.read_only == Some(true);
    let policy = if read_only { Policy::read_only() } else { Policy::effects() };
    let policy = policy.public(agent.public.unwrap_or(read_only && !has_credentials));
    let description = Description::of(agent);
    Terms {
        policy: with_terms(
            policy.scopes(&agent.scopes),
            &agent.allow,
            &agent.approval,
            &agent.cost,
        ),
        adjust: Box::new(move |profile| description.apply(profile)),
    }
}

impl Revisable for Front {
    fn served(&self) -> ReplaceableAgent {
        self.served.clone()
    }

    fn revise(&self, _: &Spanned<String>, new: &Agent, _: &Config) -> Result<Commit, Problem> {
        let source = new.sources.first().expect("its sources are as they were");
        let terms = terms(new, source.get_ref(), self.has_credentials);
        let (served, revised) = (self.served(), self.upstream.on_terms(terms));
        Ok(Box::new(move || served.replace(revised)))
    }
}

/// Where the upstream is, and a client that holds it to its pin.
fn partner(source: &Source, config: &Config) -> Result<(Url, ClientBuilder), String> {
    let named = &source.upstream.as_ref().expect("it is an upstream").0.0;
    let contacts = Contacts::of_user();
    let contact = contacts.get(named).map_err(|why| why.to_string())?;
    let url = contact.as_ref().map_or(named, |contact| &contact.url).parse().map_err(|_| {
        format!(
            "{named:?} is neither a whole URL nor a contact of this user; see `duta contact list`"
        )
    })?;
    let client = contacts.client(named).map_err(|why| why.to_string())?;
    match (&source.card_key, contact) {
        (None, _) => Ok((url, client)),
        (Some(_), Some(_)) => Err("a contact has its key already; remove `card_key`".to_owned()),
        (Some(key), None) => {
            let key = key_text(key, config.origin.directory())
                .map_err(|why| format!("`card_key` {why}"))?;
            Ok((url, client.pin_key(key)))
        }
    }
}
