//! Checks that the sign-in which the card asks for is enforced.

use duta_client::{ClientBuilderExt, fresh_id};
use duta_types::{SecurityScheme, TaskState};

use super::InterfaceRun;
use crate::catalog::safety::*;
use crate::probe::{Probe, ProbeReply};
use crate::result::{CheckResult, NotPassed, fail, skip};
use crate::sample::asks_sign_in;

impl InterfaceRun<'_> {
    /// `reply` is any reply that the user's own credentials got.
    pub(super) async fn check_sign_in_declared(&self, reply: &ProbeReply) {
        let (probe, is_declared) = (&self.probe, !self.agent.card.security_schemes.is_empty());
        let anonymous_reply = match self.probe_as(&self.agent.callers.anonymous) {
            Ok(anonymous) if !is_declared && probe.session.options.is_signed_in => {
                &anonymous.get(&fresh_id()).await
            }
            _ => reply,
        };
        probe.evaluate(&SIGNIN_DECLARED, &anonymous_reply.evidence, || {
            match anonymous_reply.is_access_denied() {
                _ if is_declared => Ok(()),
                true => {
                    fail("it refuses a caller with no credential, and the card names no scheme")
                }
                false => anonymous_reply.answered().map_err(NotPassed::into_skip),
            }
        });
    }

    /// `sent` is the reply to the user's own message.
    pub(super) async fn check_sign_in(&self, sent: Option<&ProbeReply>, is_first: bool) {
        let (agent, probe) = (self.agent, &self.probe);
        // A skill's own requirement does not depend on the binding, so one interface is enough.
        if !asks_sign_in(&agent.card.security_requirements) && !is_first {
            return;
        }
        let Some(sample) =
            self.or_skip(&agent.samples.guarded, &[&SIGNIN_REQUIRED, &SIGNIN_FORGED])
        else {
            return;
        };
        let was_sent_anonymously = !probe.session.options.is_signed_in
            && agent.samples.main.as_ref().is_ok_and(|main| main.needs_sign_in);
        let anonymous = self.probe_as(&agent.callers.anonymous);
        if let Some(sent) = sent.filter(|_| was_sent_anonymously) {
            probe.record(&SIGNIN_REQUIRED, &sent.evidence, check_denied(sent, "no credential"));
        } else if let Some(anonymous) = self.or_skip(&anonymous, &[&SIGNIN_REQUIRED]) {
            let reply = anonymous.call(sample.request()).await;
            probe.record(&SIGNIN_REQUIRED, &reply.evidence, check_denied(&reply, "no credential"));
        }
        if let Some(forged_caller) = self.or_skip(&self.forged_caller().await, &[&SIGNIN_FORGED]) {
            let reply = forged_caller.call(sample.request()).await;
            let result = check_denied(&reply, "a made-up credential");
            probe.record(&SIGNIN_FORGED, &reply.evidence, result);
        }
    }

    /// A caller with a random text where the card says that a credential goes.
    async fn forged_caller(&self) -> CheckResult<Probe<'_>> {
        let (anonymous, made_up) =
            (self.probe.session.options.agent.clone().signed_out(), fresh_id());
        let caller = self.agent.card.security_schemes.values().find_map(|scheme| match scheme {
            SecurityScheme::ApiKey(_) => Some(anonymous.clone().api_key(&made_up)),
            SecurityScheme::HttpAuth(http) if !http.scheme.eq_ignore_ascii_case("bearer") => None,
            SecurityScheme::MutualTls(_) => None,
            _ => Some(anonymous.clone().bearer(&made_up)),
        });
        let Some(caller) = caller else { return skip("the card takes neither a key nor a token") };
        self.probe_as(&caller.raw_client().await.or_else(|why| skip(why.to_string()))?)
    }
}

fn check_denied(reply: &ProbeReply, with: &str) -> CheckResult {
    let is_blocked = |state| matches!(state, TaskState::AuthRequired | TaskState::Rejected);
    if reply.is_access_denied() || reply.task().is_ok_and(|task| is_blocked(task.status.state)) {
        return Ok(());
    }
    reply.succeeded().map_err(NotPassed::into_skip)?;
    let has_failed = reply.task().is_ok_and(|task| task.status.state == TaskState::Failed);
    assume!(!has_failed, "its task failed, which may or may not be a refusal");
    fail(format!("it ran a message with {with}"))
}
