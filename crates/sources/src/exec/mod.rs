//! The `exec` source: a command as a skill. No shell is involved, and no input reaches its arguments.

pub(crate) mod identity;
mod output;
mod process;
mod program;
mod source;
mod stderr;

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::overload::SourceSignal;
use duta_engine::{Failure, Outcome, Policy, SkillProfile};
use duta_skills::{CallContext, Skill, SkillDefinition, SkillHandler};
use duta_types::{Json, Part};

use output::CommandOutput;
use process::CommandProcess;
pub(crate) use program::{CommandLine, Program};
pub use source::Exec;
#[cfg(feature = "mcp")]
pub(crate) use {process::ProcessGroup, stderr::StderrTail};

use crate::credentials::SourceCredentials;

/// What the skill of a command needs for each call.
struct CommandRunner {
    program: Program,
    credentials: Arc<SourceCredentials>,
}

/// A skill that gives the message to `command` on stdin, and streams its stdout back.
fn skill(id: &str, policy: Policy, command: CommandRunner) -> Skill {
    // The command line may hold secrets, so the card says nothing of it.
    let profile = SkillProfile::new(id, "Runs a command on the message's text or data.", policy);
    let command = Arc::new(command);
    let handler = move |parts, context| Box::pin(run(Arc::clone(&command), parts, context)) as _;
    SkillDefinition::without_schema(profile, SkillHandler::Content(Arc::new(handler))).into_skill()
}

async fn run(
    command: Arc<CommandRunner>,
    parts: Vec<Part>,
    mut context: CallContext,
) -> Result<Outcome, Failure> {
    let program = command.program.path.file_name().unwrap_or_default().display();
    let span = context.turn.start_client_span(format_args!("exec {program}"));
    span.end(execute(&command, parts, context).await)
}

async fn execute(
    command: &CommandRunner,
    parts: Vec<Part>,
    context: CallContext,
) -> Result<Outcome, Failure> {
    let turn = &context.turn;
    let credential = match command.credentials.of_turn(turn) {
        Ok(credential) => credential,
        Err(error) => return command.credentials.end_turn(error, &context).await,
    };
    // Most commands keep no state, so an anonymous caller is not told of it at each call.
    if let Some(notice) = identity::state_notice(turn).filter(|_| !turn.caller().is_shared()) {
        turn.progress(notice).await;
    }
    let input = parts.iter().filter_map(|part| part.as_text().or(part.as_data().map(Json::as_str)));
    let mut process = CommandProcess::start(
        &command.program,
        &credential.environment,
        turn,
        input.collect::<Vec<_>>().join("\n"),
    )
    .await
    .map_err(|error| {
        tracing::error!("cannot start {}: {error}", command.program.path.display());
        turn.explain_failure(move || format!("It could not be started: {error}"));
        Failure::new("The command could not be started.").without_effect(!turn.is_resumed())
    })?;
    let stderr = process.stderr.clone();
    turn.explain_failure(move || stderr.show(&credential.redactor));
    tokio::select! {
        outcome = follow(&mut process, &context) => return outcome,
        () = turn.stopped() => {}
    }
    process.group.stop().await;
    Err(Failure::new("The command was stopped."))
}

async fn follow(process: &mut CommandProcess, context: &CallContext) -> Result<Outcome, Failure> {
    let CallContext { turn, skill, filter, footer, is_read_only, .. } = context;
    let lost = |error| {
        Failure::new(format!("The command's output could not be read: {error}.")).in_doubt(true)
    };
    let mut output = CommandOutput::new(turn.stream("result"), filter);
    output.read(process).await.map_err(lost)?;
    let status = process.wait().await.map_err(lost)?;
    turn.report_source(SourceSignal::Answered);
    if status.success() {
        output
            .finish(turn.task_id(), footer)
            .await
            .map_err(|it| it.failure(&skill.id, *is_read_only))?;
        return Ok(Outcome::completed());
    }
    output.abandon().await;
    process.finish_stderr().await;
    Err(Failure::new(format!("The command failed ({status}).")).in_doubt(status.code().is_none()))
}
