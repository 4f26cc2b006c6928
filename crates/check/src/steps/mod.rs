//! Runs the checks of one interface, in order.

mod capabilities;
mod errors;
mod generations;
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

use crate::IncompleteReason;
use crate::catalog::CheckDefinition;
use crate::catalog::protocol::INTERFACE_ANSWERS;
use crate::probe::{Probe, ProbeOutcome, ProbeReply};
use crate::result::{CheckEvidence, CheckResult, NotPassed};
use crate::sample::SampleMessages;
use crate::session::InterfaceClient;
pub(crate) use privacy::check_ids;

/// What is known of the agent as a whole.
pub(crate) struct AgentUnderTest<'a> {
    pub(crate) card: &'a AgentCard,
    pub(crate) served_from: Option<&'a Url>,
    pub(crate) samples: SampleMessages,
    pub(crate) allows_webhook: bool,
    pub(crate) callers: &'a CheckIdentities,
    /// The first answer on each interface, once its task had settled.
    pub(crate) answers: RefCell<Vec<InterfaceAnswer>>,
}

/// The identities that the checker calls as.
pub(crate) struct CheckIdentities {
    pub(crate) user: RawClient,
    pub(crate) anonymous: RawClient,
    pub(crate) second: Option<RawClient>,
}

pub(crate) struct InterfaceAnswer {
    pub(crate) binding: Binding,
    pub(crate) version: Version,
    pub(crate) answer: SendMessageResponse,
    pub(crate) evidence: CheckEvidence,
}

/// The checks of one interface.
pub(crate) struct InterfaceRun<'a> {
    pub(crate) agent: &'a AgentUnderTest<'a>,
    pub(crate) interface: &'a AgentInterface,
    pub(crate) probe: Probe<'a>,
}

impl<'a> InterfaceRun<'a> {
    /// Makes the first call: `GetTask` with an unknown id, which starts no work.
    pub(crate) async fn first_call(&self) -> ProbeReply {
        self.probe.get(&fresh_id()).await
    }

    /// Runs every step, and returns whether to go on to the next interface.
    pub(crate) async fn run(&self, first_reply: ProbeReply) -> bool {
        let probe = &self.probe;
        // Checks that need no more than one interface go on the first that gets a result.
        let is_first = self.agent.answers.borrow().is_empty();
        if let ProbeOutcome::NoResponse { why, .. } | ProbeOutcome::NotSent(why) =
            &first_reply.outcome
        {
            probe.record(&INTERFACE_ANSWERS, &first_reply.evidence, first_reply.answered());
            probe.stop_early(why);
            return true;
        }
        // Each further try would count towards locking the user out.
        if probe.session.incomplete.get() == Some(IncompleteReason::AccessDenied)
            && probe.session.options.is_signed_in
            && first_reply.is_access_denied()
        {
            probe.record(&INTERFACE_ANSWERS, &first_reply.evidence, first_reply.answered());
            probe.stop_early("the credential was refused");
            return true;
        }
        let sent = self.send().await;
        let answered = first_reply.answered().or_else(|not_passed| match &sent {
            Ok(sent) => sent.answered().map_err(|_| not_passed),
            Err(_) => Err(not_passed),
        });
        probe.record(&INTERFACE_ANSWERS, &first_reply.evidence, answered.clone());
        self.check_sign_in_declared(sent.as_ref().unwrap_or(&first_reply)).await;
        self.check_sign_in(sent.as_ref().ok(), is_first).await;
        self.update_incomplete(answered.is_ok(), &first_reply);
        if let Err(not_passed) = answered {
            probe.stop_early(not_passed.why());
            return true;
        }
        self.check_errors(&first_reply, is_first).await;
        self.check_extended_card().await;
        let task = self.check_answer(&sent).await;
        if let Ok(ProbeReply { outcome: ProbeOutcome::NoResponse { why, .. }, .. }) = &sent {
            probe.stop_early(why);
            return false;
        }
        if let (Err(not_passed), Some(IncompleteReason::OutOfTime)) =
            (&sent, probe.session.incomplete.get())
        {
            probe.stop_early(not_passed.why());
            return false;
        }
        let was_accepted = sent.as_ref().is_ok_and(ProbeReply::is_success);
        let streamed = self.check_streaming(was_accepted).await;
        self.check_declared_webhooks(&task).await;
        self.check_task(&task, sent.as_ref().ok(), streamed).await;
        self.check_privacy(&task).await;
        if is_first {
            self.check_repeat(&sent).await;
            self.check_webhook(&task).await;
        }
        true
    }

    /// The run counts as complete once one interface answers, or denies access as its card said.
    fn update_incomplete(&self, has_answered: bool, first_reply: &ProbeReply) {
        let session = self.probe.session;
        let was_declared =
            !session.options.is_signed_in && !self.agent.card.security_schemes.is_empty();
        let is_refused = first_reply.is_access_denied();
        session.incomplete.update(|so_far| match so_far {
            None | Some(IncompleteReason::OutOfTime) => so_far,
            Some(_) if has_answered || (is_refused && was_declared) => None,
            Some(_) if is_refused => Some(IncompleteReason::AccessDenied),
            Some(_) => so_far,
        });
    }

    /// A probe of the same interface, as another caller.
    fn probe_as(&self, caller: &RawClient) -> CheckResult<Probe<'a>> {
        let raw = caller.interface(self.agent.card, self.agent.served_from, self.interface);
        let raw = raw.map_err(|why| NotPassed::Skip(why.to_string()))?.into();
        let client = InterfaceClient { place: self.probe.place.clone(), raw };
        Ok(Probe::new(self.probe.session, client))
    }

    /// Returns the value of `needed`, or else skips `checks` with its reason.
    fn or_skip<'t, T>(
        &self,
        needed: &'t CheckResult<T>,
        checks: &[&'static CheckDefinition],
    ) -> Option<&'t T> {
        needed.as_ref().inspect_err(|not_passed| self.probe.skip(checks, not_passed.why())).ok()
    }
}
