//! What the card declares, against what the agent does. Streaming is with the other checks of streams.

use duta_types::{ErrorKind, Request, Task, Version};

use super::Round;
use crate::catalog::protocol::*;
use crate::catalog::safety::SIGNIN_EXTENDED_CARD;
use crate::probe::Reply;
use crate::verdict::{Miss, Verdict, quote, skip};

impl Round<'_> {
    pub(super) fn has_webhooks(&self) -> bool {
        self.agent.card.capabilities.push_notifications == Some(true)
    }

    pub(super) async fn declared_webhooks(&self, task: &Verdict<Task>) {
        let (probe, check) = (&self.probe, &CAPABILITY_WEBHOOKS);
        let Some(task) = self.having(task, &[check]).filter(|_| probe.has(check)) else { return };
        let reply = probe.ask(Request::ListPushConfigs(task.id.as_str().into())).await;
        match self.has_webhooks() {
            // Some agents call a task with no webhook not found.
            true if reply.is_refused_as(&[ErrorKind::TaskNotFound]) => {
                probe.skip(&[check], "it found no webhook")
            }
            true => probe.note(check, &reply.evidence, reply.succeeded()),
            false => probe.expect(check, &reply, ErrorKind::PushNotificationNotSupported),
        }
    }

    pub(super) async fn extended_card(&self) {
        let (probe, check) = (&self.probe, &CAPABILITY_EXTENDED_CARD);
        let request = || Request::GetExtendedAgentCard(Default::default());
        if self.agent.card.capabilities.extended_agent_card != Some(true) {
            probe.skip(&[check, &SIGNIN_EXTENDED_CARD], "the card declares no extended card");
            if probe.version != Version::V0_3 {
                probe.expect(check, &probe.ask(request()).await, ErrorKind::UnsupportedOperation);
            }
            return;
        }
        let mut reply = probe.ask(request()).await;
        probe.judge(check, &reply.evidence, || {
            let is_unset = reply.is_refused_as(&[ErrorKind::ExtendedAgentCardNotConfigured]);
            assume!(!is_unset, "it declares one, and says that it has none set up");
            reply.succeeded()
        });
        if probe.guest.options.is_signed_in {
            let stranger = self.probe_as(&self.agent.callers.stranger);
            let Some(stranger) = self.having(&stranger, &[&SIGNIN_EXTENDED_CARD]) else { return };
            reply = stranger.ask(request()).await;
        }
        probe.judge(&SIGNIN_EXTENDED_CARD, &reply.evidence, || {
            ensure!(
                !reply.is_success(),
                "it gave the extended card to a caller with no credential"
            );
            assume!(super::sign_in::is_turned_away(&reply), "it refused for another reason");
            Ok(())
        });
    }

    /// `sent` is the reply to a message with only the extensions that the user asked for.
    pub(super) fn required_extensions(&self, sent: &Reply) {
        self.probe.judge(&CAPABILITY_EXTENSIONS, &sent.evidence, || {
            let mut declared = self.agent.card.capabilities.extensions.iter();
            let lacking =
                declared.find(|it| it.required && !self.agent.callers.user.activates(&it.uri));
            let Some(lacking) = lacking else {
                return skip("the message lacked no required extension");
            };
            if !sent.is_refused_as(&[ErrorKind::ExtensionSupportRequired]) {
                sent.succeeded().map_err(Miss::excused)?;
            }
            ensure!(!sent.is_success(), "it took a message without {}", quote(&lacking.uri));
            Ok(())
        });
    }
}
