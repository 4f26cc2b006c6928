//! The standard `OTEL_*` variables. A whole fleet may share them, so a choice or number that Duta does
//! not know gets a warning and is ignored, as their specification says.

use std::time::Duration;

use duta_net::{Connector, Egress};
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchConfig, BatchConfigBuilder, Sampler};
use percent_encoding::percent_decode_str;
use url::Url;

use super::collector::{Collector, Protocol};
use crate::input::variable;
use crate::output::note;

const GRPC_METHOD: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
/// The queue is allocated at once.
const MAX_SPANS: u32 = 1 << 20;

pub(super) struct ExportSettings {
    pub(super) collector: Collector,
    pub(super) resource: Resource,
    pub(super) batches: BatchConfig,
    pub(super) sampler: Sampler,
    /// Whether the sampler is asked only about traces that start here.
    pub(super) follows_parent: bool,
}

/// A variable that is set.
struct OtelVariable {
    name: String,
    text: String,
}

impl ExportSettings {
    /// `None` if nothing is to be exported.
    pub(super) fn read() -> Result<Option<Self>, String> {
        if choice(given("OTEL_SDK_DISABLED"), &[("true", true), ("false", false)]) == Some(true) {
            return Ok(None);
        }
        let wanted = choice(given("OTEL_TRACES_EXPORTER"), &[("otlp", true), ("none", false)]);
        if !wanted.unwrap_or(otlp("ENDPOINT").is_some()) {
            return Ok(None);
        }
        let (sampler, follows_parent) = sampler()?;
        let (collector, resource, batches) = (collector()?, resource()?, batches());
        Ok(Some(Self { collector, resource, batches, sampler, follows_parent }))
    }
}

fn collector() -> Result<Collector, String> {
    let protocols = [("http/protobuf", Protocol::Http), ("grpc", Protocol::Grpc)];
    let protocol = choice(otlp("PROTOCOL"), &protocols).unwrap_or(Protocol::Http);
    let mut headers = HeaderMap::new();
    if let Some(given) = otlp("HEADERS") {
        for (name, text) in given.pairs()? {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(text).ok());
            let (name, mut value) = header.ok_or_else(|| given.must("hold only valid headers"))?;
            value.set_sensitive(true);
            headers.append(name, value);
        }
    }
    Ok(Collector {
        url: endpoint(protocol)?,
        protocol,
        headers,
        gzip: choice(otlp("COMPRESSION"), &[("gzip", true), ("none", false)]) == Some(true),
        timeout: millis(otlp("TIMEOUT"), 10_000)
            .min(millis(given("OTEL_BSP_EXPORT_TIMEOUT"), 30_000)),
        connector: connector()?,
    })
}

fn endpoint(protocol: Protocol) -> Result<Url, String> {
    let usual = match protocol {
        Protocol::Http => "http://localhost:4318",
        Protocol::Grpc => "http://localhost:4317",
    };
    let given =
        otlp("ENDPOINT").unwrap_or(OtelVariable { name: String::new(), text: usual.to_owned() });
    let text = match protocol {
        Protocol::Grpc if !given.text.contains("://") => {
            let is_plain = choice(otlp("INSECURE"), &[("true", true), ("false", false)]);
            &format!("{}://{}", if is_plain == Some(true) { "http" } else { "https" }, given.text)
        }
        _ => &given.text,
    };
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| given.must(&format!("be a URL such as {usual}")))?;
    match protocol {
        Protocol::Grpc => url.set_path(GRPC_METHOD),
        Protocol::Http if given.name.contains("TRACES") => {}
        Protocol::Http => url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/'))),
    }
    Ok(url)
}

fn connector() -> Result<Connector, String> {
    let mut connector = Connector::new(Egress::default()).map_err(|error| error.to_string())?;
    if let Some(authority) = otlp("CERTIFICATE") {
        let trusting = connector.trusting(&authority.file()?);
        connector = trusting.ok_or_else(|| authority.must("name a PEM file of certificates"))?;
    }
    match (otlp("CLIENT_CERTIFICATE"), otlp("CLIENT_KEY")) {
        (None, None) => Ok(connector),
        (Some(certificate), Some(key)) => connector
            .presenting(&[certificate.file()?, key.file()?].join(&b'\n'))
            .ok_or_else(|| key.must(&format!("name the PEM key of {}", certificate.name))),
        (Some(alone), None) | (None, Some(alone)) => {
            Err(alone.must("be set with both a CLIENT_CERTIFICATE and a CLIENT_KEY"))
        }
    }
}

fn sampler() -> Result<(Sampler, bool), String> {
    // A sampler with no ratio of its own takes the argument.
    let samplers = [
        ("parentbased_always_on", (Some(1.0), true)),
        ("parentbased_always_off", (Some(0.0), true)),
        ("parentbased_traceidratio", (None, true)),
        ("always_on", (Some(1.0), false)),
        ("always_off", (Some(0.0), false)),
        ("traceidratio", (None, false)),
    ];
    let (ratio, follows_parent) =
        choice(given("OTEL_TRACES_SAMPLER"), &samplers).unwrap_or(samplers[0].1);
    let ratio = match (ratio, given("OTEL_TRACES_SAMPLER_ARG")) {
        (None, Some(given)) => (given.text.parse().ok())
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or_else(|| given.must("be a number from 0 to 1"))?,
        (ratio, _) => ratio.unwrap_or(1.0),
    };
    Ok((Sampler::TraceIdRatioBased(ratio), follows_parent))
}

fn resource() -> Result<Resource, String> {
    let own = [("service.name", "duta"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let listed = given("OTEL_RESOURCE_ATTRIBUTES").map(|given| given.pairs()).transpose()?;
    let named = variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name));
    let attributes = (own.into_iter().map(|(key, text)| (key.to_owned(), text.to_owned())))
        .chain(listed.into_iter().flatten())
        .chain(named)
        .map(|(key, text)| KeyValue::new(Key::new(key), text));
    Ok(Resource::builder().with_attributes(attributes).build())
}

fn batches() -> BatchConfig {
    let queue = number(given("OTEL_BSP_MAX_QUEUE_SIZE"), 2048, MAX_SPANS);
    let batch = number(given("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 512, MAX_SPANS);
    BatchConfigBuilder::default()
        .with_max_queue_size(queue as usize)
        .with_max_export_batch_size(batch.min(queue) as usize)
        .with_scheduled_delay(millis(given("OTEL_BSP_SCHEDULE_DELAY"), 5000))
        .build()
}

fn given(name: &str) -> Option<OtelVariable> {
    variable(name).map(|text| OtelVariable { name: name.to_owned(), text })
}

/// An option of the exporter: that for traces, or else that for every signal.
fn otlp(option: &str) -> Option<OtelVariable> {
    given(&format!("OTEL_EXPORTER_OTLP_TRACES_{option}"))
        .or_else(|| given(&format!("OTEL_EXPORTER_OTLP_{option}")))
}

fn choice<T: Copy>(given: Option<OtelVariable>, choices: &[(&str, T)]) -> Option<T> {
    let given = given?;
    let is_listed =
        |name: &str| given.text.split(',').any(|it| it.trim().eq_ignore_ascii_case(name));
    let chosen = choices.iter().find(|(name, _)| is_listed(name)).map(|(_, value)| *value);
    chosen.or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        given.ignore(&format!("be {}, not {:?}", names.join(" or "), given.text))
    })
}

fn number(given: Option<OtelVariable>, usual: u32, most: u32) -> u32 {
    let Some(given) = given else { return usual };
    let number = given.text.parse().ok().filter(|number| (1..=most).contains(number));
    number.or_else(|| given.ignore(&format!("be a whole number from 1 to {most}"))).unwrap_or(usual)
}

fn millis(given: Option<OtelVariable>, usual: u32) -> Duration {
    Duration::from_millis(number(given, usual, u32::MAX).into())
}

impl OtelVariable {
    /// The value is not quoted, since a URL or a header may hold a secret.
    fn must(&self, what: &str) -> String {
        format!("{} must {what}", self.name)
    }

    fn ignore<T>(&self, what: &str) -> Option<T> {
        note(format_args!("warning: {}; it is ignored", self.must(what)));
        None
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pair = |pair: &str| pair.split_once('=').map(|(key, it)| (decoded(key), decoded(it)));
        let pairs = self.text.split(',').filter(|pair| !pair.trim().is_empty()).map(pair);
        pairs.collect::<Option<_>>().ok_or_else(|| self.must("be like name=value,name=value"))
    }

    fn file(&self) -> Result<Vec<u8>, String> {
        duta_trust::text_file::read_pem(self.text.as_ref())
            .map_err(|error| format!("{}: cannot read {}: {error}", self.name, self.text))
    }
}
