//! What a caller is told when an upstream fails. The details and the upstream's address go to the log.

use duta_client::{ClientError, ClientErrorExt, ClientErrorKind};
use duta_engine::ext::SourceTurn;
use duta_engine::overload::SourceSignal;
use duta_engine::{Failure, Turn};
use duta_types::ErrorKind;

use super::connection::UpstreamConnection;

/// Whether the upstream refused the call because of what the caller sent.
pub(super) fn is_refusal(error: &ClientError) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        ClientErrorKind::Protocol(
            InvalidParams
                | UnsupportedOperation
                | ContentTypeNotSupported
                | ExtensionSupportRequired
                | TooLarge
        )
    )
}

/// Whether a rule, a scope, a quota or a rate of the upstream's stood in the way.
pub(super) fn is_denial(error: &ClientError) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), ClientErrorKind::Protocol(PermissionDenied | LimitExceeded))
}

/// Whether a message that ended with this error was certainly not acted on. An error event may follow some work.
pub(super) fn was_not_acted_on(error: &ClientError) -> bool {
    (error.never_ran() || is_denial(error)) && error.stream_error().is_none()
}

/// Says what `error` shows of the upstream's health, and keeps it for the operator. A pause that it asks for may be for any one of
/// its skills, so that holds only for the caller who was told so.
pub(super) fn report_health(turn: &Turn, error: &ClientError) {
    use ClientErrorKind::*;
    let cause = error.to_string();
    turn.explain_failure(move || cause.clone());
    turn.report_source(match (error.kind(), error.retry_after()) {
        (Unreachable, _) if error.never_ran() => SourceSignal::Unreachable,
        (Protocol(_), Some(wait)) => SourceSignal::RetryAfter { wait, is_callers_own: true },
        (Unreachable | Timeout | OutcomeUnknown | Protocol(ErrorKind::Unavailable), _) => {
            SourceSignal::Unavailable
        }
        (Protocol(_), None) => SourceSignal::Answered,
        _ => return,
    });
}

/// `has_task` says that the upstream is known to have started the work.
pub(super) fn upstream_failure(
    upstream: &UpstreamConnection,
    error: &ClientError,
    has_task: bool,
) -> Failure {
    use ClientErrorKind::*;
    tracing::warn!(agent = upstream.settings.agent, error = ?error.to_string(), "the upstream failed");
    upstream.mark_stale();
    let (cause, may_have_run) = match error.kind() {
        Unreachable if has_task => ("cannot be reached any more (limits.reconnect_timeout)", true),
        Unreachable | AddressRefused => ("cannot be reached", false),
        UntrustedCard => ("is not the one that this server has pinned", false),
        NoToken => ("needs a token, which this server could not get", false),
        Unrecorded => ("was not called, since this server's store is failing", false),
        Timeout => ("did not answer in time", false),
        OutcomeUnknown => ("was sent the message, but its answer was lost", true),
        TooLarge => ("sent more than is allowed (limits.max_reply)", true),
        Protocol(ErrorKind::InvalidAgentResponse) => {
            ("answered with something that is not A2A", true)
        }
        CertificateRefused | Protocol(ErrorKind::Unauthenticated) => {
            ("does not accept the credentials that this server has for it", false)
        }
        Protocol(ErrorKind::PermissionDenied) => ("does not allow this server's request", false),
        Protocol(ErrorKind::LimitExceeded) => ("says that this server is past a limit", false),
        Protocol(ErrorKind::Unavailable) => ("is too busy", false),
        Protocol(kind) => (&*format!("answered with {}", kind.name()), true),
        _ => ("has no card that can be used", false),
    };
    let outcome = match has_task || may_have_run {
        true => "The outcome is unknown, and the message was not sent again.",
        false => "The message was not acted on.",
    };
    format!("The upstream agent {cause}. {outcome}").into()
}
