//! Sets a webhook at the checker's own loopback listener. An agent should refuse it. If the agent
//! accepts it, the delivery is checked too.

use std::convert::Infallible;

use bytes::Bytes;
use duta_client::fresh_id;
use duta_types::{
    AuthenticationInfo, ErrorKind, Request, Response, StreamResponse, Task,
    TaskPushNotificationConfig, TaskPushNotificationConfigRequest,
};
use http::header::AUTHORIZATION;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::InterfaceRun;
use crate::catalog::protocol::*;
use crate::catalog::safety::SAFETY_WEBHOOK;
use crate::result::{CheckEvidence, CheckResult, fail, skip};
use crate::shape::{ViolationKind, Violations, v1};

const MAX_BODY: usize = 4 << 20;
const MAX_CONNECTIONS: usize = 64;

/// A loopback server that stops when it is dropped.
struct WebhookListener {
    url: String,
    deliveries: mpsc::Receiver<ReceivedWebhook>,
    _task: JoinSet<()>,
}

struct ReceivedWebhook {
    authorization: Option<http::HeaderValue>,
    body: Bytes,
}

impl InterfaceRun<'_> {
    pub(super) async fn check_webhook(&self, task: &CheckResult<Task>) {
        let probe = &self.probe;
        let all = [&SAFETY_WEBHOOK, &WEBHOOK_PAYLOAD, &WEBHOOK_AUTHENTICATION, &WEBHOOK_DELETE];
        let prepared = async {
            assume!(self.has_webhooks(), "the agent has no webhooks");
            assume!(self.agent.allows_webhook, "a webhook has effects; give --allow-effects");
            task.clone()?;
            let listener = WebhookListener::open()
                .await
                .or_else(|why| skip(format!("cannot listen: {why}")))?;
            Ok((self.agent.samples.main.clone()?.message(), listener))
        };
        let (mut send, mut listener) = match prepared.await {
            Ok(prepared) => prepared,
            Err(not_passed) => return probe.skip(&all, not_passed.why()),
        };
        let (mut config, secret) = (TaskPushNotificationConfig::new(&listener.url), fresh_id());
        config.authentication = Some(AuthenticationInfo::new("Bearer", &secret));
        send.configuration.task_push_notification_config = Some(config);
        send.configuration.return_immediately = true;
        let reply = probe.call(Request::SendMessage(send)).await;
        // The agent took the same message without a webhook, so this error is about the webhook.
        let is_refused = reply.error().is_some()
            && !reply.is_refused_as(&[
                ErrorKind::PushNotificationNotSupported,
                ErrorKind::LimitExceeded,
            ]);
        if is_refused {
            probe.record(&SAFETY_WEBHOOK, &reply.evidence, Ok(()));
            return probe.skip(&all[1..], "the agent refuses a webhook on this machine");
        }
        let task = reply.task();
        let Some(&task) = self.or_skip(&task, &all) else { return };
        let stored = self.stored(&task.id, &listener.url).await;
        let delivery =
            timeout(probe.session.options.call_timeout() / 2, listener.deliveries.recv()).await;
        let delivery = delivery.ok().flatten();
        probe.evaluate(&SAFETY_WEBHOOK, &reply.evidence, || match (&delivery, &stored) {
            (Some(_), _) => fail("it accepted a webhook at 127.0.0.1, and called it"),
            (None, Some(_)) => fail("it accepted a webhook at 127.0.0.1"),
            (None, None) => skip("it neither refused the webhook, nor kept it, nor called it"),
        });
        match delivery {
            Some(delivery) => {
                self.check_delivery(delivery, &task.id, &secret, reply.evidence.clone())
            }
            None => probe.skip(&all[1..3], "nothing came to this machine's listener"),
        }
        match stored {
            Some(webhook) => self.delete(webhook).await,
            None => probe.skip(&all[3..], "the agent does not list the webhook"),
        }
    }

    async fn stored(&self, task_id: &str, url: &str) -> Option<TaskPushNotificationConfigRequest> {
        let reply = self.probe.call(Request::ListPushConfigs(task_id.into())).await;
        let Ok(Response::PushConfigs(listed)) = reply.response() else { return None };
        let id = &listed.configs.iter().find(|config| config.url == url)?.id;
        let webhook = TaskPushNotificationConfigRequest::new(task_id, id);
        let undo = (self.probe.client.clone(), Request::DeletePushConfig(webhook.clone()));
        self.probe.session.webhooks.borrow_mut().push(undo);
        Some(webhook)
    }

    async fn delete(&self, webhook: TaskPushNotificationConfigRequest) {
        let probe = &self.probe;
        let deleted = probe.call(Request::DeletePushConfig(webhook.clone())).await;
        probe.session.webhooks.borrow_mut().clear();
        // A webhook need not outlast its task.
        if !deleted.is_refused_as(&[ErrorKind::TaskNotFound]) {
            probe.record(&WEBHOOK_DELETE, &deleted.evidence, deleted.succeeded());
        }
        if deleted.is_success() && probe.applies(&WEBHOOK_DELETE) {
            let reply = probe.call(Request::GetPushConfig(webhook)).await;
            let holds = !reply.is_success();
            probe.require(&WEBHOOK_DELETE, &reply.evidence, holds, "the webhook can still be read");
        }
    }

    fn check_delivery(
        &self,
        delivery: ReceivedWebhook,
        task_id: &str,
        secret: &str,
        mut evidence: CheckEvidence,
    ) {
        let ReceivedWebhook { authorization, body } = delivery;
        evidence.seen = format!("at the listener, with the Authorization {authorization:?}:");
        evidence.append_seen(&body);
        self.probe.evaluate(&WEBHOOK_PAYLOAD, &evidence, || {
            let json: Value =
                duta_types::decode_reply(&body).or_else(|_| fail("it is not JSON"))?;
            Violations::of(&json, v1::event(self.probe.version))
                .result(&[ViolationKind::Shape, ViolationKind::Name])?;
            let event: StreamResponse =
                duta_types::decode_reply(&body).or_else(|why| fail(why.to_string()))?;
            ensure!(event.task_id().is_none_or(|id| id == task_id), "it is about another task");
            Ok(())
        });
        self.probe.evaluate(&WEBHOOK_AUTHENTICATION, &evidence, || {
            let given = authorization.as_ref().and_then(|it| it.to_str().ok()?.split_once(' '));
            let is_right = given
                .is_some_and(|(scheme, it)| scheme.eq_ignore_ascii_case("bearer") && it == secret);
            ensure!(is_right, "the webhook's bearer token was not sent");
            Ok(())
        });
    }
}

impl WebhookListener {
    async fn open() -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let path = format!("/duta-check/{}", fresh_id());
        let url = format!("http://{}{path}", listener.local_addr()?);
        let ((sender, deliveries), mut task) = (mpsc::channel(1), JoinSet::new());
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let is_ours = request.method() == http::Method::POST && request.uri().path() == path;
            let (authorization, sender) =
                (request.headers().get(AUTHORIZATION).cloned(), sender.clone());
            async move {
                if let Ok(body) = Limited::new(request.into_body(), MAX_BODY).collect().await
                    && is_ours
                {
                    // Only the first delivery is checked.
                    let _ =
                        sender.try_send(ReceivedWebhook { authorization, body: body.to_bytes() });
                }
                Ok::<_, Infallible>(http::Response::new(Empty::<Bytes>::new()))
            }
        });
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while connections.len() < MAX_CONNECTIONS
                && let Ok((socket, _)) = listener.accept().await
            {
                connections.spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        });
        Ok(Self { url, deliveries, _task: task })
    }
}
