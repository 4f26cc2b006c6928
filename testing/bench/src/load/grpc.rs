//! A connection for gRPC, whose messages are written and read by the official types.

use std::net::SocketAddr;

use a2a_pb::proto::stream_response::Payload;
use a2a_pb::proto::{Message, Part, Role, SendMessageRequest, StreamResponse, TaskState, part};
use anyhow::{Context, ensure};
use bytes::Bytes;
use prost::Message as _;

use super::connect;

pub(crate) struct Connection {
    uri: http::Uri,
    sender: h2::client::SendRequest<Bytes>,
}

impl Connection {
    pub(crate) async fn open(server: SocketAddr, method: &str) -> anyhow::Result<Self> {
        let uri = format!("http://{server}/lf.a2a.v1.A2AService/{method}").parse()?;
        let (sender, driver) = h2::client::handshake(connect(server).await?).await?;
        tokio::spawn(driver);
        Ok(Self { uri, sender })
    }

    /// The task must be completed, with this call's own text as its artifact.
    pub(crate) async fn echo(&mut self, text: &str) -> anyhow::Result<()> {
        let parts = self.send(text).await?;
        ensure!(parts == [text_part(text)], "a wrong reply to {text:?}: {parts:?}");
        Ok(())
    }

    /// The task must be completed, with a text that has `expected`, and with data.
    pub(crate) async fn call_skill(&mut self, call: &str, expected: &str) -> anyhow::Result<()> {
        use part::Content::{Data, Text};
        let contents = Vec::from_iter(self.send(call).await?.into_iter().flat_map(|it| it.content));
        let is_right = matches!(&contents[..], [Text(text), Data(_)] if text.contains(expected));
        ensure!(is_right, "a wrong reply to {call}: {:.500}", format!("{contents:?}"));
        Ok(())
    }

    /// Sends a text, and returns the parts of the completed task's one artifact.
    async fn send(&mut self, text: &str) -> anyhow::Result<Vec<Part>> {
        let message = Message {
            message_id: text.to_owned(),
            role: Role::User.into(),
            parts: vec![text_part(text)],
            ..Message::default()
        };
        let reply =
            self.call(SendMessageRequest { message: Some(message), ..Default::default() }).await?;

        let (mut rest, mut status, mut artifacts) = (&reply[..], None, Vec::new());
        while let Some((&[_, a, b, c, d], after)) = rest.split_first_chunk() {
            let event;
            (event, rest) = after
                .split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize)
                .context("a message is cut short")?;
            // The answer to a send has the same numbers as an event.
            match StreamResponse::decode(event)?.payload {
                Some(Payload::Task(task)) => (status, artifacts) = (task.status, task.artifacts),
                Some(Payload::StatusUpdate(update)) => status = update.status,
                Some(Payload::ArtifactUpdate(update)) => artifacts.extend(update.artifact),
                other => anyhow::bail!("no task for {text:?}: {other:?}"),
            }
        }
        let completed = status.as_ref().is_some_and(|it| it.state() == TaskState::Completed);
        ensure!(completed && artifacts.len() == 1, "a wrong reply to {text:?}: {status:?}");
        Ok(artifacts.remove(0).parts)
    }

    async fn call(&mut self, request: SendMessageRequest) -> anyhow::Result<Vec<u8>> {
        let mut frame = vec![0];
        frame.extend(u32::try_from(request.encoded_len())?.to_be_bytes());
        request.encode(&mut frame)?;
        let head = http::Request::post(&self.uri)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("a2a-version", "1.0");
        std::future::poll_fn(|context| self.sender.poll_ready(context)).await?;
        let (response, mut body) = self.sender.send_request(head.body(())?, false)?;
        body.send_data(frame.into(), true)?;

        let ((head, mut body), mut reply) = (response.await?.into_parts(), Vec::new());
        while let Some(piece) = body.data().await.transpose()? {
            body.flow_control().release_capacity(piece.len())?;
            reply.extend_from_slice(&piece);
        }
        let trailers = body.trailers().await?.unwrap_or(head.headers);
        ensure!(trailers.get("grpc-status").is_some_and(|code| code == "0"), "{trailers:?}");
        Ok(reply)
    }
}

fn text_part(text: &str) -> Part {
    Part { content: Some(part::Content::Text(text.to_owned())), ..Part::default() }
}
