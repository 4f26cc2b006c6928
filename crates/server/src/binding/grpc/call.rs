//! Serves a call of one of A2A's methods, within the caller's deadline.

use std::time::Duration;

use duta_engine::{StreamReply, Subscription, SubscriptionEvent};
use duta_types::grpc::{Rpc, resume};
use duta_types::{Error, ErrorKind, Operation, StreamResponse, Version};
use futures_util::stream;
use tokio::time::{Instant, timeout_at};

use super::reader::MessageReader;
use super::response;
use crate::binding::upload::BodyLimit;
use crate::binding::{Encoding, Exchange, RequestBody, Upload, WRITE_BYTES, header};
use crate::dispatch::{CallOutput, dispatch};
use crate::extension::is_requested;
use crate::reply::Reply;

const ENCODING: Encoding = Encoding {
    name: "gRPC",
    write: |response, version| {
        let mut out = Vec::new();
        let rpc = Rpc::of(Operation::GetTask, version)?;
        rpc.write_response(&mut out, response).map(|()| out)
    },
};

pub(super) async fn serve(
    exchange: Exchange<'_>,
    rpc: Rpc,
    mut upload: Upload<impl RequestBody>,
) -> Result<Reply, Error> {
    let caller = exchange.admit(&mut upload).await?;
    let rpc = Rpc::of(rpc.operation, exchange.version_from(rpc.version, "this service")?)?;
    let (limits, deadline) = (&exchange.state.limits, Deadline::of(exchange)?);
    let reader = MessageReader::new(exchange.head, BodyLimit::of(limits, &caller))?;
    let answer = deadline.enforce(async {
        let request = rpc.read_request(&reader.single(upload, limits.body_timeout).await?)?;
        dispatch(exchange.with_encoding(ENCODING), caller, request, rpc.version).await
    });
    let mut out = Vec::new();
    match answer.await? {
        CallOutput::Whole(response) => rpc.write_response(&mut out, response)?,
        CallOutput::Encoded(task) => return Ok(response::unary(task)),
        CallOutput::Stream(StreamReply::Message(message)) => {
            rpc.write_event(&mut out, StreamResponse::Message(message), true)?;
        }
        CallOutput::Stream(StreamReply::Task(subscription)) => {
            let numbered =
                rpc.version == Version::V1_0 && is_requested(&exchange.head.headers, resume::URI);
            if numbered {
                exchange.activate(resume::URI);
            }
            let writer = EventWriter { subscription, rpc, numbered, deadline, pending_error: None };
            return Ok(writer.reply());
        }
    }
    Ok(response::unary(out))
}

/// Turns the events of a subscription into the chunks of a reply.
struct EventWriter {
    subscription: Subscription,
    rpc: Rpc,
    /// Whether the caller asked for each event's number, so that it can resume.
    numbered: bool,
    deadline: Deadline,
    /// The error that ends the stream, once the events before it have gone out.
    pending_error: Option<Error>,
}

impl EventWriter {
    fn reply(self) -> Reply {
        let version = self.rpc.version;
        let chunks = stream::unfold(Box::new(self), async |mut writer| {
            Some((writer.next_chunk().await.transpose()?, writer))
        });
        response::streaming(chunks, version)
    }

    async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        self.pending_error.take().map_or(Ok(()), Err)?;
        let first = self.deadline.enforce(async { self.subscription.next().await.transpose() });
        let Some(first) = first.await? else { return Ok(None) };
        let mut out = Vec::new();
        self.write(&mut out, first)?;
        while out.len() < WRITE_BYTES
            && self.pending_error.is_none()
            && let Some(next) = self.subscription.next_ready()
        {
            self.pending_error = next.and_then(|next| self.write(&mut out, next)).err();
        }
        Ok(Some(out))
    }

    fn write(&self, out: &mut Vec<u8>, mut next: SubscriptionEvent) -> Result<(), Error> {
        if self.numbered {
            resume::set_number(&mut next.event, next.number);
        }
        self.rpc.write_event(out, next.event, next.last)
    }
}

/// When the caller stops waiting. The call ends then, but its task goes on.
#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Deadline {
    fn of(exchange: Exchange<'_>) -> Result<Self, Error> {
        let Some(text) = header(exchange.head, "grpc-timeout") else { return Ok(Self(None)) };
        let timeout = read_timeout(&text).ok_or_else(|| {
            Error::field("grpc-timeout", "must be up to 8 digits and one of H, M, S, m, u and n")
        })?;
        Ok(Self(Instant::now().checked_add(timeout)))
    }

    async fn enforce<T>(self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let Some(deadline) = self.0 else { return work.await };
        let passed = || {
            let message = "the call's grpc-timeout has passed; a task that it started goes on";
            Err(Error::new(ErrorKind::RequestTimeout, message))
        };
        // `timeout_at` polls its future first, so it would never stop work that is always ready.
        if deadline <= Instant::now() {
            return passed();
        }
        timeout_at(deadline, work).await.unwrap_or_else(|_| passed())
    }
}

fn read_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}
