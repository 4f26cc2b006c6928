//! From the engine's spans to a collector, by way of OpenTelemetry's batch processor.
//!
//! That has a bounded queue, which drops what does not fit, and a thread of its own. So no call
//! ever waits for the collector.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use duta_engine::telemetry::{self, Exporter, SpanKind, SpanRecord};
use duta_types::Trace;
use opentelemetry::trace::{self as api, SpanContext, SpanId, Status, TraceFlags, TraceId};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Sampler, SamplingDecision, ShouldSample, SpanData, SpanExporter,
    SpanProcessor,
};
use parking_lot::Mutex;
use prost::Message;
use serde_json::Value;
use tokio::runtime::Handle;

use super::collector::Collector;
use super::settings::ExportSettings;
use crate::error::CommandError;

/// How long a server that stops waits for its last spans to be taken.
const FLUSH_TIME: Duration = Duration::from_secs(2);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(5 * 60);

/// The export of this process's spans, if the environment asks for one.
pub(crate) struct SpanExport(Option<Arc<BatchSpanProcessor>>);

impl SpanExport {
    pub(crate) fn start() -> Result<Self, CommandError> {
        let Some(ExportSettings { collector, resource, batches, sampler, follows_parent }) =
            ExportSettings::read()?
        else {
            return Ok(Self(None));
        };
        tracing::info!(collector = collector.origin(), "spans are exported");
        let sender = BatchSender {
            collector: Arc::new(collector),
            resource: (&resource).into(),
            runtime: Handle::current(),
            health: Mutex::default(),
        };
        let queue = Arc::new(BatchSpanProcessor::new(sender, batches));
        let scope = InstrumentationScope::builder("duta").with_version(env!("CARGO_PKG_VERSION"));
        let exporter =
            SpanQueue { queue: Arc::clone(&queue), scope: scope.build(), sampler, follows_parent };
        telemetry::export_to(exporter);
        Ok(Self(Some(queue)))
    }

    pub(crate) async fn flush(self) {
        if let Some(queue) = self.0 {
            let flushing = move || queue.shutdown_with_timeout(FLUSH_TIME);
            if !matches!(tokio::task::spawn_blocking(flushing).await, Ok(Ok(()))) {
                tracing::warn!("the collector did not take the last spans in time");
            }
        }
    }
}

struct SpanQueue {
    queue: Arc<BatchSpanProcessor>,
    scope: InstrumentationScope,
    sampler: Sampler,
    follows_parent: bool,
}

impl Exporter for SpanQueue {
    fn samples(&self, trace: &Trace, is_root: bool) -> bool {
        if self.follows_parent && !is_root {
            return trace.is_sampled();
        }
        let (id, kind) = (TraceId::from_bytes(trace.trace_id), api::SpanKind::Internal);
        let sampled = self.sampler.should_sample(None, id, "", &kind, &[], &[]);
        sampled.decision == SamplingDecision::RecordAndSample
    }

    fn export(
        &self,
        SpanRecord { trace, parent, kind, name, start, attributes, has_failed }: SpanRecord,
    ) {
        let attribute = |(key, value): (&'static str, Value)| match value {
            Value::String(text) => Some(KeyValue::new(key, text)),
            number => Some(KeyValue::new(key, number.as_i64()?)),
        };
        self.queue.on_end(SpanData {
            span_context: SpanContext::new(
                TraceId::from_bytes(trace.trace_id),
                SpanId::from_bytes(trace.span_id),
                TraceFlags::new(trace.flags),
                false,
                trace.state.and_then(|state| state.parse().ok()).unwrap_or_default(),
            ),
            parent_span_id: parent.map_or(SpanId::INVALID, SpanId::from_bytes),
            parent_span_is_remote: kind == SpanKind::Server && parent.is_some(),
            span_kind: match kind {
                SpanKind::Server => api::SpanKind::Server,
                SpanKind::Internal => api::SpanKind::Internal,
                SpanKind::Client => api::SpanKind::Client,
            },
            name: name.into(),
            start_time: start,
            end_time: SystemTime::now().max(start),
            attributes: attributes.into_iter().filter_map(attribute).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: if has_failed { Status::error("") } else { Status::Unset },
            instrumentation_scope: self.scope.clone(),
        });
    }
}

/// Runs on the processor's thread, where it encodes. Only the I/O is the server's runtime's.
#[derive(Debug)]
struct BatchSender {
    collector: Arc<Collector>,
    resource: ResourceAttributesWithSchema,
    runtime: Handle,
    health: Mutex<CollectorHealth>,
}

#[derive(Debug, Default)]
struct CollectorHealth {
    warned: Option<Instant>,
    /// Whether the last line logged about the collector was a warning.
    is_reported_down: bool,
}

impl SpanExporter for BatchSender {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let resource_spans = group_spans_by_resource_and_scope(batch, &self.resource);
        let message = ExportTraceServiceRequest { resource_spans }.encode_to_vec();
        let request = self.collector.request(message).map_err(failure)?;
        let collector = Arc::clone(&self.collector);
        let posting = self.runtime.spawn(async move { collector.post(request).await });
        let outcome = posting.await.map_err(failure)?;
        self.report(outcome.as_ref().err());
        outcome.map_err(failure)
    }
}

impl BatchSender {
    /// A collector that is down, or that comes and goes, gets a line now and then.
    fn report(&self, error: Option<&String>) {
        let (mut health, collector) = (self.health.lock(), self.collector.origin());
        match error {
            Some(why) if health.warned.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) => {
                tracing::warn!(collector, "spans are dropped while the collector fails: {why}");
                *health = CollectorHealth { warned: Some(Instant::now()), is_reported_down: true };
            }
            None if std::mem::take(&mut health.is_reported_down) => {
                tracing::info!(collector, "the collector takes spans again");
            }
            _ => {}
        }
    }
}

fn failure(error: impl ToString) -> OTelSdkError {
    OTelSdkError::InternalFailure(error.to_string())
}
