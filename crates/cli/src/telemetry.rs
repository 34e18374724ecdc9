//! A span and a measurement for each call, sent over OTLP as the standard `OTEL_` variables say.
//!
//! Invariant: no input, output or error text leaves this way. The span's call id leads to them in the audit log.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, SystemTime};

use opentelemetry::metrics::{Histogram, MeterProvider};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{self, Span, SpanKind, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{
    ExporterBuildError, MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider};
use toolhost::HostBuilder;
use toolhost::audit::{Record, Status};

const NAME: &str = "toolhost";
const MAX_QUEUED_SPANS: usize = 8192;
/// How long a collector that does not answer can delay the end of a command.
const MAX_EXIT_DELAY: Duration = Duration::from_secs(2);
/// In seconds: from a warm call to the default deadline.
const BUCKETS: [f64; 14] = [0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];

/// The exporters. Dropping this sends what is still waiting.
#[derive(Default)]
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    /// Set if either exporter is.
    transport: Option<Transport>,
}

/// The `OTEL_` variables ask for something that cannot be done.
#[derive(Debug, thiserror::Error)]
enum TelemetryError {
    #[error("the OTLP protocol `{0}` is not supported; use http/protobuf or http/json, usually on port 4318")]
    Protocol(String),
    #[error("cannot set up OTLP from the OTEL_ variables: {0}")]
    Exporter(#[from] ExporterBuildError),
}

impl Telemetry {
    /// Starts an exporter for each signal that has an endpoint set. The variables are often meant for another program,
    /// so unusable ones are only reported to `warn`, which is also called when sending starts to fail.
    pub fn from_env(warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let transport =
            Transport(Arc::new(Shared { client: OnceLock::new(), is_failing: false.into(), warn: Box::new(warn) }));
        let (traces, metrics) = (start_traces(&transport), start_metrics(&transport));
        let mut problems: Vec<_> =
            [traces.as_ref().err(), metrics.as_ref().err()].into_iter().flatten().map(ToString::to_string).collect();
        problems.dedup();
        problems.iter().for_each(|problem| (transport.0.warn)(&format!("telemetry is not sent: {problem}")));
        let (traces, metrics) = (traces.unwrap_or_default(), metrics.unwrap_or_default());
        Self { transport: (traces.is_some() || metrics.is_some()).then_some(transport), traces, metrics }
    }

    /// Reports the calls of the host that `builder` makes. With no exporter, the builder is left as it is.
    pub fn observe(&self, builder: HostBuilder) -> HostBuilder {
        let tracer = self.traces.as_ref().map(|provider| provider.tracer(NAME));
        let durations = self.metrics.as_ref().map(|provider| {
            let meter = provider.meter(NAME);
            meter.f64_histogram("toolhost.call.duration").with_unit("s").with_boundaries(BUCKETS.into()).build()
        });
        if tracer.is_none() && durations.is_none() {
            return builder;
        }
        builder.on_call_end(move |record, trace_parent| {
            durations.iter().for_each(|durations| measure(durations, record));
            tracer.iter().for_each(|tracer| trace(tracer, record, trace_parent));
        })
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let Some(transport) = self.transport.take() else { return };
        let (traces, metrics, (done, has_ended)) = (self.traces.take(), self.metrics.take(), mpsc::channel::<()>());
        // The SDK waits five seconds for each signal, whatever it is told. Failures are reported through `warn`.
        std::thread::spawn(move || {
            _ = traces.as_ref().map(SdkTracerProvider::shutdown);
            _ = metrics.as_ref().map(SdkMeterProvider::shutdown);
            drop(done);
        });
        if has_ended.recv_timeout(MAX_EXIT_DELAY) == Err(mpsc::RecvTimeoutError::Timeout) {
            (transport.0.warn)("cannot send telemetry: the collector does not answer");
        }
    }
}

fn start_traces(transport: &Transport) -> Result<Option<SdkTracerProvider>, TelemetryError> {
    let Some(protocol) = protocol_for("TRACES")? else { return Ok(None) };
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol).with_http_client(transport.clone());
    // Ignore the queue size in the environment: the queue is allocated up front, so a size meant for another program
    // could exhaust memory.
    let batches = BatchConfigBuilder::default().with_max_queue_size(MAX_QUEUED_SPANS).build();
    let processor = BatchSpanProcessor::builder(exporter.build()?).with_batch_config(batches).build();
    Ok(Some(SdkTracerProvider::builder().with_resource(resource()).with_span_processor(processor).build()))
}

fn start_metrics(transport: &Transport) -> Result<Option<SdkMeterProvider>, TelemetryError> {
    let Some(protocol) = protocol_for("METRICS")? else { return Ok(None) };
    let exporter = MetricExporter::builder().with_http().with_protocol(protocol).with_http_client(transport.clone());
    Ok(Some(SdkMeterProvider::builder().with_resource(resource()).with_periodic_exporter(exporter.build()?).build()))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `None` when the signal is not to be exported.
fn protocol_for(signal: &str) -> Result<Option<Protocol>, TelemetryError> {
    let setting = |name| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_on = match variable(&format!("OTEL_{signal}_EXPORTER")) {
        Some(exporters) => exporters.contains("otlp"),
        None => setting("ENDPOINT").is_some(),
    };
    if !is_on || variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    match setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Ok(Some(Protocol::HttpBinary)),
        Some("http/json") => Ok(Some(Protocol::HttpJson)),
        Some(other) => Err(TelemetryError::Protocol(other.into())),
    }
}

fn resource() -> Resource {
    let builder = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    if is_named { builder } else { builder.with_service_name(NAME) }.build()
}

/// The tool's name, or `unknown` if there is no such tool. Otherwise callers could create any number of metric series.
fn tool_name<'a>(record: &Record<'a>) -> &'a str {
    if record.source.is_empty() { "unknown" } else { record.tool }
}

fn labels(record: &Record) -> [KeyValue; 2] {
    [
        KeyValue::new("gen_ai.tool.name", tool_name(record).to_owned()),
        KeyValue::new("toolhost.status", record.status.as_str()),
    ]
}

fn measure(durations: &Histogram<f64>, record: &Record) {
    durations.record(record.duration.as_secs_f64(), &labels(record));
}

fn trace(tracer: &SdkTracer, record: &Record, trace_parent: Option<&str>) {
    let carrier: HashMap<_, _> =
        trace_parent.map(|parent| ("traceparent".to_owned(), parent.to_owned())).into_iter().collect();
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    let start = SystemTime::now() - record.duration;
    let details = [
        ("gen_ai.operation.name", "execute_tool"),
        ("toolhost.call.id", record.id),
        ("toolhost.session.id", record.session),
        ("toolhost.source", record.source),
    ];
    let mut span = tracer
        .span_builder(format!("execute_tool {}", tool_name(record)))
        .with_kind(SpanKind::Server)
        .with_start_time(start)
        .with_attributes(
            labels(record).into_iter().chain(details.map(|(key, value)| KeyValue::new(key, value.to_owned()))),
        )
        .start_with_context(tracer, &parent);
    for effect in record.effects {
        let attributes = vec![KeyValue::new("target", effect.target()), KeyValue::new("allowed", effect.allowed)];
        span.add_event_with_timestamp(
            effect.need.kind(),
            start + Duration::from_secs_f32(effect.at_ms / 1e3),
            attributes,
        );
    }
    if record.status != Status::Ok {
        span.set_attribute(KeyValue::new("error.type", record.status.as_str()));
        span.set_status(trace::Status::error(record.status.as_str()));
    }
}

/// Sends from the exporters' own threads, which have no async runtime.
#[derive(Clone)]
struct Transport(Arc<Shared>);

struct Shared {
    client: OnceLock<reqwest::Result<reqwest::blocking::Client>>,
    is_failing: AtomicBool,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Transport")
    }
}

impl Transport {
    fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let timeout_ms = variable("OTEL_EXPORTER_OTLP_TIMEOUT").and_then(|text| text.parse().ok()).unwrap_or(10_000);
        let build = || reqwest::blocking::Client::builder().timeout(Duration::from_millis(timeout_ms)).build();
        let client = self.0.client.get_or_init(build).as_ref().map_err(ToString::to_string)?;
        Ok(Response::new(client.execute(request.try_into()?)?.error_for_status()?.bytes()?))
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let collector = request.uri().host().unwrap_or_default().to_owned();
        let outcome = self.send(request);
        if let (Err(error), false) = (&outcome, self.0.is_failing.swap(outcome.is_err(), Ordering::Relaxed)) {
            let cause = std::iter::successors(Some(&**error as &dyn std::error::Error), |error| error.source()).last();
            (self.0.warn)(&format!("cannot send telemetry to {collector}: {}", cause.unwrap_or(&**error)));
        }
        outcome
    }
}
