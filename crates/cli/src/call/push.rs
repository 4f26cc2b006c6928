//! `duta task push-config create | get | list | delete`.

use std::collections::HashSet;
use std::io;

use duta_types::{
    AuthenticationInfo, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, TaskPushNotificationConfig,
};
use serde_json::json;

use super::failure::{ClientFailure, usage};
use super::invocation::Invocation;
use super::options::ClientFlags;
use super::task_args::TaskArgs;
use super::text::TextWriter;

/// A task has only a few webhooks, and all pages stay in memory until the last has come.
const MAX_PAGES: usize = 100;

#[derive(clap::Subcommand)]
pub(crate) enum PushCommand {
    /// Have a task's events posted to a URL
    #[command(alias = "set")]
    Create(Create),
    /// Show one of a task's webhooks
    Get(WebhookArgs),
    /// List a task's webhooks
    List(TaskArgs),
    /// Delete one of a task's webhooks
    Delete(WebhookArgs),
}

#[derive(clap::Args)]
pub(crate) struct Create {
    /// Where the agent is to post the events
    #[arg(long)]
    url: url::Url,
    /// The webhook's id [default: the agent's choice]
    #[arg(long)]
    id: Option<String>,
    /// A secret for the agent to send back with each event
    #[arg(long, allow_hyphen_values = true)]
    token: Option<String>,
    /// The scheme of the Authorization header of each post
    #[arg(long, value_name = "SCHEME", default_value = "Bearer", requires = "auth_credentials")]
    auth_scheme: String,
    /// What follows that scheme
    #[arg(long, value_name = "CREDENTIALS", allow_hyphen_values = true)]
    auth_credentials: Option<String>,
    #[command(flatten)]
    task: TaskArgs,
}

#[derive(clap::Args)]
pub(crate) struct WebhookArgs {
    #[command(flatten)]
    task: TaskArgs,
    /// The webhook's id
    webhook: Option<String>,
}

impl PushCommand {
    pub(super) fn options(&self) -> &ClientFlags {
        match self {
            Self::Create(Create { task, .. })
            | Self::Get(WebhookArgs { task, .. })
            | Self::List(task)
            | Self::Delete(WebhookArgs { task, .. }) => &task.options,
        }
    }

    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let config = match self {
            Self::Create(create) => create.run(call).await?,
            Self::Get(named) => {
                let (task, id) = named.ids(call)?;
                call.connect().await?.get_push_config(&task, id).await?
            }
            Self::List(task) => return list(call, &task.id(call)?).await,
            Self::Delete(named) => {
                let (task, id) = named.ids(call)?;
                call.connect().await?.delete_push_config(&task, id).await?;
                return call.print(&json!({}), |text| {
                    text.page.field("Task ID", &task)?;
                    text.page.field("Deleted", id)
                });
            }
        };
        call.print(&config, |text| render(&mut text.page, &config))
    }
}

impl Create {
    async fn run(
        &self,
        call: &mut Invocation,
    ) -> Result<TaskPushNotificationConfig, ClientFailure> {
        let mut config = TaskPushNotificationConfig::new(self.url.as_str());
        config.task_id = self.task.id(call)?;
        config.id = self.id.clone().unwrap_or_default();
        config.token = self.token.clone().unwrap_or_default();
        config.authentication = (self.auth_credentials.as_ref())
            .map(|credentials| AuthenticationInfo::new(&self.auth_scheme, credentials));
        self.token.iter().chain(&self.auth_credentials).for_each(|it| call.console.conceal(it));
        Ok(call.connect().await?.create_push_config(config).await?)
    }
}

impl WebhookArgs {
    /// The task's id and the webhook's. With `--task-id`, the only argument is the webhook's.
    fn ids(&self, call: &Invocation) -> Result<(String, &str), ClientFailure> {
        match (&self.task.task, &self.webhook, &call.settings.task_id) {
            (Some(task), Some(id), _) | (Some(id), None, Some(task)) => Ok((task.clone(), id)),
            _ => Err(usage("name the task and then the webhook by their ids")),
        }
    }
}

async fn list(call: &mut Invocation, task: &str) -> Result<(), ClientFailure> {
    let client = call.connect().await?;
    let mut request = ListTaskPushNotificationConfigsRequest::from(task);
    let (mut all, mut tokens) =
        (ListTaskPushNotificationConfigsResponse::default(), HashSet::new());
    loop {
        if !tokens.insert(request.page_token.clone()) || tokens.len() > MAX_PAGES {
            return Err(ClientFailure::endless_pages());
        }
        let page = client.list_push_configs(request.clone()).await?;
        all.configs.extend(page.configs);
        if page.next_page_token.is_empty() {
            break;
        }
        request.page_token = page.next_page_token;
    }
    call.print(&all, |text| {
        for config in &all.configs {
            render(&mut text.page, config)?;
            text.page.gap()?;
        }
        text.page.field("Total", all.configs.len())
    })
}

/// Leaves out the webhook's secrets, which some agents send back, because text is shown on a screen.
fn render(page: &mut TextWriter, config: &TaskPushNotificationConfig) -> io::Result<()> {
    page.field("Webhook ID", &config.id)?;
    page.field("Task ID", &config.task_id)?;
    page.field("URL", &config.url)?;
    page.field("Authentication", config.authentication.as_ref().map_or("", |it| &it.scheme))
}
