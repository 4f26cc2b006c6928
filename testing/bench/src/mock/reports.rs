//! An API whose replies are as large and as late as each call asks, and which counts what it sees.
//! It has a thread of its own, so that it does not hold up the other mocks.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};

use crate::load::Request;

pub(crate) const PATH: &str = "/reports";
pub(crate) const ROWS_PER_MIB: usize = 8192;

/// For how long after its first call the skill `busy` answers with a 429.
const BUSY_TIME: Duration = Duration::from_secs(3);
/// A call that comes this soon after the first 429 may have been on its way already.
const GRACE: Duration = Duration::from_millis(250);

pub(crate) struct Reports {
    pub(crate) api: Arc<Api>,
    /// Dropping it stops the API.
    _runtime: Runtime,
}

pub(crate) struct Api {
    address: SocketAddr,
    pub(crate) connections: Gauge,
    pub(crate) calls: Gauge,
    early_calls: AtomicUsize,
    busy_since: OnceLock<Instant>,
    bodies: Mutex<HashMap<usize, Bytes>>,
}

/// Counts things that come and go.
#[derive(Default)]
pub(crate) struct Gauge {
    now: AtomicUsize,
    most: AtomicUsize,
    total: AtomicUsize,
}

struct Counted<'a>(&'a Gauge);

/// A blocking call for a report of so many rows, which comes after `delay`.
pub(crate) fn fetch(rows: usize, delay: Duration) -> Request {
    Request::send(PATH, &part(rows, delay)).expecting(r#""last":true"#, 1)
}

/// The same call, which returns at once.
pub(crate) fn submit(rows: usize, delay: Duration) -> Request {
    Request::submit(PATH, &part(rows, delay))
}

pub(crate) fn busy() -> Request {
    Request::send(PATH, r#"{"data":{"skill":"busy","input":{}}}"#)
}

fn part(rows: usize, delay: Duration) -> String {
    let input = json!({ "rows": rows, "millis": delay.as_millis() });
    json!({ "data": { "skill": "report", "input": input } }).to_string()
}

impl Reports {
    pub(crate) fn start() -> anyhow::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = runtime.block_on(async { socket.listen(4096) })?;
        let api = Arc::new(Api {
            address: listener.local_addr()?,
            connections: Gauge::default(),
            calls: Gauge::default(),
            early_calls: AtomicUsize::new(0),
            busy_since: OnceLock::new(),
            bodies: Mutex::default(),
        });
        let shared = Arc::clone(&api);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&shared).serve(stream));
            }
        });
        Ok(Self { api, _runtime: runtime })
    }

    /// The configuration of the agent at [`PATH`].
    pub(crate) fn agent(&self) -> String {
        format!(
            "agents.reports.sources = [{{ openapi = 'http://{}/openapi' }}]\n",
            self.api.address
        )
    }
}

impl Api {
    /// The calls that did not wait for as long as a `Retry-After` had asked.
    pub(crate) fn early_calls(&self) -> usize {
        self.early_calls.load(Relaxed)
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) -> anyhow::Result<()> {
        let _open = self.connections.enter();
        stream.set_nodelay(true)?;
        let service = service_fn(|call| self.answer(call.uri().path().to_owned()));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }

    async fn answer(&self, path: String) -> anyhow::Result<Response<Full<Bytes>>> {
        let reply = Response::builder().header(CONTENT_TYPE, "application/json");
        let (reply, body) = match Vec::from_iter(path.split('/').skip(1))[..] {
            ["openapi"] => (reply, document(self.address).to_string().into()),
            ["reports", rows, millis] => {
                let _running = self.calls.enter();
                if millis != "0" {
                    tokio::time::sleep(Duration::from_millis(millis.parse()?)).await;
                }
                (reply, self.report(rows.parse()?))
            }
            ["busy"] => match self.seconds_still_busy() {
                0 => (reply, self.report(1)),
                seconds => {
                    let reply = reply.status(StatusCode::TOO_MANY_REQUESTS);
                    (reply.header(RETRY_AFTER, seconds), "{}".into())
                }
            },
            _ => (reply.status(StatusCode::NOT_FOUND), "{}".into()),
        };
        Ok(reply.body(Full::new(body))?)
    }

    fn seconds_still_busy(&self) -> u64 {
        let past = self.busy_since.get_or_init(Instant::now).elapsed();
        if (GRACE..BUSY_TIME).contains(&past) {
            self.early_calls.fetch_add(1, Relaxed);
        }
        BUSY_TIME.saturating_sub(past).as_secs_f64().ceil() as u64
    }

    /// Each row has 128 bytes, with its comma.
    fn report(&self, rows: usize) -> Bytes {
        let write = || {
            let row = format!(r#"{{"depot":7,"note":"{}"}},"#, "n".repeat(106));
            format!(r#"[{}{{"last":true}}]"#, row.repeat(rows.saturating_sub(1))).into()
        };
        let mut bodies = self.bodies.lock().unwrap_or_else(PoisonError::into_inner);
        bodies.entry(rows).or_insert_with(write).clone()
    }
}

impl Gauge {
    pub(crate) fn most_at_once(&self) -> usize {
        self.most.load(Relaxed)
    }

    pub(crate) fn total(&self) -> usize {
        self.total.load(Relaxed)
    }

    fn enter(&self) -> Counted<'_> {
        self.total.fetch_add(1, Relaxed);
        self.most.fetch_max(self.now.fetch_add(1, Relaxed) + 1, Relaxed);
        Counted(self)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.now.fetch_sub(1, Relaxed);
    }
}

fn document(address: SocketAddr) -> Value {
    let get = |id: &str, parameters: &[&str]| {
        let schema = json!({ "type": "integer" });
        let parameter =
            |name| json!({ "name": name, "in": "path", "required": true, "schema": schema });
        let parameters = Vec::from_iter(parameters.iter().map(parameter));
        let responses = json!({ "200": { "description": "The rows." } });
        json!({ "get": { "operationId": id, "parameters": parameters, "responses": responses } })
    };
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Reports", "version": "1", "description": "Writes reports." },
        "servers": [{ "url": format!("http://{address}") }],
        "paths": {
            "/reports/{rows}/{millis}": get("report", &["rows", "millis"]),
            "/busy": get("busy", &[]),
        },
    })
}
