//! Calls that an agent makes for one of its own tasks: each message and cancel is written to the
//! audit trail before it leaves, and again once it is answered.

use duta_trust::audit::PeerCall;
use duta_types::{Request, Response, SendMessageResponse};

use crate::state::ClientState;
use crate::{ClientError, ClientErrorKind};

impl ClientState {
    /// Makes `call`, which sends `request`. `task_of` finds the agent's id for the task in its answer.
    pub(crate) async fn audited<T>(
        &self,
        request: &Request,
        call: impl Future<Output = Result<T, ClientError>>,
        task_of: fn(&T) -> Option<&str>,
    ) -> Result<T, ClientError> {
        let is_cancel = matches!(request, Request::CancelTask(_));
        let is_audited = is_cancel || request.operation().sends_message();
        let Some(recorder) = self.options.recorder.as_ref().filter(|_| is_audited) else {
            return call.await;
        };
        let record = |task_id: Option<&str>, outcome| {
            let peer = self.peer();
            recorder.record(PeerCall {
                operation: request.operation(),
                peer: &peer.current_url().0.origin().ascii_serialization(),
                card: peer.fingerprint(),
                task_id: task_id.or(request.task_id()).unwrap_or_default(),
                trace: self.options.credentials.trace.as_ref(),
                outcome,
            })
        };
        match record(None, "sent").await {
            Ok(()) => {}
            // Work that was canceled is stopped even if that cannot be recorded.
            Err(_) if is_cancel => return call.await,
            Err(error) => {
                let message = format!("the message was not sent, since {}", error.message());
                return Err(ClientError::new(ClientErrorKind::Unrecorded, message).unsent());
            }
        }
        let answer = call.await;
        // The call is in the trail already, so a store that fails now loses only the record of its answer.
        let _ = match &answer {
            Ok(answer) => record(task_of(answer), "answered"),
            Err(error) => record(error.accepted_task(), "failed"),
        }
        .await;
        answer
    }
}

pub(crate) fn task_of(response: &Response) -> Option<&str> {
    match response {
        Response::Sent(SendMessageResponse::Task(task)) => Some(&task.id),
        _ => None,
    }
}
