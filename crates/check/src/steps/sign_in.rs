//! Whether the sign-in that the card asks for is enforced.

use duta_client::{ClientBuilderExt, fresh_id};
use duta_types::{ErrorKind, SecurityScheme, TaskState};

use super::Round;
use crate::catalog::safety::*;
use crate::probe::{Probe, Reply};
use crate::sample::asks_sign_in;
use crate::verdict::{Miss, Verdict, fail, skip};

impl Round<'_> {
    /// `reply` is one that the user got.
    pub(super) async fn sign_in_declared(&self, reply: &Reply) {
        let (probe, is_declared) = (&self.probe, !self.agent.card.security_schemes.is_empty());
        let anonymous = match self.probe_as(&self.agent.callers.stranger) {
            Ok(stranger) if !is_declared && probe.guest.options.is_signed_in => {
                &stranger.get(&fresh_id()).await
            }
            _ => reply,
        };
        probe.judge(&SIGNIN_DECLARED, &anonymous.evidence, || match is_turned_away(anonymous) {
            _ if is_declared => Ok(()),
            true => fail("it refuses a caller with no credential, and the card names no scheme"),
            false => anonymous.answered().map_err(Miss::excused),
        });
    }

    /// `sent` is the reply to the user's own message.
    pub(super) async fn sign_in(&self, sent: Option<&Reply>, is_first: bool) {
        let (agent, probe) = (self.agent, &self.probe);
        // A skill's own requirement is no matter of the binding.
        if !asks_sign_in(&agent.card.security_requirements) && !is_first {
            return;
        }
        let Some(sample) = self.having(&agent.samples.guarded, &[&SIGNIN_REQUIRED, &SIGNIN_FORGED])
        else {
            return;
        };
        let was_that_test = !probe.guest.options.is_signed_in
            && agent.samples.main.as_ref().is_ok_and(|main| main.needs_sign_in);
        let stranger = self.probe_as(&agent.callers.stranger);
        if let Some(sent) = sent.filter(|_| was_that_test) {
            probe.note(&SIGNIN_REQUIRED, &sent.evidence, kept_out(sent, "no credential"));
        } else if let Some(stranger) = self.having(&stranger, &[&SIGNIN_REQUIRED]) {
            let reply = stranger.ask(sample.request()).await;
            probe.note(&SIGNIN_REQUIRED, &reply.evidence, kept_out(&reply, "no credential"));
        }
        if let Some(forger) = self.having(&self.forger().await, &[&SIGNIN_FORGED]) {
            let reply = forger.ask(sample.request()).await;
            probe.note(&SIGNIN_FORGED, &reply.evidence, kept_out(&reply, "a made-up credential"));
        }
    }

    /// A caller with a random text where the card says that a credential goes.
    async fn forger(&self) -> Verdict<Probe<'_>> {
        let (stranger, made_up) = (self.probe.guest.options.agent.clone().signed_out(), fresh_id());
        let caller = self.agent.card.security_schemes.values().find_map(|scheme| match scheme {
            SecurityScheme::ApiKey(_) => Some(stranger.clone().api_key(&made_up)),
            SecurityScheme::HttpAuth(http) if !http.scheme.eq_ignore_ascii_case("bearer") => None,
            SecurityScheme::MutualTls(_) => None,
            _ => Some(stranger.clone().bearer(&made_up)),
        });
        let Some(caller) = caller else { return skip("the card takes neither a key nor a token") };
        self.probe_as(&caller.raw_client().await.or_else(|why| skip(why.to_string()))?)
    }
}

fn kept_out(reply: &Reply, with: &str) -> Verdict {
    let is_held = |state| matches!(state, TaskState::AuthRequired | TaskState::Rejected);
    if is_turned_away(reply) || reply.task().is_ok_and(|task| is_held(task.status.state)) {
        return Ok(());
    }
    reply.succeeded().map_err(Miss::excused)?;
    let has_failed = reply.task().is_ok_and(|task| task.status.state == TaskState::Failed);
    assume!(!has_failed, "its task failed, which may or may not be a refusal");
    fail(format!("it ran a message with {with}"))
}

pub(super) fn is_turned_away(reply: &Reply) -> bool {
    reply.is_refused_as(&[ErrorKind::Unauthenticated, ErrorKind::PermissionDenied])
}
