//! Checks calls that an agent must refuse. None of them should start any work.

use duta_client::fresh_id;
use duta_types::{Binding, ErrorKind, Request};
use http::HeaderValue;

use super::InterfaceRun;
use crate::catalog::protocol::*;
use crate::probe::{ProbeReply, VERSION};
use crate::result::{fail, skip};
use crate::sample::message;

impl InterfaceRun<'_> {
    pub(super) async fn check_errors(&self, first_reply: &ProbeReply, is_first: bool) {
        let probe = &self.probe;
        // §3.3.2 counts an id of the wrong form as invalid.
        match first_reply.is_refused_as(&[ErrorKind::InvalidParams]) {
            true => probe.skip(&[&ERROR_TASK_NOT_FOUND], "the agent's task ids are not UUIDs"),
            false => probe.check_error(&ERROR_TASK_NOT_FOUND, first_reply, ErrorKind::TaskNotFound),
        }
        if probe.binding == Binding::JsonRpc {
            self.check_envelopes().await;
        }
        self.check_versions(first_reply, is_first).await;
        if self.agent.samples.main.is_ok() && probe.applies(&ERROR_PARAMS) {
            let reply = probe.call(Request::SendMessage(message([]))).await;
            probe.check_error(&ERROR_PARAMS, &reply, ErrorKind::InvalidParams);
        }
    }

    async fn check_envelopes(&self) {
        for (check, body, wanted) in [
            (&ERROR_PARSE, r#"{"jsonrpc":"2.0","id":"#, ErrorKind::Parse),
            (&ERROR_REQUEST, r#"{"jsonrpc":"2.0","id":1}"#, ErrorKind::InvalidRequest),
            (
                &ERROR_METHOD,
                r#"{"jsonrpc":"2.0","id":1,"method":"NoSuchMethod","params":{}}"#,
                ErrorKind::MethodNotFound,
            ),
        ] {
            let reply = self.probe.call_with(get_unknown(), |http| http.body(body)).await;
            self.probe.check_error(check, &reply, wanted);
        }
    }

    async fn check_versions(&self, first_reply: &ProbeReply, is_first: bool) {
        let probe = &self.probe;
        let call_with_version = async |version: Option<&str>| {
            let version = version.and_then(|it| HeaderValue::from_str(it).ok());
            let change = |mut http: duta_net::Request| {
                http.headers.remove(VERSION);
                http.headers.extend(version.map(|it| (VERSION, it)));
                http
            };
            probe.call_with(get_unknown(), change).await
        };
        if probe.applies(&VERSION_UNSUPPORTED) {
            let reply = call_with_version(Some("99.0")).await;
            probe.check_error(&VERSION_UNSUPPORTED, &reply, ErrorKind::VersionNotSupported);
        }
        // The other bindings have routes of their own for each version.
        if probe.applies(&VERSION_ABSENT) && probe.binding == Binding::JsonRpc {
            let reply = call_with_version(None).await;
            probe.evaluate(&VERSION_ABSENT, &reply.evidence, || {
                reply.answered()?;
                let as_old = [
                    ErrorKind::VersionNotSupported,
                    ErrorKind::MethodNotFound,
                    ErrorKind::InvalidRequest,
                ];
                match reply.error() {
                    Some(error) if as_old.contains(&error.kind) => Ok(()),
                    Some(error) if error.kind == ErrorKind::Internal => {
                        skip(format!("it answered {error}"))
                    }
                    Some(error) => fail(format!("it answered {error}, as in 1.0")),
                    None => fail("it served GetTask, which 0.3 does not have"),
                }
            });
        }
        if probe.applies(&VERSION_PATCH) && is_first {
            let (version, patched) = (probe.version, format!("{}.7", probe.version));
            let reply = call_with_version(Some(&patched)).await;
            probe.evaluate(&VERSION_PATCH, &reply.evidence, || {
                let usual = first_reply.error().map(|it| it.kind);
                assume!(
                    usual.is_some_and(|it| it != ErrorKind::Internal),
                    "there is no proper refusal in {version} to compare with"
                );
                reply.answered()?;
                ensure!(
                    reply.error().map(|it| it.kind) == usual,
                    "{patched} is answered otherwise than {version}"
                );
                Ok(())
            });
        }
    }
}

fn get_unknown() -> Request {
    Request::GetTask(fresh_id().as_str().into())
}
