//! Calls that an agent must refuse, none of which should start any work.

use duta_client::fresh_id;
use duta_types::{Binding, ErrorKind, Request};
use http::HeaderValue;

use super::Round;
use crate::catalog::protocol::*;
use crate::probe::{Reply, VERSION};
use crate::sample::message;
use crate::verdict::{fail, skip};

impl Round<'_> {
    pub(super) async fn errors(&self, knock: &Reply, is_first: bool) {
        let probe = &self.probe;
        // §3.3.2 counts an id of the wrong form as invalid.
        match knock.is_refused_as(&[ErrorKind::InvalidParams]) {
            true => probe.skip(&[&ERROR_TASK_NOT_FOUND], "the agent's task ids are not UUIDs"),
            false => probe.expect(&ERROR_TASK_NOT_FOUND, knock, ErrorKind::TaskNotFound),
        }
        if probe.binding == Binding::JsonRpc {
            self.envelopes().await;
        }
        self.versions(knock, is_first).await;
        if self.agent.samples.main.is_ok() && probe.has(&ERROR_PARAMS) {
            let reply = probe.ask(Request::SendMessage(message([]))).await;
            probe.expect(&ERROR_PARAMS, &reply, ErrorKind::InvalidParams);
        }
    }

    async fn envelopes(&self) {
        for (check, body, wanted) in [
            (&ERROR_PARSE, r#"{"jsonrpc":"2.0","id":"#, ErrorKind::Parse),
            (&ERROR_REQUEST, r#"{"jsonrpc":"2.0","id":1}"#, ErrorKind::InvalidRequest),
            (
                &ERROR_METHOD,
                r#"{"jsonrpc":"2.0","id":1,"method":"NoSuchMethod","params":{}}"#,
                ErrorKind::MethodNotFound,
            ),
        ] {
            let reply = self.probe.ask_with(get_unknown(), |http| http.body(body)).await;
            self.probe.expect(check, &reply, wanted);
        }
    }

    async fn versions(&self, knock: &Reply, is_first: bool) {
        let probe = &self.probe;
        let stating = async |version: Option<&'static str>| {
            let change = |mut http: duta_net::Request| {
                http.headers.remove(VERSION);
                http.headers.extend(version.map(|it| (VERSION, HeaderValue::from_static(it))));
                http
            };
            probe.ask_with(get_unknown(), change).await
        };
        if probe.has(&VERSION_UNSUPPORTED) {
            probe.expect(
                &VERSION_UNSUPPORTED,
                &stating(Some("99.0")).await,
                ErrorKind::VersionNotSupported,
            );
        }
        // The other bindings have routes of their own for each version.
        if probe.has(&VERSION_ABSENT) && probe.binding == Binding::JsonRpc {
            let reply = stating(None).await;
            probe.judge(&VERSION_ABSENT, &reply.evidence, || {
                reply.answered()?;
                let as_old = [
                    ErrorKind::VersionNotSupported,
                    ErrorKind::MethodNotFound,
                    ErrorKind::InvalidRequest,
                ];
                match reply.refusal() {
                    Some(refusal) if as_old.contains(&refusal.kind) => Ok(()),
                    Some(refusal) if refusal.kind == ErrorKind::Internal => {
                        skip(format!("it answered {refusal}"))
                    }
                    Some(refusal) => fail(format!("it answered {refusal}, as in 1.0")),
                    None => fail("it served GetTask, which 0.3 does not have"),
                }
            });
        }
        if probe.has(&VERSION_PATCH) && is_first {
            let reply = stating(Some("1.0.7")).await;
            probe.judge(&VERSION_PATCH, &reply.evidence, || {
                let usual = knock.refusal().map(|it| it.kind);
                assume!(
                    usual.is_some_and(|it| it != ErrorKind::Internal),
                    "there is no proper refusal in 1.0 to compare with"
                );
                reply.answered()?;
                ensure!(
                    reply.refusal().map(|it| it.kind) == usual,
                    "1.0.7 is answered otherwise than 1.0"
                );
                Ok(())
            });
        }
    }
}

fn get_unknown() -> Request {
    Request::GetTask(fresh_id().as_str().into())
}
