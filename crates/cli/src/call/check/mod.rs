//! `duta check`.

mod junit;
mod list;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use duta_check::catalog::{self, CheckLevel};
use duta_check::{
    CheckFinding, CheckObserver, CheckOptions, CheckReport, CheckStatus, IncompleteReason,
};
use duta_client::ClientBuilderExt;
use duta_types::Version;
use serde_json::{Value, json};

use super::console::{Console, OutputFormat};
use super::environment::OptionSources;
use super::failure::{ClientFailure, usage};
use super::invocation::Invocation;
use super::options::ClientFlags;
use super::settings::ClientSettings;

#[derive(clap::Args)]
#[command(mut_arg("output", |it| it.help("text, json or junit [default: text]")))]
#[command(mut_arg("timeout", |it| it.help("Report within this time. A message's work gets a quarter of it [default: 2m]")))]
#[command(mut_arg("a2a_version", |it| it.help("Call only the interfaces of this version: 1.0, 1.1 or 0.3")))]
#[command(mut_arg("transport", |it| it.help("Call only this binding, JSONRPC, HTTP+JSON or GRPC; repeatable")))]
#[command(mut_arg("verbose", |it| it.help("List the checks that passed too")))]
#[command(mut_args(|it| match UNUSED.contains(&it.get_id().as_str()) { true => it.hide(true), false => it }))]
pub(crate) struct Check {
    /// Send this text, in place of an example from the card
    #[arg(short, long, value_name = "TEXT", visible_alias = "text", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    message: Option<String>,
    /// Send this skill's example, or say that --message calls it
    #[arg(long, value_name = "ID")]
    skill: Option<String>,
    /// Read the card, and call nothing
    #[arg(long, conflicts_with_all = ["message", "skill", "allow_effects"])]
    card_only: bool,
    /// Also call skills that are tagged as having effects, repeat a message and set a webhook
    #[arg(long)]
    allow_effects: bool,
    /// A second caller's bearer token, to see whether it can read the first one's tasks
    #[arg(
        long,
        value_name = "TOKEN",
        env = "DUTA_SECOND_BEARER",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    second_bearer: Option<String>,
    /// A second caller's API key, likewise
    #[arg(
        long,
        value_name = "KEY",
        env = "DUTA_SECOND_API_KEY",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    second_api_key: Option<String>,
    /// Exit with 1 for a failure of this level too, and not only of must; repeatable
    #[arg(long, value_name = "LEVEL", value_delimiter = ',', value_parser = ["must", "should", "security"])]
    fail_on: Vec<String>,
    /// Report a failure of this check, or of this group such as reach, as a skip; repeatable
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = known_id)]
    ignore: Vec<String>,
    /// Print the checks, as a Markdown table, and exit
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    options: ClientFlags,
}

/// The options of other commands that mean nothing here.
const UNUSED: [&str; 8] = [
    "task_id",
    "context_id",
    "metadata",
    "no_wait",
    "wait",
    "poll_interval",
    "stream",
    "max_reply",
];

impl Check {
    pub(super) async fn run(&mut self) -> ExitCode {
        let is_junit = self.options.output.as_deref() == Some("junit");
        if is_junit {
            self.options.output = Some("text".to_owned());
        }
        let plain = ClientSettings::plain_console(&self.options);
        if self.list {
            return write(&list::markdown()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        let mut call = match ClientSettings::resolve(&self.options) {
            Ok(settings) => Invocation::new(settings),
            Err(failure) => return failure.report(&plain),
        };
        let report = match self.examine(&mut call).await {
            Ok(report) => report,
            Err(failure) => return call.report(&failure),
        };
        call.console.end_progress();
        let agent = super::text::without_password(&call.settings.agent);
        let printed = match call.console.format() {
            _ if is_junit => write(&junit::render(&report, &agent)),
            OutputFormat::Json => call.console.json(&described(&report)),
            OutputFormat::Text => write(&text::render(&report, call.settings.verbose)),
        };
        let counts = |level: CheckLevel| {
            level == CheckLevel::Must || self.fail_on.iter().any(|it| it == level.name())
        };
        let mut failed = report.outcomes.iter().filter(|it| it.status() == CheckStatus::Fail);
        let has_failed = failed.any(|it| counts(it.check.level));
        match printed {
            _ if has_failed => ExitCode::FAILURE,
            Ok(()) => ExitCode::from(match report.incomplete {
                None => 0,
                Some(IncompleteReason::NothingAnswered) => 3,
                Some(IncompleteReason::AccessDenied) => 4,
                Some(IncompleteReason::OutOfTime) => 5,
            }),
            Err(error) => call.report(&error.into()),
        }
    }

    async fn examine(&self, call: &mut Invocation) -> Result<CheckReport, ClientFailure> {
        call.use_saved_login().await?;
        let (options, settings, console) = (&self.options, &call.settings, &call.console);
        let sources = OptionSources::load(options)?;
        let mut variables = ["DUTA_SECOND_BEARER", "DUTA_SECOND_API_KEY"].into_iter();
        if let Some(file) = &sources.agent_found_in
            && let Some(name) = variables.find(|name| std::env::var_os(name).is_some())
        {
            return Err(usage(format!(
                "{name} is not sent, since only {} names the agent; name it with -a",
                file.display()
            )));
        }
        let second = match (&self.second_bearer, &self.second_api_key) {
            (None, None) => None,
            _ if !settings.signed_in => {
                return Err(usage("a second caller needs a first; give --bearer or --api-key"));
            }
            (token, key) => {
                token.iter().chain(key).for_each(|secret| console.conceal(secret));
                let second = settings.builder.clone().signed_out();
                let second = token.iter().fold(second, |it, token| it.bearer(token));
                Some(key.iter().fold(second, |it, key| it.api_key(key)))
            }
        };
        let bindings = sources.list("transport", &options.transport);
        let options = CheckOptions {
            is_signed_in: settings.signed_in
                || url::Url::parse(&settings.agent).is_ok_and(|it| it.password().is_some()),
            second_caller: second,
            message: self.message.clone(),
            skill: self.skill.clone(),
            bindings: bindings.iter().filter_map(|given| given.text.parse().ok()).collect(),
            version: sources.one("a2a-version", &options.a2a_version, str::parse::<Version>)?,
            is_card_only: self.card_only,
            allows_effects: self.allow_effects,
            timeout: settings.timeout.unwrap_or(CheckOptions::DEFAULT_TIMEOUT).min(MAX_TIME),
            agent: settings.builder.clone(),
        };
        let mut was_interrupted = false;
        let interrupted = async {
            was_interrupted = tokio::signal::ctrl_c().await.is_ok();
            if !was_interrupted {
                std::future::pending().await
            }
        };
        let mut report = duta_check::run(&options, console, interrupted).await?;
        if was_interrupted {
            report.notes.iter().for_each(|note| console.note("Note", note));
            return Err(ClientFailure::Interrupted);
        }
        self.skip_ignored(&mut report);
        Ok(report)
    }

    fn skip_ignored(&self, report: &mut CheckReport) {
        for outcome in &mut report.outcomes {
            let is_ignored = self.ignore.iter().any(|id| names(id, outcome.check.id));
            if is_ignored && outcome.status() == CheckStatus::Fail {
                outcome.findings = vec![CheckFinding {
                    place: String::new(),
                    status: CheckStatus::Skip,
                    spec: outcome.decisive().spec.clone(),
                    detail: format!("ignored on request: {}", outcome.detail()),
                    sent: String::new(),
                    seen: String::new(),
                }];
            }
        }
    }
}

/// A `--timeout` is cut to this, because a very long one would overflow the clock.
const MAX_TIME: std::time::Duration = std::time::Duration::from_secs(86_400);

impl CheckObserver for Console {
    fn announce(&self, text: &str) {
        self.aside("Note", text);
    }

    fn progress(&self, text: &str) {
        Self::progress(self, text);
    }

    fn redact(&self, text: &str) -> String {
        self.redact(text)
    }
}

fn described(report: &CheckReport) -> Value {
    let checks = report.outcomes.iter().map(|outcome| {
        let CheckFinding { status, spec, sent, seen, .. } = outcome.decisive();
        let check = outcome.check;
        let mut entry = json!({ "id": check.id, "level": check.level, "status": status, "spec": spec, "detail": outcome.detail() });
        if *status == CheckStatus::Fail {
            (entry["sent"], entry["seen"], entry["fix"]) = (json!(sent), json!(seen), json!(check.fix));
        }
        entry["findings"] = json!(outcome.findings);
        entry
    });
    json!({
        "checks": Vec::from_iter(checks),
        "notes": report.notes,
        "requests": report.requests,
        "messages": report.messages,
    })
}

/// Whether `given` is the check's id, or its group.
fn names(given: &str, id: &str) -> bool {
    given == id || given == group(id)
}

fn group(id: &str) -> &str {
    id.split_once('.').map_or(id, |(group, _)| group)
}

fn known_id(given: &str) -> Result<String, &'static str> {
    let is_known = catalog::all().any(|check| names(given, check.id));
    is_known
        .then(|| given.to_owned())
        .ok_or("there is no such check or group; see `duta check --list`")
}

fn write(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())
}
