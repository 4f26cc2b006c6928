//! Checks that the agent has the capabilities that its card declares. Streaming is in `stream`.

use duta_types::{ErrorKind, Request, Task, Version};

use super::InterfaceRun;
use crate::catalog::protocol::*;
use crate::catalog::safety::SIGNIN_EXTENDED_CARD;
use crate::probe::ProbeReply;
use crate::result::{CheckResult, NotPassed, quote, skip};

impl InterfaceRun<'_> {
    pub(super) fn has_webhooks(&self) -> bool {
        self.agent.card.capabilities.push_notifications == Some(true)
    }

    pub(super) async fn check_declared_webhooks(&self, task: &CheckResult<Task>) {
        let (probe, check) = (&self.probe, &CAPABILITY_WEBHOOKS);
        let Some(task) = self.or_skip(task, &[check]).filter(|_| probe.applies(check)) else {
            return;
        };
        let reply = probe.call(Request::ListPushConfigs(task.id.as_str().into())).await;
        match self.has_webhooks() {
            // Some agents answer TaskNotFoundError for a task that has no webhook.
            true if reply.is_refused_as(&[ErrorKind::TaskNotFound]) => {
                probe.skip(&[check], "it found no webhook")
            }
            true => probe.record(check, &reply.evidence, reply.succeeded()),
            false => probe.check_error(check, &reply, ErrorKind::PushNotificationNotSupported),
        }
    }

    pub(super) async fn check_extended_card(&self) {
        let (probe, check) = (&self.probe, &CAPABILITY_EXTENDED_CARD);
        let request = || Request::GetExtendedAgentCard(Default::default());
        if self.agent.card.capabilities.extended_agent_card != Some(true) {
            probe.skip(&[check, &SIGNIN_EXTENDED_CARD], "the card declares no extended card");
            if probe.version != Version::V0_3 {
                let reply = probe.call(request()).await;
                probe.check_error(check, &reply, ErrorKind::UnsupportedOperation);
            }
            return;
        }
        let mut reply = probe.call(request()).await;
        probe.evaluate(check, &reply.evidence, || {
            let is_unset = reply.is_refused_as(&[ErrorKind::ExtendedAgentCardNotConfigured]);
            assume!(!is_unset, "it declares one, and says that it has none set up");
            reply.succeeded()
        });
        if probe.session.options.is_signed_in {
            let anonymous = self.probe_as(&self.agent.callers.anonymous);
            let Some(anonymous) = self.or_skip(&anonymous, &[&SIGNIN_EXTENDED_CARD]) else {
                return;
            };
            reply = anonymous.call(request()).await;
        }
        probe.evaluate(&SIGNIN_EXTENDED_CARD, &reply.evidence, || {
            ensure!(
                !reply.is_success(),
                "it gave the extended card to a caller with no credential"
            );
            assume!(reply.is_access_denied(), "it refused for another reason");
            Ok(())
        });
    }

    /// `sent` is the reply to a message with only the extensions that the user asked for.
    pub(super) fn check_required_extensions(&self, sent: &ProbeReply) {
        self.probe.evaluate(&CAPABILITY_EXTENSIONS, &sent.evidence, || {
            let mut declared = self.agent.card.capabilities.extensions.iter();
            let lacking =
                declared.find(|it| it.required && !self.agent.callers.user.activates(&it.uri));
            let Some(lacking) = lacking else {
                return skip("the message lacked no required extension");
            };
            if !sent.is_refused_as(&[ErrorKind::ExtensionSupportRequired]) {
                sent.succeeded().map_err(NotPassed::into_skip)?;
            }
            ensure!(!sent.is_success(), "it took a message without {}", quote(&lacking.uri));
            Ok(())
        });
    }
}
