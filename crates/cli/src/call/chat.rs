//! `duta chat`: a message for each line of stdin, in one context.

use std::io::{self, IsTerminal, Write};

use duta_client::{Client, ClientErrorKind};
use duta_types::{ErrorKindExt, Message, SendMessageRequest, SendMessageResponse};
use tokio::sync::mpsc;

use super::console::OutputFormat;
use super::failure::{ClientFailure, usage};
use super::invocation::{EventDisplay, Invocation};
use super::options::ClientFlags;
use super::send::exchange;

#[derive(clap::Args)]
pub(crate) struct Chat {
    #[command(flatten)]
    pub(super) options: ClientFlags,
}

/// The context and the task that the next message continues.
struct Conversation {
    context_id: String,
    /// This is empty unless a task is waiting for an answer.
    task_id: String,
}

impl Chat {
    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let interactive = io::stdin().is_terminal();
        if interactive && !io::stdout().is_terminal() {
            let why = "chat reads the keyboard only when it writes to a terminal";
            return Err(usage(format!("{why}; pipe the messages in, or use duta send")));
        }
        let client = call.connect().await?;
        call.console.end_progress();
        if interactive {
            let name = &client.card().name;
            call.console.note("Agent", &format!("{name}. End the chat with /quit or Ctrl-D"));
        }
        let mut conversation = Conversation {
            context_id: call.settings.context_id.clone().unwrap_or_default(),
            task_id: call.settings.task_id.clone().unwrap_or_default(),
        };
        let mut lines = lines();
        loop {
            if interactive {
                io::stderr().write_all(b"> ")?;
            }
            let Some(line) = lines.recv().await else { return Ok(()) };
            let line = line.map_err(|why| usage(format!("stdin: {why}")))?;
            // `text_file::decode` would wait for three bytes, and so hold back a first line like "y".
            let outcome = match line.trim_start_matches('\u{feff}').trim() {
                "" => continue,
                "/quit" | "/exit" => return Ok(()),
                text => conversation.turn(call, &client, text).await,
            };
            call.sending = false;
            match outcome {
                // A person can try something else, but a script's later lines depend on this one.
                Err(ClientFailure::Client(error)) if interactive => {
                    if matches!(error.kind(), ClientErrorKind::Protocol(it) if !it.is_http_error())
                    {
                        conversation.task_id.clear();
                    }
                    call.report(&error.into());
                }
                outcome => outcome?,
            }
        }
    }
}

impl Conversation {
    async fn turn(
        &mut self,
        call: &mut Invocation,
        client: &Client,
        text: &str,
    ) -> Result<(), ClientFailure> {
        let mut request = SendMessageRequest::from(Message::user([text]));
        request.message.context_id.clone_from(&self.context_id);
        request.message.task_id.clone_from(&self.task_id);
        request.metadata = call.settings.metadata.clone();
        call.sending = true;
        let task = if call.console.format() == OutputFormat::Text || call.settings.stream {
            let events = client.stream(request).await?;
            match call.follow(events, EventDisplay::Events, !self.task_id.is_empty()).await? {
                Some(task) => Some(call.follow_decision(client, task, EventDisplay::Events).await?),
                None => None,
            }
        } else {
            let reply = match exchange(call, client, request).await? {
                SendMessageResponse::Task(task) => SendMessageResponse::Task(
                    call.follow_decision(client, task, EventDisplay::Progress).await?,
                ),
                message => message,
            };
            call.console.json_line(&reply)?;
            call.record_reply(reply.into())
        };
        call.text.page.close()?;
        if !call.context_id.is_empty() {
            self.context_id.clone_from(&call.context_id);
        }
        // If the agent replies with a message and no task, a task that was waiting still waits.
        if let Some(task) = task {
            self.task_id = if task.status.state.is_interrupted() { task.id } else { String::new() };
        }
        Ok(())
    }
}

/// Stdin is read on a thread of its own, because at shutdown the runtime would wait for a read
/// that never ends.
fn lines() -> mpsc::Receiver<io::Result<String>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    receiver
}
