//! Drives one run, from fetching the card to cleaning up.

use std::cell::RefCell;

use duta_client::{ClientBuilder, ClientBuilderExt, ClientError, ClientErrorKind, invalid_option};
use duta_net::is_loopback;
use duta_types::{AgentCard, AgentInterface, Request, Version};
use futures_util::future::{OptionFuture, join_all};
use tokio::time::{sleep, timeout};

use crate::card::{CardFetcher, PublicCards};
use crate::catalog::protocol::INTERFACE_ANSWERS;
use crate::findings::FindingLog;
use crate::probe::{MAX_BYTES, Probe, explain};
use crate::reach::ReachChecks;
use crate::result::quote;
use crate::sample::SampleMessages;
use crate::session::{CheckSession, InterfaceClient};
use crate::steps::{AgentUnderTest, CheckIdentities, InterfaceRun, check_ids};
use crate::{CheckObserver, CheckOptions, CheckReport, IncompleteReason};

/// Enough for three bindings in three versions, and two more interfaces.
const MAX_INTERFACES: usize = 11;
const MESSAGES_PER_INTERFACE: usize = 9;
/// The messages of the checks that run on only one interface.
const MESSAGES_PER_RUN: usize = 3;

/// Checks an agent within its time limit, or cleans up and reports when `interrupted` completes.
///
/// An error is about the options, and never about the agent.
pub async fn run(
    options: &CheckOptions,
    observer: &dyn CheckObserver,
    interrupted: impl Future<Output = ()>,
) -> Result<CheckReport, ClientError> {
    let findings = FindingLog::new(observer);
    let session = CheckSession::new(options, observer, &findings);
    tokio::select! {
        outcome = Box::pin(check_agent(&session)) => outcome?,
        () = sleep(options.timeout - options.cleanup_timeout()) => {
            session.incomplete.set(Some(IncompleteReason::OutOfTime));
            session.stop_early("the time ran out; raise --timeout");
        }
        () = interrupted => session.stop_early("the check was interrupted"),
    }
    observer.progress("Cleaning up");
    let _ = timeout(options.cleanup_timeout(), clean_up(&session)).await;
    let (outcomes, mut notes) = findings.finish();
    notes.extend(session.leftover_notes());
    let (requests, messages) = (session.requests.get(), session.messages.get());
    Ok(CheckReport { outcomes, notes, requests, messages, incomplete: session.incomplete.get() })
}

/// Cancels the tasks that have not ended, and deletes the webhooks.
async fn clean_up(session: &CheckSession<'_>) {
    let webhooks = session.webhooks.take();
    join_all(webhooks.into_iter().map(async |(client, delete)| {
        Probe::new(session, client).call(delete).await;
    }))
    .await;
    join_all(session.open_tasks().into_iter().map(async |(client, id)| {
        let probe = Probe::new(session, client);
        let reply = probe.call(Request::CancelTask(id.as_str().into())).await;
        // It may have ended since it was last seen.
        if reply.task().is_err() {
            probe.get(&id).await;
        }
    }))
    .await;
}

async fn check_agent(session: &CheckSession<'_>) -> Result<(), ClientError> {
    let options = session.options;
    let raw_client = |caller: &ClientBuilder| caller.clone().max_reply(MAX_BYTES).raw_client();
    let callers = CheckIdentities {
        user: raw_client(&options.agent).await?,
        anonymous: raw_client(&options.agent.clone().signed_out()).await?,
        second: OptionFuture::from(options.second_caller.as_ref().map(raw_client))
            .await
            .transpose()?,
    };
    session.observer.progress("Reading the card");
    let fetcher = CardFetcher { session, user: &callers.user, anonymous: &callers.anonymous };
    let Some(cards) = fetcher.read().await else {
        session.stop_early("there is no card to go by");
        return Ok(());
    };
    cards.check(session, &callers.anonymous).await;
    let card = match cards.versioned.model() {
        Ok(card) => card,
        Err(why) => {
            session.stop_early(format!("the card cannot be read: {why}"));
            return Ok(());
        }
    };
    if let Some(id) = options.skill.as_ref().filter(|id| card.skills.iter().all(|it| it.id != **id))
    {
        if !duta_types::listing::is_compact(&card.skills) {
            return Err(invalid_option(format!("the card has no skill {id:?}")));
        }
        if options.message.is_none() {
            let why =
                format!("the card is compact, and has no example of {id:?}; give --message too");
            return Err(invalid_option(why));
        }
    }
    let interfaces = &card.supported_interfaces;
    if !interfaces.is_empty() && !interfaces.iter().any(|it| options.wants(it)) {
        return Err(invalid_option("the card has no interface of that binding and version"));
    }
    let reach = ReachChecks { fetcher: &fetcher, cards: &cards, card: &card };
    reach.by_card().await;
    match options.is_card_only {
        true => session.stop_early("only the card was asked for"),
        false => call_interfaces(session, &callers, &reach).await,
    }
    Ok(())
}

async fn call_interfaces(
    session: &CheckSession<'_>,
    callers: &CheckIdentities,
    reach: &ReachChecks<'_>,
) {
    let (ReachChecks { card, cards, .. }, options) = (reach, session.options);
    let (clients, served_from) =
        (clients(session, callers, cards, card), cards.versioned.served_from.as_ref());
    // This stands until an interface answers.
    session.incomplete.set(Some(IncompleteReason::NothingAnswered));
    if clients.is_empty() {
        return session.stop_early("the card has no interface that could be called");
    }
    let is_local =
        clients.iter().map(|(_, client)| client.raw.url()).chain(served_from).all(is_loopback);
    let allows_webhook = options.allows_effects || is_local;
    let samples = SampleMessages::choose(card, options, is_local);
    announce(session, &samples, clients.len());
    let agent = AgentUnderTest {
        card,
        served_from,
        samples,
        allows_webhook,
        callers,
        answers: RefCell::default(),
    };
    let runs = Vec::from_iter(clients.iter().map(|(interface, client)| InterfaceRun {
        agent: &agent,
        interface,
        probe: Probe::new(session, client.clone()),
    }));
    // The first calls run concurrently, so that a hung agent costs only one timeout.
    let mut first_replies =
        join_all(runs.iter().map(InterfaceRun::first_call)).await.into_iter().zip(&runs);
    for (first_reply, run) in first_replies.by_ref() {
        if !Box::pin(run.run(first_reply)).await {
            break;
        }
    }
    for (first_reply, run) in first_replies {
        run.probe.record(&INTERFACE_ANSWERS, &first_reply.evidence, first_reply.answered());
        run.probe.stop_early("a message on another interface got no reply in time");
    }
    check_ids(session, &agent);
    reach.by_answers(&agent.answers.borrow());
    reach.by_ping(clients.iter().map(|(_, client)| client)).await;
}

/// The interfaces to call. An interface that cannot be called is recorded, with the reason.
fn clients<'a>(
    session: &CheckSession<'_>,
    callers: &CheckIdentities,
    cards: &PublicCards,
    card: &'a AgentCard,
) -> Vec<(&'a AgentInterface, InterfaceClient)> {
    let (options, mut seen, mut clients) =
        (session.options, Vec::<&AgentInterface>::new(), Vec::new());
    for interface in &card.supported_interfaces {
        let wire = interface.wire();
        if !options.wants(interface) || seen.contains(&interface) {
            continue;
        }
        if seen.len() == MAX_INTERFACES {
            session.stop_early(format!("only {MAX_INTERFACES} interfaces are called"));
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
        match callers.user.interface(card, cards.versioned.served_from.as_ref(), interface) {
            Ok(raw) => clients.push((interface, InterfaceClient { place, raw: raw.into() })),
            Err(error) => {
                let why = match error.kind() {
                    ClientErrorKind::UntrustedOrigin => {
                        format!("{error}; allow it with --trust-origin")
                    }
                    _ => explain(&error),
                };
                let recorder =
                    session.findings.recorder(place, wire.map_or(Version::V1_0, |it| it.1));
                recorder.skip(&[&INTERFACE_ANSWERS], &why);
                recorder.stop_early(why);
            }
        }
    }
    clients
}

fn announce(session: &CheckSession<'_>, samples: &SampleMessages, interfaces: usize) {
    let texts = samples.describe();
    if !texts.is_empty() {
        let most = interfaces * MESSAGES_PER_INTERFACE + MESSAGES_PER_RUN;
        let texts = texts.join(", ");
        session.observer.announce(&session.findings.redact_and_clip(&format!(
            "The agent will be sent up to {most} real messages: {texts}. --card-only sends none"
        )));
    }
}
