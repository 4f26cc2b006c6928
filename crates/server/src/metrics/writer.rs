//! Writes families of metrics in Prometheus's text format.

use std::fmt;

use duta_engine::metrics::Histogram;
use duta_engine::overload::QueueLoad;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};

/// The labels of one series.
#[derive(Clone, Default)]
pub(super) struct Labels(Vec<(&'static str, String)>);

impl Labels {
    pub(super) fn of(name: &'static str, value: &str) -> Self {
        Self::default().and(name, value)
    }

    /// The library writes a value as it is, and an id or a caller's name may hold any character.
    pub(super) fn and(&self, name: &'static str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Self([&self.0[..], &[(name, value)]].concat())
    }
}

pub(super) struct MetricWriter<'a>(pub(super) DescriptorEncoder<'a>);

impl MetricWriter<'_> {
    pub(super) fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, Gauge)?.encode_gauge(&value.cast_signed())
    }

    pub(super) fn counter(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, Counter)?.encode_gauge(&value.cast_signed())
    }

    /// Writes a family of counters or gauges. A counter's samples are encoded like a gauge's.
    /// Otherwise the library would add `_total` to the samples alone, as OpenMetrics does, and
    /// `promtool` would find no help for that name.
    pub(super) fn numbers(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series.into_iter().try_for_each(|(labels, value)| {
            family.encode_family(&labels.0)?.encode_gauge(&value.cast_signed())
        })
    }

    /// Writes the capacity, the use and the waiters of some queues, which are each `what`.
    pub(super) fn queues(
        &mut self,
        name: &str,
        what: &str,
        queues: &[(Labels, QueueLoad)],
    ) -> fmt::Result {
        let mut gauges = |suffix, help, value: fn(&QueueLoad) -> usize| {
            let series = queues.iter().map(|(labels, load)| (labels.clone(), value(load) as u64));
            self.numbers(&format!("{name}_{suffix}"), &format!("{help} {what}."), Gauge, series)
        };
        gauges("limit", "The size of", |load| load.capacity)?;
        gauges("used", "What is in use of", |load| load.used)?;
        gauges("waiting", "The calls that wait for", |load| load.waiting)
    }

    pub(super) fn times(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, Histogram)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        series.into_iter().try_for_each(|(labels, times)| {
            let (sum, count, buckets) = (times.seconds(), times.count(), times.buckets());
            if labels.0.is_empty() {
                return family.encode_histogram::<NoLabelSet>(sum, count, &buckets, None);
            }
            let mut labelled = family.encode_family(&labels.0)?;
            labelled.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        })
    }
}
