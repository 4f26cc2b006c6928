//! One run, from the card to the cleaning up.

use std::cell::RefCell;

use duta_client::{ClientBuilderExt, ClientError, ClientErrorKind};
use duta_net::is_loopback;
use duta_types::{AgentCard, AgentInterface};
use futures_util::future::{OptionFuture, join_all};
use tokio::time::{sleep, timeout};

use crate::card::{Cards, Reader};
use crate::catalog::protocol::INTERFACE_ANSWERS;
use crate::guest::Guest;
use crate::notebook::Notebook;
use crate::probe::{Door, MAX_BYTES, Probe};
use crate::reach::Reach;
use crate::sample::Samples;
use crate::steps::{Agent, Callers, Round, judge_ids};
use crate::verdict::quote;
use crate::{Audience, Options, Report, Shortfall};

/// Three bindings in two versions, and two more.
const MAX_INTERFACES: usize = 8;
/// The most messages on one interface, and those that are sent on only one.
const MESSAGES: (usize, usize) = (8, 3);

/// Checks an agent, within `options.time`. If `interrupted` comes first, it cleans up and reports then.
///
/// An error is about the options, and never about the agent.
pub async fn run(
    options: &Options,
    audience: &dyn Audience,
    interrupted: impl Future<Output = ()>,
) -> Result<Report, ClientError> {
    let notebook = Notebook::new(audience);
    let guest = Guest::new(options, audience, &notebook);
    tokio::select! {
        outcome = Box::pin(examine(&guest)) => outcome?,
        () = sleep(options.time - options.cleaning_time()) => {
            guest.shortfall.set(Some(Shortfall::OutOfTime));
            notebook.cover().stop("the time ran out; raise --timeout");
        }
        () = interrupted => notebook.cover().stop("the check was interrupted"),
    }
    audience.progress("Cleaning up");
    let _ = timeout(options.cleaning_time(), guest.clean_up()).await;
    let (outcomes, mut notes) = notebook.close();
    notes.extend(guest.left_behind());
    let (requests, messages) = (guest.requests.get(), guest.messages.get());
    Ok(Report { outcomes, notes, requests, messages, shortfall: guest.shortfall.get() })
}

async fn examine(guest: &Guest<'_>) -> Result<(), ClientError> {
    let (options, cover) = (guest.options, guest.notebook.cover());
    let visit =
        |caller: &duta_client::ClientBuilder| caller.clone().max_reply(MAX_BYTES).raw_client();
    let callers = Callers {
        user: visit(&options.agent).await?,
        stranger: visit(&options.agent.clone().signed_out()).await?,
        second: OptionFuture::from(options.second_caller.as_ref().map(visit)).await.transpose()?,
    };
    guest.audience.progress("Reading the card");
    let reader = Reader { guest, user: &callers.user, stranger: &callers.stranger };
    let Some(cards) = reader.read().await else {
        cover.stop("there is no card to go by");
        return Ok(());
    };
    cards.judge(guest, &callers.stranger).await;
    let card = match cards.new.model() {
        Ok(card) => card,
        Err(why) => {
            cover.stop(format!("the card cannot be read: {why}"));
            return Ok(());
        }
    };
    if let Some(id) = options.skill.as_ref().filter(|id| card.skills.iter().all(|it| it.id != **id))
    {
        return Err(duta_client::invalid_option(format!("the card has no skill {id:?}")));
    }
    let interfaces = &card.supported_interfaces;
    if !interfaces.is_empty() && !interfaces.iter().any(|it| options.wants(it)) {
        return Err(duta_client::invalid_option(
            "the card has no interface of that binding and version",
        ));
    }
    let reach = Reach { reader: &reader, cards: &cards, card: &card };
    reach.by_card().await;
    match options.is_card_only {
        true => cover.stop("only the card was asked for"),
        false => call(guest, &callers, &reach).await,
    }
    Ok(())
}

async fn call(guest: &Guest<'_>, callers: &Callers, reach: &Reach<'_>) {
    let (Reach { card, cards, .. }, options) = (reach, guest.options);
    let (doors, served_from) = (doors(guest, callers, cards, card), cards.new.served_from.as_ref());
    // Until an interface shows otherwise.
    guest.shortfall.set(Some(Shortfall::NothingAnswered));
    if doors.is_empty() {
        return guest.notebook.cover().stop("the card has no interface that could be called");
    }
    let is_local =
        doors.iter().map(|(_, door)| door.line.url()).chain(served_from).all(is_loopback);
    let allows_webhook = options.allows_effects || is_local;
    let samples = Samples::choose(card, options, is_local);
    announce(guest, &samples, doors.len());
    let agent =
        Agent { card, served_from, samples, allows_webhook, callers, answers: RefCell::default() };
    let rounds = Vec::from_iter(doors.iter().map(|(interface, door)| Round {
        agent: &agent,
        interface,
        probe: Probe::new(guest, door.clone()),
    }));
    // Together, so that an agent that hangs costs one wait.
    let mut knocks = join_all(rounds.iter().map(Round::knock)).await.into_iter().zip(&rounds);
    for (knock, round) in knocks.by_ref() {
        if !Box::pin(round.run(knock)).await {
            break;
        }
    }
    for (knock, round) in knocks {
        round.probe.note(&INTERFACE_ANSWERS, &knock.evidence, knock.answered());
        round.probe.stop("a message on another interface got no reply in time");
    }
    judge_ids(guest, &agent);
    reach.by_answers(&agent.answers.borrow());
    reach.by_ping(doors.iter().map(|(_, door)| door)).await;
}

/// The interfaces to call. One that cannot be is noted, with the reason.
fn doors<'a>(
    guest: &Guest<'_>,
    callers: &Callers,
    cards: &Cards,
    card: &'a AgentCard,
) -> Vec<(&'a AgentInterface, Door)> {
    let (options, mut seen, mut doors) = (guest.options, Vec::<&AgentInterface>::new(), Vec::new());
    for interface in &card.supported_interfaces {
        let wire = interface.wire();
        if !options.wants(interface) || seen.contains(&interface) {
            continue;
        }
        if seen.len() == MAX_INTERFACES {
            guest.notebook.cover().stop(format!("only {MAX_INTERFACES} interfaces are called"));
            break;
        }
        let AgentInterface { protocol_binding, protocol_version, .. } = interface;
        let mut place = match wire {
            Some((binding, version)) => format!("{binding} {version}"),
            None => quote(&format!("{protocol_binding} {protocol_version}")),
        };
        if seen.iter().any(|other| other.wire() == wire) {
            place += &format!(" #{}", seen.len() + 1);
        }
        seen.push(interface);
        match callers.user.interface(card, cards.new.served_from.as_ref(), interface) {
            Ok(line) => doors.push((interface, Door { place, line: line.into() })),
            Err(error) => {
                let why = match error.kind() {
                    ClientErrorKind::UntrustedOrigin => {
                        format!("{error}; allow it with --trust-origin")
                    }
                    ClientErrorKind::AddressRefused => {
                        format!("{error}; allow it with --egress-allow")
                    }
                    _ => error.to_string(),
                };
                let page =
                    guest.notebook.page(place, wire.map_or(duta_types::Version::V1_0, |it| it.1));
                page.skip(&[&INTERFACE_ANSWERS], &why);
                page.stop(why);
            }
        }
    }
    doors
}

fn announce(guest: &Guest<'_>, samples: &Samples, interfaces: usize) {
    let texts = samples.describe();
    if !texts.is_empty() {
        let (most, texts) = (interfaces * MESSAGES.0 + MESSAGES.1, texts.join(", "));
        guest.audience.announce(&guest.notebook.shown(&format!(
            "The agent will be sent up to {most} real messages: {texts}. --card-only sends none"
        )));
    }
}
