//! `/metrics`, in Prometheus's text format.

use std::fmt;
use std::time::Duration;

use duta_engine::oversight::{Spread, state_label, states};
use duta_engine::store::StoreCounts;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use crate::Service;

pub(crate) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Half of Prometheus's own default, so that a store which hangs costs a scrape only its own figures.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Scrape {
    service: Service,
    census: Option<StoreCounts>,
}

pub(crate) async fn scrape(service: &Service) -> String {
    let census = tokio::time::timeout(STORE_PATIENCE, service.engine().census()).await;
    let census = census.ok().and_then(Result::ok);
    let (mut registry, mut out) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape { service: service.clone(), census }));
    text::encode_registry(&mut out, &registry).expect("a string takes all that is written");
    out
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut page = Page(encoder);
        self.calls(&mut page)?;
        self.work(&mut page)?;
        self.reloads(&mut page)?;
        self.census.iter().try_for_each(|census| stored(census, &mut page))
    }
}

impl Scrape {
    fn calls(&self, page: &mut Page<'_>) -> fmt::Result {
        let calls = &self.service.site().calls;
        let (mut counts, mut times) = (Vec::new(), Vec::new());
        for one in calls.read() {
            let labels =
                vec![("agent", one.agent.to_string()), ("operation", one.operation.to_owned())];
            let answered = one.times.count().saturating_sub(one.refused);
            for (outcome, count) in [("answered", answered), ("refused", one.refused)] {
                counts.push(([&labels[..], &[("outcome", outcome.to_owned())]].concat(), count));
            }
            times.push((labels, one.times));
        }
        page.numbers("duta_calls_total", "Calls, on every binding.", Counter, counts)?;
        let help = "Time to a call's answer, or to the start of its stream.";
        page.times("duta_call_duration_seconds", help, times)?;
        let refusals = calls
            .refusals()
            .map(|(kind, count)| (vec![("reason", kind.reason().to_ascii_lowercase())], count));
        page.numbers("duta_refusals_total", "Calls answered with an error.", Counter, refusals)
    }

    fn work(&self, page: &mut Page<'_>) -> fmt::Result {
        let engine = self.service.engine();
        let (meters, gauges) = (engine.meters(), engine.gauges());
        let ended = states().filter(|state| state.is_settled());
        let ended =
            ended.map(|it| (vec![("state", state_label(it).into())], meters.turns_ended(it)));
        let help = "Times that a task has ended or begun to wait.";
        page.numbers("duta_turns_ended_total", help, Counter, ended)?;
        let help = "Time for a change to a task to become durable.";
        page.times("duta_commit_duration_seconds", help, [(Vec::new(), meters.commits())])?;
        page.gauge("duta_turns_running", "Turns that are running.", gauges.running as u64)?;
        page.gauge("duta_streams_open", "Streams that are open.", gauges.streams as u64)?;
        let help = "Webhooks with events that this process has yet to deliver.";
        page.gauge("duta_webhook_backlog", help, gauges.webhook_backlog as u64)?;
        let losses = engine.losses();
        let help = "Commits that the database had acknowledged, and has lost.";
        page.counter("duta_lost_commits_total", help, losses.commits)?;
        let help = "Tasks that are gone or rolled back with those commits.";
        page.counter("duta_lost_tasks_total", help, losses.tasks)?;
        page.gauge("duta_ready", "1 while messages are accepted.", engine.is_ready().into())
    }

    fn reloads(&self, page: &mut Page<'_>) -> fmt::Result {
        let outcome = self.service.site().reloads.outcome.read().clone();
        let help = "0 from a failed reload of the configuration until one succeeds.";
        page.gauge("duta_config_last_reload_successful", help, outcome.failure.is_none().into())?;
        let help = "1 while the configuration has changes that only a restart applies.";
        let needs_restart = !outcome.awaiting_restart.is_empty();
        page.gauge("duta_config_restart_needed", help, needs_restart.into())?;
        let (name, help) = ("duta_config_reload_failures_total", "Reloads that have failed.");
        page.counter(name, help, outcome.failures)
    }
}

fn stored(census: &StoreCounts, page: &mut Page<'_>) -> fmt::Result {
    let tasks = states().map(|state| {
        let tally = census.tasks.iter().find(|(counted, _)| *counted == state);
        (vec![("state", state_label(state).into())], tally.map_or(0, |(_, count)| *count))
    });
    page.numbers("duta_tasks", "Tasks in the store.", Gauge, tasks)?;
    page.gauge("duta_approvals_waiting", "Tasks that wait for an approval.", census.approvals)?;
    let help = "Webhooks in the store whose last try failed.";
    page.gauge("duta_webhooks_failing", help, census.failing_webhooks)
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, Gauge)?.encode_gauge(&value.cast_signed())
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, Counter)?.encode_gauge(&value.cast_signed())
    }

    /// A counter's samples are written as a gauge's are. The crate would else add `_total` to them
    /// alone, as OpenMetrics does, and `promtool` would find no help for that name.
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

    fn times(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, Spread)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, Histogram)?;
        series.into_iter().try_for_each(|(labels, times)| {
            let (sum, count, buckets) = (times.seconds(), times.count(), times.buckets());
            if labels.is_empty() {
                return family.encode_histogram::<NoLabelSet>(sum, count, &buckets, None);
            }
            family
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        })
    }
}
