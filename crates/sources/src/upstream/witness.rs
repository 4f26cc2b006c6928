//! A call to the upstream, as the audit trail has it: once before it leaves, and once answered.

use duta_engine::{PeerCall, Witness};
use duta_types::{Error, Operation, Trace};

use super::link::Connection;

pub(super) struct Witnessed<'a> {
    witness: Witness,
    call: PeerCall<'a>,
}

impl<'a> Witnessed<'a> {
    /// `task_id` is the upstream's, if it has the task yet.
    pub(super) async fn sent(
        witness: Witness,
        Connection { origin, fingerprint, .. }: &'a Connection,
        (operation, task_id): (Operation, &'a str),
        trace: &'a Trace,
    ) -> Result<Self, Error> {
        let (peer, card, outcome) = (&**origin, &**fingerprint, "sent");
        let call = PeerCall { operation, peer, card, task_id, trace, outcome };
        witness.record(call).await.map(|()| Self { witness, call })
    }

    /// The call is on record already, so a store that fails now costs only its answer.
    pub(super) async fn answered(self, task_id: &str) {
        let _ = self.witness.record(PeerCall { task_id, outcome: "answered", ..self.call }).await;
    }

    pub(super) async fn failed(self) {
        let _ = self.witness.record(PeerCall { outcome: "failed", ..self.call }).await;
    }
}
