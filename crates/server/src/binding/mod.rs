//! The protocol's bindings, and what they share. A binding only decodes requests and encodes
//! replies.

mod aip;
mod grpc;
mod jsonrpc;
#[cfg(feature = "mcp")]
mod mcp;
mod report;
mod rest;
mod sse;
mod upload;

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use duta_engine::ext::*;
use duta_engine::{Caller, Engine, RefusedCall};
use duta_trust::KeyringSource;
use duta_types::{
    Error, ErrorExt, ErrorKind, Operation, Request, Response, SendMessageRequest, Version,
    VersionExt,
};
use http::HeaderValue;
use http::header::{ACCEPT, CONTENT_TYPE, ORIGIN};
use http::request::Parts;
use parking_lot::Mutex;

#[cfg(feature = "mcp")]
pub(crate) use mcp::{Catalog, InFlightCalls};
pub(crate) use report::CallReport;
use upload::BodyLimit;
pub(crate) use upload::{RequestBody, Upload};

use crate::admission::{Authenticated, SignatureContext};
use crate::body::Standing;
use crate::dispatch::{CallOutput, dispatch};
use crate::extension::HEADERS;
use crate::headers::{header, stated_version};
use crate::reply::Reply;
use crate::route::CallTarget;
use crate::{ServerState, compression};

/// Events that are ready together go out in one write, up to about this size.
const WRITE_BYTES: usize = 32 << 10;

/// A request for an operation, and all that it takes to answer it.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub(crate) state: &'a ServerState,
    pub(crate) engine: &'a Engine,
    pub(crate) keys: &'a dyn KeyringSource,
    pub(crate) head: &'a Parts,
    pub(crate) peer: Option<IpAddr>,
    /// The agent that the path names.
    pub(crate) agent: Option<&'a str>,
    /// The operator who makes the call from the console.
    pub(crate) operator: Option<&'a str>,
    /// The key that identifies a repeat of the call, for a protocol that has no message id.
    pub(crate) idempotency_key: Option<&'a str>,
    /// How the binding encodes a task, if it can send bytes that other readers share.
    pub(crate) encoding: Option<Encoding>,
    pub(crate) report: &'a Mutex<CallReport>,
}

/// One binding's way to write a response.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    /// Tells it from every other.
    pub(crate) name: &'static str,
    pub(crate) write: fn(Response, Version) -> Result<Vec<u8>, Error>,
}

pub(crate) async fn serve(
    exchange: Exchange<'_>,
    target: CallTarget<'_>,
    upload: Upload<impl RequestBody>,
) -> Reply {
    let mut reply = match target {
        CallTarget::JsonRpc => jsonrpc::serve(exchange, upload).await,
        CallTarget::Rest(path) => rest::serve(exchange, path, upload).await,
        // These futures are boxed, or every request's future would be as large as the largest
        // binding's.
        CallTarget::Grpc { service, method } => {
            Box::pin(grpc::serve(exchange, service, method, upload)).await
        }
        CallTarget::Aip => Box::pin(aip::serve(exchange, upload)).await,
        #[cfg(feature = "mcp")]
        CallTarget::Mcp => Box::pin(mcp::serve(exchange, upload)).await,
    };
    echo_extensions(exchange, target, &mut reply);
    let is_card = {
        let report = &mut *exchange.report.lock();
        report.end_telemetry(target, &mut reply);
        report.admission.take().into_iter().for_each(|held| reply.body_mut().inherit(held));
        reply.body_mut().set_standing(match (&report.caller, report.refusal) {
            (Some(caller), _) if caller.is_anonymous() => Standing::Unsigned,
            (Some(_), Some(ErrorKind::LimitExceeded)) => Standing::Refused,
            (Some(_), _) => Standing::SignedIn,
            (None, _) => Standing::Unsigned,
        });
        report.operation == Some(Operation::GetExtendedAgentCard)
    };
    // gRPC frames its messages, and has a compression of its own.
    if is_card && !matches!(target, CallTarget::Grpc { .. }) {
        compression::compress(exchange.head, &mut reply);
    }
    exchange.finish().await;
    reply
}

/// Sends a message for the console. The operator has already signed in at the admin listener, so
/// authentication is skipped. The rest is the same as for any other call.
pub(crate) async fn send_as_console(
    exchange: Exchange<'_>,
    request: SendMessageRequest,
) -> Result<Option<Response>, Error> {
    let caller = Caller::console();
    exchange.report.lock().caller = Some(caller.clone());
    let answer = dispatch(exchange, caller, Request::SendMessage(request), Version::V1_0).await;
    exchange.finish().await;
    Ok(match answer? {
        CallOutput::Whole(response) => Some(response),
        CallOutput::Encoded(_) | CallOutput::Stream(_) => None,
    })
}

/// Names the activated extensions under the version's header, and under the one that asked for them.
fn echo_extensions(exchange: Exchange<'_>, target: CallTarget<'_>, reply: &mut Reply) {
    let uris = Some(exchange.report.lock().activated.join(", ")).filter(|uris| !uris.is_empty());
    let Some(Ok(uris)) = uris.map(HeaderValue::try_from) else { return };
    let version = match target {
        CallTarget::JsonRpc => exchange.version().ok(),
        CallTarget::Rest(path) => Some(path.version),
        CallTarget::Grpc { service, .. } => grpc::version_of(service),
        CallTarget::Aip => None,
        #[cfg(feature = "mcp")]
        CallTarget::Mcp => None,
    };
    for (name, its_version) in HEADERS.into_iter().zip([Version::V1_0, Version::V0_3]) {
        if version.map(Version::base) == Some(its_version)
            || exchange.head.headers.contains_key(name)
        {
            reply.headers_mut().insert(name, uris.clone());
        }
    }
}

impl<'a> Exchange<'a> {
    async fn admit(self, upload: &mut Upload<impl RequestBody>) -> Result<Caller, Error> {
        let signature_context =
            SignatureContext { url: self.state.stated_url(), engine: self.engine };
        let Authenticated { caller, has_signed } =
            self.state.authenticator.authenticate(self.head, self.peer, signature_context).await?;
        self.report.lock().caller = Some(caller.clone());
        self.state.authenticator.check_rate(&caller)?;
        if has_signed {
            upload.require_digest(&self.head.headers);
        }
        let memory = self.engine.memory().reservation(caller.owner());
        upload.count_against(memory.clone());
        let (shedder, has_own_connection) =
            (&self.state.shared.load_shedder, self.head.version < http::Version::HTTP_2);
        let admission =
            shedder.admit(memory, caller.owner(), has_own_connection, upload.is_large())?;
        self.report.lock().admission = Some(admission);
        Ok(caller)
    }

    /// Admits the caller, and only then reads the body.
    async fn receive(self, mut upload: Upload<impl RequestBody>) -> Result<(Caller, Bytes), Error> {
        let caller = self.admit(&mut upload).await?;
        let limits = &self.state.limits;
        let body = upload.read(BodyLimit::of(limits, &caller), limits.body_timeout).await?;
        if !body.is_empty() {
            self.check_media_type()?;
        }
        Ok((caller, body))
    }

    /// Refuses to add a reply to those that fill the caller's memory. On HTTP/1, the limit on
    /// connections already bounds them.
    pub(crate) fn check_unread_replies(self, caller: &Caller) -> Result<(), Error> {
        match self.head.version {
            http::Version::HTTP_2 => self.engine.memory().check_reserve(caller.owner()),
            _ => Ok(()),
        }
    }

    /// The same exchange, for a binding that writes a task with this `encoding`.
    fn with_encoding(self, encoding: Encoding) -> Self {
        Self { encoding: Some(encoding), ..self }
    }

    /// Refuses forms and plain text, which a web page can post anywhere without a preflight. The
    /// exception is `curl -d`, which labels its JSON as a form, but unlike a browser sends no
    /// `Origin`.
    fn check_media_type(self) -> Result<(), Error> {
        let stated = header(self.head, CONTENT_TYPE).unwrap_or_default();
        let essence = duta_types::essence(&stated);
        let is = |known: &str| essence.eq_ignore_ascii_case(known);
        let unlabelled = is("") || is("application/x-www-form-urlencoded");
        if is("application/json")
            || is(rest::A2A_JSON)
            || unlabelled && !self.head.headers.contains_key(ORIGIN)
        {
            return Ok(());
        }
        let message = format!(
            "the Content-Type is {essence:?}; send application/json or application/a2a+json"
        );
        Err(Error::new(ErrorKind::UnsupportedMediaType, message))
    }

    /// The version that the request asks for, if this server speaks it. A request that states none
    /// asks for 0.3 (§3.6.2).
    fn version(self) -> Result<Version, Error> {
        let stated = stated_version(self.head);
        let version = stated.as_deref().map_or(Ok(Version::V0_3), str::parse).ok();
        version.filter(|version| self.state.versions.contains(version)).ok_or_else(|| {
            let asked = stated.map_or("0.3, which a missing header means,".to_owned(), |text| {
                format!("{text:?}")
            });
            let headers = self.state.versions.iter().map(|it| format!("`A2A-Version: {it}`"));
            let headers = Vec::from_iter(headers).join(" or ");
            let message = format!("A2A version {asked} is not served; send the header {headers}");
            Error::new(ErrorKind::VersionNotSupported, message)
        })
    }

    /// The version of a request in which `what`, such as its path, already implies `base`. A
    /// version header must name that version, or one that adds to it.
    fn version_from(self, base: Version, what: &str) -> Result<Version, Error> {
        let why = match stated_version(self.head).map(|_| self.version()).transpose()? {
            Some(stated) if stated.base() == base => return Ok(stated),
            Some(_) => format!("send `A2A-Version: {base}` or no such header"),
            None if self.state.versions.contains(&base) => return Ok(base),
            None => "that version is not served".to_owned(),
        };
        let message = format!("{what} belongs to A2A {base}: {why}");
        Err(Error::new(ErrorKind::VersionNotSupported, message))
    }

    /// The number of the last event that a resuming subscriber has seen.
    pub(crate) fn last_event_id(self) -> Result<Option<u64>, Error> {
        let id = header(self.head, "last-event-id").map(|id| id.parse()).transpose();
        id.map_err(|_| Error::field("Last-Event-ID", "must be the id of one of the task's events"))
    }

    /// Names an extension in the reply, as one that was activated.
    pub(crate) fn activate(self, uri: &str) {
        self.report.lock().activated.push(uri.to_owned());
    }

    /// Notes that the call is answered with `error`. Only the first error is kept.
    pub(crate) fn refused(self, error: &Error) {
        let mut report = self.report.lock();
        if report.refusal.is_none() {
            report.refusal = Some(error.kind());
            error.refused_skill().inspect(|skill| drop(report.skill.set(Arc::clone(skill))));
            report.mistake = is_mistake(error.kind()).then(|| error.clone());
        }
    }

    /// Counts the call, and audits it if it was refused.
    async fn finish(self) {
        self.state.shared.calls.count(&self.report.lock());
        if let Some(refusal) = self.refusal() {
            Box::pin(self.engine.record_refusal(refusal)).await;
        }
    }

    /// The audit trail's record of the call, if the call was refused.
    fn refusal(self) -> Option<RefusedCall> {
        let CallReport { trace, caller, agent, operation, task, refusal, skill, mistake, .. } =
            &*self.report.lock();
        Some(RefusedCall {
            kind: (*refusal)?,
            caller: caller.clone(),
            address: self.state.authenticator.proxies.client(&self.head.headers, self.peer),
            agent: agent.clone().or_else(|| Some(self.state.agent(self.agent).ok()?.0.clone())),
            operation: *operation,
            skill: skill.get().cloned(),
            denied_by: mistake.as_ref().and_then(|error| error.denied_by().cloned()),
            mistake: mistake.as_ref().map(|error| error.message().to_owned()),
            task: task.clone(),
            trace: trace.clone(),
        })
    }

    fn accepts(self, media_type: &str) -> bool {
        header(self.head, ACCEPT).is_some_and(|accept| accept.contains(media_type))
    }
}

/// Whether an error of this `kind` says that the call was written wrongly, or is not allowed.
fn is_mistake(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(kind, Parse | InvalidRequest | InvalidParams | ContentTypeNotSupported)
        || matches!(kind, VersionNotSupported | ExtensionSupportRequired | PermissionDenied)
}

/// The error for a 1.0 call that was read as 0.3, which happens when a client forgets the header.
fn needs_version_header(what: &str) -> Error {
    let message = format!(
        "{what} belongs to A2A 1.0: add the header `A2A-Version: 1.0`. With none, a call is read as 0.3"
    );
    Error::new(ErrorKind::VersionNotSupported, message)
}
