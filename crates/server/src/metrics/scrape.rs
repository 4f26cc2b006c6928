//! `/metrics`, in Prometheus's text format.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use duta_engine::metrics::{Traffic, state_label, states};
use duta_engine::overload::{QueueLoad, descriptor_load};
use duta_engine::store::StoreCounts;
use duta_types::Operation;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use prometheus_client::registry::Registry;

use super::calls::{CallCounts, CallLabels};
use super::writer::{Labels, MetricWriter};
use crate::{Service, ServiceExt};

pub(crate) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Half of Prometheus's default timeout, so that a scrape loses only the store's figures when the
/// store hangs.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct Scrape {
    service: Service,
    counts: Option<StoreCounts>,
}

pub(crate) async fn scrape(service: &Service) -> String {
    let counts = tokio::time::timeout(STORE_TIMEOUT, service.engine().task_counts()).await;
    let counts = counts.ok().and_then(Result::ok);
    let (mut registry, mut out) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape { service: service.clone(), counts }));
    text::encode_registry(&mut out, &registry).expect("a string takes all that is written");
    out
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut writer = MetricWriter(encoder);
        self.calls(&mut writer)?;
        self.work(&mut writer)?;
        self.load(&mut writer)?;
        self.sources(&mut writer)?;
        self.breakdown(&mut writer)?;
        self.storage(&mut writer)?;
        self.reloads(&mut writer)?;
        self.counts.iter().try_for_each(|counts| stored(counts, &mut writer))
    }
}

impl Scrape {
    fn calls(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let calls = &self.service.state().shared.calls;
        let (mut counts, mut times) = (Vec::new(), Vec::new());
        for (CallLabels { agent, operation, skill }, CallCounts { times: took, refused }) in
            calls.series()
        {
            let operation = operation.map_or("other", Operation::name);
            let labels =
                Labels::of("agent", &agent).and("operation", operation).and("skill", &skill);
            for (outcome, count) in [("answered", took.count() - refused), ("refused", refused)] {
                counts.push((labels.and("outcome", outcome), count));
            }
            times.push((labels, took));
        }
        writer.numbers("duta_calls_total", "Calls, on every binding.", Counter, counts)?;
        let help = "Time to a call's answer, or to the start of its stream.";
        writer.times("duta_call_duration_seconds", help, times)?;
        let refusals = calls.refusals().into_iter().map(|(kind, count)| {
            (Labels::of("reason", &kind.reason().to_ascii_lowercase()), count)
        });
        writer.numbers("duta_refusals_total", "Calls answered with an error.", Counter, refusals)
    }

    fn work(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let engine = self.service.engine();
        let (metrics, gauges) = (engine.metrics(), engine.gauges());
        let ended = states().filter(|state| state.is_settled());
        let ended = ended.map(|it| (Labels::of("state", state_label(it)), metrics.turns_ended(it)));
        let help = "Times that a task has ended or begun to wait.";
        writer.numbers("duta_turns_ended_total", help, Counter, ended)?;
        let help = "Time for a change to a task to become durable.";
        writer.times(
            "duta_commit_duration_seconds",
            help,
            [(Labels::default(), metrics.commits())],
        )?;
        writer.gauge("duta_turns_running", "Turns that are running.", gauges.running as u64)?;
        writer.gauge("duta_streams_open", "Streams that are open.", gauges.streams as u64)?;
        let help = "Webhooks with events that this process has yet to deliver.";
        writer.gauge("duta_webhook_backlog", help, gauges.webhook_backlog as u64)?;
        let losses = engine.losses();
        let help = "Commits that the database had acknowledged, and has lost.";
        writer.counter("duta_lost_commits_total", help, losses.commits)?;
        let help = "Tasks that are gone or rolled back with those commits.";
        writer.counter("duta_lost_tasks_total", help, losses.tasks)?;
        writer.gauge("duta_ready", "1 while messages are accepted.", engine.is_ready().into())
    }

    fn load(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let (engine, state) = (self.service.engine(), self.service.state());
        let connections = QueueLoad {
            used: state.shared.connections.len(),
            ..state.shared.load_shedder.connections()
        };
        let budgets = [
            ("memory_bytes", Some(engine.memory().load())),
            ("connections", Some(connections)),
            ("outbound_descriptors", Some(descriptor_load())),
            ("commands", engine.command_load()),
        ];
        let budgets = budgets
            .into_iter()
            .filter_map(|(name, load)| Some((Labels::of("budget", name), load?)));
        writer.queues(
            "duta_budget",
            "a budget that all callers share",
            &Vec::from_iter(budgets),
        )?;
        let help = "Calls that wait for their turn to start.";
        writer.gauge("duta_calls_waiting", help, state.shared.load_shedder.waiting() as u64)
    }

    fn sources(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let labels = |agent: &str, source: &str| Labels::of("agent", agent).and("source", source);
        let (mut calls, mut down, mut responses) = (Vec::new(), Vec::new(), Vec::new());
        for ((agent, source), load) in self.service.engine().source_loads() {
            let labels = labels(&agent, &source);
            let by_status = load.responses.iter();
            responses.extend(
                by_status.map(|(it, count)| (labels.and("status", &it.to_string()), *count)),
            );
            down.push((labels.clone(), load.is_down.into()));
            calls.push((labels, load.calls));
        }
        writer.queues("duta_source_calls", "the slots of a source", &calls)?;
        writer.numbers(
            "duta_source_down",
            "1 while some calls of a source fail fast.",
            Gauge,
            down,
        )?;
        let help = "Replies of an API, by their HTTP status.";
        writer.numbers("duta_source_responses_total", help, Counter, responses)?;
        let sources = self.service.state().shared.config_status.read().sources.clone();
        let current =
            sources.iter().map(|it| (labels(&it.agent, &it.name), it.problem.is_none().into()));
        let help =
            "0 while a source has not loaded, or is served in a form that may be out of date.";
        writer.numbers("duta_source_current", help, Gauge, current)
    }

    fn breakdown(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let report = self.service.engine().metrics().breakdown();
        for (subject, all) in [("skill", report.skills), ("source", report.sources)] {
            let label = |((agent, name), traffic): ((Arc<str>, Arc<str>), _)| {
                (Labels::of("agent", &agent).and(subject, &name), traffic)
            };
            turns(subject, &Vec::from_iter(all.into_iter().map(label)), writer)?;
        }
        let callers = report.callers.iter().map(|(name, it)| (Labels::of("caller", name), *it));
        let callers = Vec::from_iter(callers);
        turns("caller", &callers, writer)?;
        let refusals = callers.into_iter().map(|(labels, traffic)| (labels, traffic.total.refused));
        let help = "Calls answered with an error, by caller.";
        writer.numbers("duta_caller_refusals_total", help, Counter, refusals)
    }

    fn storage(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let storage = self.service.engine().storage_metrics();
        writer.gauge(
            "duta_stored_bytes",
            "What the tasks of all callers take.",
            storage.stored_bytes,
        )?;
        let help = "What the tasks of anonymous callers take.";
        writer.gauge("duta_stored_anonymous_bytes", help, storage.anonymous_bytes)?;
        if let Some(free) = storage.free_bytes {
            writer.gauge("duta_store_free_bytes", "The room that the store has left.", free)?;
        }
        let help = "Times that a job of the upkeep, such as purging, has failed.";
        writer.counter("duta_upkeep_failures_total", help, storage.upkeep_failures)
    }

    fn reloads(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let status = self.service.state().shared.config_status.read().clone();
        let help = "0 from a failed reload of the configuration until one succeeds.";
        let has_succeeded = status.failure.is_none();
        writer.gauge("duta_config_last_reload_successful", help, has_succeeded.into())?;
        let help = "1 while the configuration has changes that only a restart applies.";
        let needs_restart = !status.awaiting_restart.is_empty();
        writer.gauge("duta_config_restart_needed", help, needs_restart.into())?;
        let (name, help) = ("duta_config_reload_failures_total", "Reloads that have failed.");
        writer.counter(name, help, status.failures)
    }
}

/// Writes how the turns of each `subject`, such as a skill, have ended and how long they took.
fn turns(subject: &str, all: &[(Labels, Traffic)], writer: &mut MetricWriter<'_>) -> fmt::Result {
    let by_state = all.iter().flat_map(|(labels, Traffic { total, .. })| {
        let seen =
            states().map(|state| (state, total.ended(state))).filter(|(_, count)| *count > 0);
        seen.map(|(state, count)| (labels.and("state", state_label(state)), count))
    });
    let help = format!("Turns of work that have ended, by {subject}.");
    writer.numbers(&format!("duta_{subject}_turns_total"), &help, Counter, by_state)?;
    let times = all.iter().map(|(labels, traffic)| (labels.clone(), traffic.total.times));
    let help = format!("Time from a message to the end of its work, by {subject}.");
    writer.times(&format!("duta_{subject}_turn_duration_seconds"), &help, times)
}

fn stored(counts: &StoreCounts, writer: &mut MetricWriter<'_>) -> fmt::Result {
    let tasks = states().map(|state| {
        let tally = counts.tasks.iter().find(|(counted, _)| *counted == state);
        (Labels::of("state", state_label(state)), tally.map_or(0, |(_, count)| *count))
    });
    writer.numbers("duta_tasks", "Tasks in the store.", Gauge, tasks)?;
    writer.gauge("duta_approvals_waiting", "Tasks that wait for an approval.", counts.approvals)?;
    let help = "Webhooks in the store whose last try failed.";
    writer.gauge("duta_webhooks_failing", help, counts.failing_webhooks)
}
