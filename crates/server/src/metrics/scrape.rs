//! `/metrics`, in Prometheus's text format.

use std::fmt;
use std::time::Duration;

use duta_engine::metrics::{HistogramSnapshot, state_label, states};
use duta_engine::overload::{QueueLoad, descriptor_load};
use duta_engine::store::StoreCounts;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use crate::{Service, ServiceExt};

pub(crate) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Half of Prometheus's default timeout, so that a scrape loses only the store's figures when the
/// store hangs.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);

type Labels = Vec<(&'static str, String)>;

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
        self.storage(&mut writer)?;
        self.reloads(&mut writer)?;
        self.counts.iter().try_for_each(|counts| stored(counts, &mut writer))
    }
}

impl Scrape {
    fn calls(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let calls = &self.service.state().calls;
        let (mut counts, mut times) = (Vec::new(), Vec::new());
        for one in calls.read() {
            let labels =
                vec![("agent", one.agent.to_string()), ("operation", one.operation.to_owned())];
            let answered = one.times.count().saturating_sub(one.refused);
            for (status, count) in [("answered", answered), ("refused", one.refused)] {
                counts.push(([&labels[..], &[("outcome", status.to_owned())]].concat(), count));
            }
            times.push((labels, one.times));
        }
        writer.numbers("duta_calls_total", "Calls, on every binding.", Counter, counts)?;
        let help = "Time to a call's answer, or to the start of its stream.";
        writer.times("duta_call_duration_seconds", help, times)?;
        let refusals = calls
            .refusals()
            .map(|(kind, count)| (vec![("reason", kind.reason().to_ascii_lowercase())], count));
        writer.numbers("duta_refusals_total", "Calls answered with an error.", Counter, refusals)
    }

    fn work(&self, writer: &mut MetricWriter<'_>) -> fmt::Result {
        let engine = self.service.engine();
        let (metrics, gauges) = (engine.metrics(), engine.gauges());
        let ended = states().filter(|state| state.is_settled());
        let ended =
            ended.map(|it| (vec![("state", state_label(it).into())], metrics.turns_ended(it)));
        let help = "Times that a task has ended or begun to wait.";
        writer.numbers("duta_turns_ended_total", help, Counter, ended)?;
        let help = "Time for a change to a task to become durable.";
        writer.times("duta_commit_duration_seconds", help, [(Vec::new(), metrics.commits())])?;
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
        let connections =
            QueueLoad { used: state.connections.len(), ..state.load_shedder.connections() };
        let budgets = [
            ("memory_bytes", Some(engine.memory().load())),
            ("connections", Some(connections)),
            ("outbound_descriptors", Some(descriptor_load())),
            ("commands", engine.command_load()),
        ];
        let budgets = budgets
            .into_iter()
            .filter_map(|(name, load)| Some((vec![("budget", name.to_owned())], load?)));
        writer.queues(
            "duta_budget",
            "a budget that all callers share",
            &Vec::from_iter(budgets),
        )?;
        let help = "Calls that wait for their turn to start.";
        writer.gauge("duta_calls_waiting", help, state.load_shedder.waiting() as u64)?;

        let sources = engine.source_loads().into_iter();
        let sources = sources.map(|((agent, source), load)| {
            (vec![("agent", agent.to_string()), ("source", source)], load)
        });
        let (calls, down): (Vec<_>, Vec<_>) = sources
            .map(|(labels, load)| ((labels.clone(), load.calls), (labels, load.is_down.into())))
            .unzip();
        writer.queues("duta_source_calls", "the slots of a source", &calls)?;
        writer.numbers("duta_source_down", "1 while some calls of a source fail fast.", Gauge, down)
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
        let status = self.service.state().reloads.status.read().clone();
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

fn stored(counts: &StoreCounts, writer: &mut MetricWriter<'_>) -> fmt::Result {
    let tasks = states().map(|state| {
        let tally = counts.tasks.iter().find(|(counted, _)| *counted == state);
        (vec![("state", state_label(state).into())], tally.map_or(0, |(_, count)| *count))
    });
    writer.numbers("duta_tasks", "Tasks in the store.", Gauge, tasks)?;
    writer.gauge("duta_approvals_waiting", "Tasks that wait for an approval.", counts.approvals)?;
    let help = "Webhooks in the store whose last try failed.";
    writer.gauge("duta_webhooks_failing", help, counts.failing_webhooks)
}

struct MetricWriter<'a>(DescriptorEncoder<'a>);

impl MetricWriter<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, Gauge)?.encode_gauge(&value.cast_signed())
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, Counter)?.encode_gauge(&value.cast_signed())
    }

    /// Writes a family of counters or gauges. A counter's samples are encoded like a gauge's.
    /// Otherwise the library would add `_total` to the samples alone, as OpenMetrics does, and
    /// `promtool` would find no help for that name.
    fn numbers(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series.into_iter().try_for_each(|(labels, value)| {
            family.encode_family(&labels)?.encode_gauge(&value.cast_signed())
        })
    }

    /// Writes the capacity, the use and the waiters of some queues, which are each `what`.
    fn queues(&mut self, name: &str, what: &str, queues: &[(Labels, QueueLoad)]) -> fmt::Result {
        let mut gauges = |suffix, help, value: fn(&QueueLoad) -> usize| {
            let series = queues.iter().map(|(labels, load)| (labels.clone(), value(load) as u64));
            self.numbers(&format!("{name}_{suffix}"), &format!("{help} {what}."), Gauge, series)
        };
        gauges("limit", "The size of", |load| load.capacity)?;
        gauges("used", "What is in use of", |load| load.used)?;
        gauges("waiting", "The calls that wait for", |load| load.waiting)
    }

    fn times(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, HistogramSnapshot)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, Histogram)?;
        series.into_iter().try_for_each(|(labels, times)| {
            let (sum, count, buckets) = (times.seconds(), times.count(), times.buckets());
            if labels.is_empty() {
                return family.encode_histogram::<NoLabelSet>(sum, count, &buckets, None);
            }
            let mut labelled = family.encode_family(&labels)?;
            labelled.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        })
    }
}
