//! `duta send`.

use clap::builder::NonEmptyStringValueParser;
use duta_client::Client;
use duta_types::{Message, Part, SendMessageRequest, SendMessageResponse};
use serde_json::json;

use super::failure::Failure;
use super::invocation::{Invocation, Show};
use super::options::Options;
use super::parts::PartFlags;
use super::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Send {
    #[command(flatten)]
    parts: PartFlags,
    /// The skill to call, sent as the message's `skill_id` metadata
    #[arg(long, value_name = "ID")]
    skill: Option<String>,
    /// The message's id, to repeat one whose outcome is unknown [default: a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    message_id: Option<String>,
    #[command(flatten)]
    pub(super) options: Options,
}

impl Send {
    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), Failure> {
        let request = self.request(&call.settings)?;
        let follows_up = !request.message.task_id.is_empty();
        call.use_saved_login().await?;
        let client = call.connect().await?;
        call.sending = true;
        if call.settings.stream {
            let events = client.stream(request).await?;
            let task = call.follow(events, Show::Events, follows_up).await?;
            return task.map_or(Ok(()), |task| call.conclude(&task));
        }
        match &exchange(call, &client, request).await? {
            reply @ SendMessageResponse::Message(message) => {
                call.print(reply, |text| text.message(message))
            }
            reply @ SendMessageResponse::Task(task) => {
                call.print(reply, |text| text.task(task, false))?;
                call.conclude(task)
            }
        }
    }

    fn request(&self, settings: &Settings) -> Result<SendMessageRequest, Failure> {
        let mut message = Message::user(self.parts.read()?);
        if let Some(skill) = &self.skill {
            message.metadata.insert("skill_id".to_owned(), json!(skill).into());
            if message.parts.is_empty() {
                message.parts.push(Part::data(json!({})));
            }
        }
        if message.parts.is_empty() {
            let usage = "there is nothing to send; give a text, --data, --file or --skill";
            return Err(Failure::Usage(usage.to_owned()));
        }
        message.message_id = self.message_id.clone().unwrap_or_default();
        message.task_id = settings.task_id.clone().unwrap_or_default();
        message.context_id = settings.context_id.clone().unwrap_or_default();
        let mut request = SendMessageRequest::from(message);
        request.metadata = settings.metadata.clone();
        Ok(request)
    }
}

/// Sends a message and, unless told not to, waits until its task has ended or paused.
pub(super) async fn exchange(
    call: &mut Invocation,
    client: &Client,
    mut request: SendMessageRequest,
) -> Result<SendMessageResponse, Failure> {
    let waits = call.settings.wait != Some(false);
    // A blocking call names its task only at the end, too late for a restart, a timeout or Ctrl-C.
    let needs_id = request.message.task_id.is_empty();
    request.configuration.return_immediately = !waits || needs_id;
    match client.send(request).await? {
        SendMessageResponse::Task(task) if waits && !task.status.state.is_settled() => {
            call.watched = task.clone();
            let events = client.poll(task.id.as_str()).await?;
            let ended = call.follow(events, Show::Progress, false).await?;
            Ok(SendMessageResponse::Task(ended.unwrap_or(task)))
        }
        reply => Ok(reply),
    }
}
