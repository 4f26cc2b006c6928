//! What is asked of one interface, and in which order.

mod capabilities;
mod errors;
mod list;
mod privacy;
mod send;
mod sign_in;
mod stream;
mod task;
mod webhook;

use std::cell::RefCell;

use duta_client::fresh_id;
use duta_client::raw::RawClient;
use duta_types::{AgentCard, AgentInterface, Binding, SendMessageResponse, Version};
use url::Url;

use crate::Shortfall;
use crate::catalog::Check;
use crate::catalog::protocol::INTERFACE_ANSWERS;
use crate::probe::{Answer, Door, Probe, Reply};
use crate::sample::Samples;
use crate::verdict::{Evidence, Miss, Verdict};
pub(crate) use privacy::judge_ids;

/// What is known of the agent as a whole.
pub(crate) struct Agent<'a> {
    pub(crate) card: &'a AgentCard,
    pub(crate) served_from: Option<&'a Url>,
    pub(crate) samples: Samples,
    pub(crate) allows_webhook: bool,
    pub(crate) callers: &'a Callers,
    /// The first answer on each interface, once its task had settled.
    pub(crate) answers: RefCell<Vec<Answered>>,
}

/// Those whom the checker calls as.
pub(crate) struct Callers {
    pub(crate) user: RawClient,
    pub(crate) stranger: RawClient,
    pub(crate) second: Option<RawClient>,
}

pub(crate) struct Answered {
    pub(crate) binding: Binding,
    pub(crate) version: Version,
    pub(crate) answer: SendMessageResponse,
    pub(crate) evidence: Evidence,
}

/// The examination of one interface.
pub(crate) struct Round<'a> {
    pub(crate) agent: &'a Agent<'a>,
    pub(crate) interface: &'a AgentInterface,
    pub(crate) probe: Probe<'a>,
}

impl<'a> Round<'a> {
    /// The first call, which starts no work.
    pub(crate) async fn knock(&self) -> Reply {
        self.probe.get(&fresh_id()).await
    }

    /// Returns whether the other interfaces are worth the same.
    pub(crate) async fn run(&self, knock: Reply) -> bool {
        let probe = &self.probe;
        // Checks that need no more than one interface go on the first that gets a result.
        let is_first = self.agent.answers.borrow().is_empty();
        if let Answer::Silence { why, .. } | Answer::Unasked(why) = &knock.answer {
            probe.note(&INTERFACE_ANSWERS, &knock.evidence, knock.answered());
            probe.stop(why);
            return true;
        }
        // Each further try would count towards locking the user out.
        if probe.guest.shortfall.get() == Some(Shortfall::TurnedAway)
            && probe.guest.options.is_signed_in
            && sign_in::is_turned_away(&knock)
        {
            probe.note(&INTERFACE_ANSWERS, &knock.evidence, knock.answered());
            probe.stop("the credential was refused");
            return true;
        }
        let sent = self.send().await;
        let answered = knock.answered().or_else(|miss| match &sent {
            Ok(sent) => sent.answered().map_err(|_| miss),
            Err(_) => Err(miss),
        });
        probe.note(&INTERFACE_ANSWERS, &knock.evidence, answered.clone());
        self.sign_in_declared(sent.as_ref().unwrap_or(&knock)).await;
        self.sign_in(sent.as_ref().ok(), is_first).await;
        self.weigh(answered.is_ok(), &knock);
        if let Err(miss) = answered {
            probe.stop(miss.why());
            return true;
        }
        self.errors(&knock, is_first).await;
        self.extended_card().await;
        let task = self.outcome(&sent).await;
        if let Ok(Reply { answer: Answer::Silence { why, .. }, .. }) = &sent {
            probe.stop(why);
            return false;
        }
        if let (Err(miss), Some(Shortfall::OutOfTime)) = (&sent, probe.guest.shortfall.get()) {
            probe.stop(miss.why());
            return false;
        }
        let is_welcome = sent.as_ref().is_ok_and(Reply::is_success);
        let streamed = self.stream(is_welcome).await;
        self.declared_webhooks(&task).await;
        self.task(&task, sent.as_ref().ok(), streamed).await;
        self.privacy(&task).await;
        if is_first {
            self.repeat(&sent).await;
            self.webhook(&task).await;
        }
        true
    }

    /// One interface that answers is enough for a verdict. So is a refusal that the card foretold.
    fn weigh(&self, has_answered: bool, knock: &Reply) {
        let guest = self.probe.guest;
        let was_due = !guest.options.is_signed_in && !self.agent.card.security_schemes.is_empty();
        let is_refused = sign_in::is_turned_away(knock);
        guest.shortfall.update(|so_far| match so_far {
            None | Some(Shortfall::OutOfTime) => so_far,
            Some(_) if has_answered || (is_refused && was_due) => None,
            Some(_) if is_refused => Some(Shortfall::TurnedAway),
            Some(_) => so_far,
        });
    }

    /// The same interface, as another caller.
    fn probe_as(&self, caller: &RawClient) -> Verdict<Probe<'a>> {
        let line = caller.interface(self.agent.card, self.agent.served_from, self.interface);
        let line = line.map_err(|why| Miss::Skip(why.to_string()))?.into();
        Ok(Probe::new(self.probe.guest, Door { place: self.probe.place.clone(), line }))
    }

    /// What there is to go on with. If there is nothing, `checks` are skipped.
    fn having<'t, T>(&self, it: &'t Verdict<T>, checks: &[&'static Check]) -> Option<&'t T> {
        it.as_ref().inspect_err(|miss| self.probe.skip(checks, miss.why())).ok()
    }
}
