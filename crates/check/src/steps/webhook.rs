//! A webhook at the checker's own loopback listener. An agent should refuse it, and one that does not
//! shows how it delivers.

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

use super::Round;
use crate::catalog::protocol::*;
use crate::catalog::safety::SAFETY_WEBHOOK;
use crate::shape::{Flaw, Flaws, v1};
use crate::verdict::{Evidence, Verdict, fail, skip};

const MAX_BODY: usize = 4 << 20;
const MAX_CONNECTIONS: usize = 64;

/// It stops when it is dropped.
struct Listener {
    url: String,
    deliveries: mpsc::Receiver<Delivery>,
    _task: JoinSet<()>,
}

struct Delivery {
    authorization: Option<http::HeaderValue>,
    body: Bytes,
}

impl Round<'_> {
    pub(super) async fn webhook(&self, task: &Verdict<Task>) {
        let probe = &self.probe;
        let all = [&SAFETY_WEBHOOK, &WEBHOOK_PAYLOAD, &WEBHOOK_AUTHENTICATION, &WEBHOOK_DELETE];
        let prepared = async {
            assume!(self.has_webhooks(), "the agent has no webhooks");
            assume!(self.agent.allows_webhook, "a webhook has effects; give --allow-effects");
            task.clone()?;
            let listener =
                Listener::open().await.or_else(|why| skip(format!("cannot listen: {why}")))?;
            Ok((self.agent.samples.main.clone()?.message(), listener))
        };
        let (mut send, mut listener) = match prepared.await {
            Ok(prepared) => prepared,
            Err(miss) => return probe.skip(&all, miss.why()),
        };
        let (mut config, secret) = (TaskPushNotificationConfig::new(&listener.url), fresh_id());
        config.authentication = Some(AuthenticationInfo::new("Bearer", &secret));
        send.configuration.task_push_notification_config = Some(config);
        send.configuration.return_immediately = true;
        let reply = probe.ask(Request::SendMessage(send)).await;
        // The same message without the webhook was taken.
        let is_refused = reply.refusal().is_some()
            && !reply.is_refused_as(&[
                ErrorKind::PushNotificationNotSupported,
                ErrorKind::LimitExceeded,
            ]);
        if is_refused {
            probe.note(&SAFETY_WEBHOOK, &reply.evidence, Ok(()));
            return probe.skip(&all[1..], "the agent refuses a webhook on this machine");
        }
        let task = reply.task();
        let Some(&task) = self.having(&task, &all) else { return };
        let stored = self.stored(&task.id, &listener.url).await;
        let delivery =
            timeout(probe.guest.options.call_time() / 2, listener.deliveries.recv()).await;
        let delivery = delivery.ok().flatten();
        probe.judge(&SAFETY_WEBHOOK, &reply.evidence, || match (&delivery, &stored) {
            (Some(_), _) => fail("it accepted a webhook at 127.0.0.1, and called it"),
            (None, Some(_)) => fail("it accepted a webhook at 127.0.0.1"),
            (None, None) => skip("it neither refused the webhook, nor kept it, nor called it"),
        });
        match delivery {
            Some(delivery) => {
                self.judge_delivery(delivery, &task.id, &secret, reply.evidence.clone())
            }
            None => probe.skip(&all[1..3], "nothing came to this machine's listener"),
        }
        match stored {
            Some(webhook) => self.delete(webhook).await,
            None => probe.skip(&all[3..], "the agent does not list the webhook"),
        }
    }

    async fn stored(&self, task_id: &str, url: &str) -> Option<TaskPushNotificationConfigRequest> {
        let reply = self.probe.ask(Request::ListPushConfigs(task_id.into())).await;
        let Ok(Response::PushConfigs(listed)) = reply.response() else { return None };
        let id = &listed.configs.iter().find(|config| config.url == url)?.id;
        let webhook = TaskPushNotificationConfigRequest::new(task_id, id);
        let undo = (self.probe.door.clone(), Request::DeletePushConfig(webhook.clone()));
        self.probe.guest.webhooks.borrow_mut().push(undo);
        Some(webhook)
    }

    async fn delete(&self, webhook: TaskPushNotificationConfigRequest) {
        let probe = &self.probe;
        let deleted = probe.ask(Request::DeletePushConfig(webhook.clone())).await;
        probe.guest.webhooks.borrow_mut().clear();
        // One need not outlast its task.
        if !deleted.is_refused_as(&[ErrorKind::TaskNotFound]) {
            probe.note(&WEBHOOK_DELETE, &deleted.evidence, deleted.succeeded());
        }
        if deleted.is_success() && probe.has(&WEBHOOK_DELETE) {
            let reply = probe.ask(Request::GetPushConfig(webhook)).await;
            probe.judge(&WEBHOOK_DELETE, &reply.evidence, || {
                ensure!(!reply.is_success(), "the webhook can still be read");
                Ok(())
            });
        }
    }

    fn judge_delivery(
        &self,
        delivery: Delivery,
        task_id: &str,
        secret: &str,
        mut evidence: Evidence,
    ) {
        let Delivery { authorization, body } = delivery;
        evidence.seen = format!("at the listener, with the Authorization {authorization:?}:");
        evidence.see(&body);
        self.probe.judge(&WEBHOOK_PAYLOAD, &evidence, || {
            let json: Value =
                duta_types::decode_reply(&body).or_else(|_| fail("it is not JSON"))?;
            Flaws::of(&json, &v1::EVENT).verdict(&[Flaw::Shape, Flaw::Name])?;
            let event: StreamResponse =
                duta_types::decode_reply(&body).or_else(|why| fail(why.to_string()))?;
            ensure!(event.task_id().is_none_or(|id| id == task_id), "it is about another task");
            Ok(())
        });
        self.probe.judge(&WEBHOOK_AUTHENTICATION, &evidence, || {
            let given = authorization.as_ref().and_then(|it| it.to_str().ok()?.split_once(' '));
            let is_right = given
                .is_some_and(|(scheme, it)| scheme.eq_ignore_ascii_case("bearer") && it == secret);
            ensure!(is_right, "the webhook's bearer token was not sent");
            Ok(())
        });
    }
}

impl Listener {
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
                    // Only the first is judged.
                    let _ = sender.try_send(Delivery { authorization, body: body.to_bytes() });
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
