//! `duta send`.

use clap::builder::NonEmptyStringValueParser;
use duta::x402::{self, Payer};
use duta_client::Client;
use duta_types::{Generation, Message, Part, SendMessageRequest, SendMessageResponse, Task};
use serde_json::json;

use super::environment::OptionSources;
use super::failure::{ClientFailure, usage};
use super::invocation::{EventDisplay, Invocation};
use super::options::ClientFlags;
use super::parts::PartFlags;
use super::pay::PayFlags;
use super::settings::ClientSettings;

#[derive(clap::Args)]
pub(crate) struct SendArgs {
    #[command(flatten)]
    parts: PartFlags,
    /// The skill to call, sent as the message's `skill_id` metadata
    #[arg(long, value_name = "ID")]
    skill: Option<String>,
    /// The message's id, to repeat one whose outcome is unknown [default: a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    message_id: Option<String>,
    /// In A2A 1.1, send a follow-up only if its task still has this generation
    #[arg(long, value_name = "N")]
    if_generation_match: Option<u64>,
    #[command(flatten)]
    pub(super) options: ClientFlags,
    #[command(flatten)]
    pay: PayFlags,
}

impl SendArgs {
    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let payer = self.pay.payer()?;
        if payer.is_some()
            && let Some(file) = OptionSources::load(&self.options)?.agent_found_in
        {
            return Err(usage(format!(
                "nothing is paid, since only {} names the agent; name it with -a",
                file.display()
            )));
        }
        let request = self.request(&call.settings, payer.is_some())?;
        if payer.is_some() {
            call.settings.builder = call.settings.builder.clone().extension(x402::EXTENSIONS[0]);
        }
        call.use_saved_login().await?;
        let client = call.connect().await?;
        let mut reply = match request.message.parts.is_empty() {
            true => SendReply::Whole(SendMessageResponse::Task(
                client.get_task(&*request.message.task_id).await?,
            )),
            false => send(call, &client, request).await?,
        };
        if let Some((payer, task)) = payer.zip(reply.task().filter(|task| Payer::is_asked(task))) {
            let unpaid = |why| {
                ClientFailure::Unpaid(format!("the task {} was not paid for: {why}", task.id))
            };
            let (payment, amount) = payer.pay(task).map_err(unpaid)?;
            call.console.aside("Paying", &amount.to_string());
            call.settings.task_id = Some(task.id.clone());
            reply = send(call, &client, payment.into()).await?;
        }
        match &reply {
            SendReply::Shown(_) => {}
            SendReply::Whole(whole @ SendMessageResponse::Message(message)) => {
                call.print(whole, |text| text.message(message))?;
            }
            SendReply::Whole(whole @ SendMessageResponse::Task(task)) => {
                call.print(whole, |text| text.task(task, false))?;
            }
        }
        reply.task().map_or(Ok(()), |task| call.conclude(task))
    }

    /// Builds the request. Its message has no parts if the command is only to pay for a task.
    fn request(
        &self,
        settings: &ClientSettings,
        pays: bool,
    ) -> Result<SendMessageRequest, ClientFailure> {
        let mut message = Message::user(self.parts.read()?);
        if let Some(skill) = &self.skill {
            message.set_skill(skill);
            if message.parts.is_empty() {
                message.parts.push(Part::data(json!({})));
            }
        }
        if message.parts.is_empty() && !(pays && settings.task_id.is_some()) {
            let why = "there is nothing to send; give a text, --data, --file or --skill";
            return Err(usage(why));
        }
        message.message_id = self.message_id.clone().unwrap_or_default();
        message.task_id = settings.task_id.clone().unwrap_or_default();
        message.context_id = settings.context_id.clone().unwrap_or_default();
        let mut request = SendMessageRequest::from(message);
        request.metadata = settings.metadata.clone();
        request.configuration.if_generation_match = self.if_generation_match.map(Generation);
        Ok(request)
    }
}

enum SendReply {
    Whole(SendMessageResponse),
    /// The reply's events have been printed as they came.
    Shown(Option<Task>),
}

impl SendReply {
    fn task(&self) -> Option<&Task> {
        match self {
            Self::Whole(SendMessageResponse::Task(task)) | Self::Shown(Some(task)) => Some(task),
            _ => None,
        }
    }
}

async fn send(
    call: &mut Invocation,
    client: &Client,
    request: SendMessageRequest,
) -> Result<SendReply, ClientFailure> {
    call.sending = true;
    if !call.settings.stream {
        return exchange(call, client, request).await.map(SendReply::Whole);
    }
    let follows_up = !request.message.task_id.is_empty();
    let events = client.stream(request).await?;
    call.follow(events, EventDisplay::Events, follows_up).await.map(SendReply::Shown)
}

/// Sends a message and, unless told not to, waits until its task has ended or paused.
pub(super) async fn exchange(
    call: &mut Invocation,
    client: &Client,
    mut request: SendMessageRequest,
) -> Result<SendMessageResponse, ClientFailure> {
    let waits = call.settings.wait != Some(false);
    // A blocking call names its task only at the end, too late for a restart, a timeout or Ctrl-C.
    let needs_id = request.message.task_id.is_empty();
    request.configuration.return_immediately = !waits || needs_id;
    match client.send(request).await? {
        SendMessageResponse::Task(task) if waits && !task.status.state.is_settled() => {
            call.watched = task.clone();
            let events = client.poll(task.id.as_str()).await?;
            let ended = call.follow(events, EventDisplay::Progress, false).await?;
            Ok(SendMessageResponse::Task(ended.unwrap_or(task)))
        }
        reply => Ok(reply),
    }
}
