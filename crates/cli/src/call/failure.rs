//! Why a command failed: its code, its exit status and what to do next.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use duta_client::{ClientError, ClientErrorExt, ClientErrorKind};
use duta_types::{AgentCard, Error, ErrorKind, ErrorKindExt, SecurityScheme, Version};
use serde_json::json;

use super::console::{Console, OutputFormat};
use super::text::quoted;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientFailure {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    InvalidCard(String),
    #[error("{0}")]
    Untrusted(String),
    #[error("{0}")]
    Unpaid(String),
    #[error("gave up after {}, as --timeout asks", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("interrupted")]
    Interrupted,
    #[error("{} is already there", .0.display())]
    FileExists(PathBuf),
    #[error("cannot save {}: {}", .0.display(), .1)]
    Save(PathBuf, io::Error),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

/// The failure of a command whose arguments or settings are wrong.
pub(crate) fn usage(why: impl ToString) -> ClientFailure {
    ClientFailure::Usage(why.to_string())
}

impl ClientFailure {
    pub(super) fn endless_pages() -> Self {
        let why = "the agent's pages go in a circle, or have no end";
        Self::Client(Error::new(ErrorKind::InvalidAgentResponse, why).into())
    }

    /// Reports a failure that came before there were settings.
    pub(super) fn report(&self, console: &Console) -> ExitCode {
        self.report_with(console, false, None)
    }

    pub(super) fn report_with(
        &self,
        console: &Console,
        signed_in: bool,
        hint: Option<String>,
    ) -> ExitCode {
        // The reader has all that it wanted, as with `| head`.
        if matches!(self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let (code, exit) = self.code(signed_in);
        let message = console.redact(&self.to_string());
        let envelope = json!({ "error": {
            "code": code, "message": message, "hint": hint, "a2aCode": self.wire_code(),
        }});
        if console.format() != OutputFormat::Json || console.json(&envelope).is_err() {
            console.note("Error", &message);
            console.note("Code", &code);
            hint.inspect(|hint| console.note("Hint", hint));
        }
        exit.into()
    }

    pub(super) fn hint(
        &self,
        version: Version,
        signed_in: bool,
        card: Option<&AgentCard>,
    ) -> Option<String> {
        use ClientErrorKind::*;
        let error = match self {
            Self::Client(error) => error,
            Self::FileExists(_) => return Some("choose another --dir, or add --force".to_owned()),
            _ => return None,
        };
        let hint = match error.kind() {
            Protocol(ErrorKind::VersionNotSupported) => match version {
                Version::V0_3 | Version::V1_1 => "leave out --a2a-version, to speak 1.0",
                _ => "add --a2a-version 0.3 or 1.1 to call an agent that speaks only that version",
            },
            Protocol(ErrorKind::PermissionDenied) if signed_in => {
                "the agent does not allow you this call: change its input, get the scope that it names, or ask its operator"
            }
            Protocol(ErrorKind::Unauthenticated | ErrorKind::PermissionDenied) => match signed_in {
                true => "check the credential against what `duta card get` says is required",
                false => return Some(how_to_sign_in(card)),
            },
            Protocol(ErrorKind::ExtensionSupportRequired) => {
                "add --extension URI for each that `duta card get` shows as required"
            }
            Protocol(_) => match error.retry_after() {
                Some(wait) => return Some(format!("try again in {} s", wait.as_secs())),
                None => "add --debug to see the request and the agent's reply",
            },
            CardNotFound => "give -a the agent's origin, its card's full URL, or its card's file",
            UntrustedOrigin => "if that origin is the agent's own, name it with --trust-origin",
            AddressRefused => "if you trust that address, name it with --egress-allow",
            CertificateRefused => {
                "give --client-cert a certificate that is in date, and from a CA that the agent trusts"
            }
            NoToken => "sign in with `duta auth login`, or check what it was given",
            Unreachable if error.has_failed_server_check() => {
                "`duta discover` with the same --ans-log shows the agent's records and its tier"
            }
            Unreachable if error.is_bad_server_certificate() => {
                "the certificate must name this host, be in date, and come from a CA that the system or --ca-cert trusts"
            }
            Unreachable | Timeout => "check the address, and that the agent is running",
            TooLarge => "raise --max-reply, if the agent is to be trusted with more",
            OutcomeUnknown => match error.message_id() {
                Some(id) => {
                    return Some(format!(
                        "look for its task with `duta task list` before you send it again; with \
                         --message-id {}, an agent that knows repeats, as Duta does, runs it once",
                        quoted(id)
                    ));
                }
                None => "see whether it is there with `duta task push-config list`",
            },
            _ => return None,
        };
        Some(hint.to_owned())
    }

    /// The error's code and the exit status. A code that neither A2A nor its CLI specification defines
    /// starts with `DUTA_ERR_`.
    fn code(&self, signed_in: bool) -> (String, u8) {
        use ClientErrorKind::*;
        let kind = match self {
            Self::Usage(_) => InvalidOption,
            Self::InvalidCard(_) => InvalidCard,
            Self::Untrusted(_) => UntrustedCard,
            Self::Timeout(_) => return ("A2ACLI_ERR_TIMEOUT".to_owned(), 5),
            // A shell reports SIGINT with this status.
            Self::Interrupted => return ("DUTA_ERR_INTERRUPTED".to_owned(), 130),
            Self::Unpaid(_) => return ("DUTA_ERR_NOT_PAID".to_owned(), 1),
            Self::FileExists(_) => return ("DUTA_ERR_FILE_EXISTS".to_owned(), 1),
            Self::Output(_) | Self::Save(..) => return ("A2ACLI_ERR_INTERNAL".to_owned(), 1),
            Self::Client(error) => error.kind(),
        };
        let (code, exit) = match kind {
            Protocol(ErrorKind::Unauthenticated | ErrorKind::PermissionDenied) => match signed_in {
                true => ("A2ACLI_ERR_AUTH_FAILED", 4),
                false => ("A2ACLI_ERR_CREDENTIALS_MISSING", 4),
            },
            Protocol(ErrorKind::Unavailable) | AddressRefused | Unreachable | Timeout => {
                ("A2ACLI_ERR_UNREACHABLE", 3)
            }
            Protocol(kind) if kind.is_http_error() => {
                return (format!("DUTA_ERR_{}", kind.reason()), 1);
            }
            Protocol(kind) => (kind.name(), 1),
            CertificateRefused if !signed_in => ("A2ACLI_ERR_CREDENTIALS_MISSING", 4),
            NoToken | CertificateRefused => ("A2ACLI_ERR_AUTH_FAILED", 4),
            InvalidOption => ("A2ACLI_ERR_USAGE", 2),
            CardNotFound => ("A2ACLI_ERR_CARD_NOT_FOUND", 3),
            InvalidCard => ("A2ACLI_ERR_CARD_INVALID", 1),
            NoInterface => ("DUTA_ERR_NO_INTERFACE", 1),
            UntrustedCard => ("DUTA_ERR_UNTRUSTED_CARD", 1),
            UntrustedOrigin => ("DUTA_ERR_UNTRUSTED_ORIGIN", 1),
            // The status is not 3, which a script may take as permission to retry.
            OutcomeUnknown => ("DUTA_ERR_OUTCOME_UNKNOWN", 1),
            TooLarge => ("DUTA_ERR_REPLY_TOO_LARGE", 1),
            _ => ("A2ACLI_ERR_INTERNAL", 1),
        };
        (code.to_owned(), exit)
    }

    /// The JSON-RPC code, whichever binding was used, so that a script need not know the binding.
    fn wire_code(&self) -> Option<i32> {
        let Self::Client(error) = self else { return None };
        let ClientErrorKind::Protocol(kind) = error.kind() else { return None };
        Some(if kind.is_http_error() { kind.http_status().into() } else { kind.code() })
    }
}

/// Names the flags for the schemes that `card` declares, or else the usual ones.
fn how_to_sign_in(card: Option<&AgentCard>) -> String {
    let schemes = card.into_iter().flat_map(|card| card.security_schemes.values());
    let ways = schemes.filter_map(|scheme| match scheme {
        SecurityScheme::ApiKey(_) => Some("--api-key"),
        SecurityScheme::HttpAuth(http) => match &*http.scheme.to_ascii_lowercase() {
            "bearer" => Some("--bearer"),
            "wpt" => Some("--workload-token and --workload-key"),
            "signature" => Some("--sign-as and --signing-key"),
            _ => None,
        },
        SecurityScheme::OAuth2(_) | SecurityScheme::OpenIdConnect(_) => Some("`duta auth login`"),
        SecurityScheme::MutualTls(_) => Some("--client-cert"),
        _ => None,
    });
    let mut ways = Vec::from_iter(ways.collect::<BTreeSet<_>>());
    if ways.is_empty() {
        ways = vec!["--api-key", "--bearer", "`duta auth login`"];
    }
    format!("sign in with {}, as `duta card get` shows", ways.join(" or "))
}
