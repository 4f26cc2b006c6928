//! Each way to call an API, and each feature that stands between a caller and one, at two sizes.

use std::time::{Duration, Instant};

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Bench;
use crate::figures::{Figures, heading, show};
use crate::load::{Call, Length, Load, Request};
use crate::mock::depot::{ReplySize, answered};
use crate::mock::receiver;
use crate::server::Server;

const SIZES: [ReplySize; 3] = [ReplySize::Row, ReplySize::Page, ReplySize::Large];
const TURNS: usize = 3;
const CONNECTIONS: usize = 64;
const KEY: &str = "0123456789abcdef0123456789abcdef";

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let (mocks, at_once) = (&bench.mocks, Duration::ZERO);
    heading("µs of CPU for a call", &[&["Feature"][..], &SIZES.map(ReplySize::name)].concat());
    let row = |name: &str, config: &str, call: &dyn Fn(ReplySize) -> Call| {
        row(bench, name, config, call, |_| Ok(()))
    };
    let (depot, send) = (mocks.depot_agent(), |size: ReplySize| size.send().into());
    row("JSON-RPC", &depot, &send)?;
    row("HTTP+JSON", &depot, &|size| answered(Request::send_by_rest(&size.part(at_once))).into())?;
    row("A2A 0.3", &depot, &|size| answered(Request::send_in_0_3(&size.call(at_once))).into())?;
    row("Streamed", &depot, &|size| answered(Request::streamed(&size.part(at_once))).into())?;
    row("gRPC", &depot, &|size| Call::GrpcSkill(size.call(at_once)))?;
    row("MCP", &depot, &|size| size.tool_call().into())?;
    let slow = |size: ReplySize| Request::send("/", &size.part(Duration::from_millis(50)));
    row("An API that takes 50 ms", &depot, &|size| answered(slow(size)).into())?;

    let tls = bench.nginx_with_tls()?;
    let (address, certificate) = (tls.address, tls.directory.path().join("certificate.pem"));
    let certificate = std::path::absolute(certificate)?;
    let source = format!("base_url = 'https://{address}/depot'\nca_cert = {certificate:?}");
    row("An API behind TLS", &(depot.clone() + &source), &send)?;
    let hidden = "[agents.depot.skills.'parcel*']\nhide = ['sender.email', 'items.sender.email']";
    row("Hidden fields", &(depot.clone() + hidden), &|size| {
        size.send().without("example.com").into()
    })?;

    let behind = bench.duta(&depot)?;
    let source = |keys: String| format!("[[agents.depot.sources]]\n{keys}");
    row("An MCP source", &source(format!("mcp = 'http://{}/mcp'", behind.address)), &send)?;
    let upstream = format!("upstream = 'http://{}'\nread_only = true", behind.address);
    row("An upstream", &source(upstream), &send)?;
    webhooks(bench)?;
    row("An upload of that size", &depot, &|size| upload(size.bytes()).into())
}

fn webhooks(bench: &Bench) -> anyhow::Result<()> {
    let address = bench.mocks.address;
    let config = format!(
        "auth.api_keys = [{{ caller = 'acme', key = '{KEY}' }}]\negress.allow = ['{address}']\n{}",
        bench.mocks.depot_agent()
    );
    let call = |size: ReplySize| {
        let send = size.send().with([format!("x-api-key: {KEY}")]);
        send.with_webhook(&format!("http://{address}{}", receiver::PATH)).into()
    };
    let mut due = receiver::completed();
    row(bench, "A webhook", &config, &call, |calls| {
        let start = Instant::now();
        due += calls;
        while receiver::completed() < due {
            ensure!(start.elapsed().as_secs() < 60, "some webhooks were not delivered");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    })
}

fn upload(bytes: usize) -> Request {
    let file = BASE64_STANDARD.encode(Vec::from_iter((0..bytes).map(|_| fastrand::u8(..))));
    let parts = format!(r#"{{"text":"label"}},{{"raw":"{file}","filename":"label.png"}}"#);
    Request::send("/", &parts).without_history().expecting(r#""received":"#, 1)
}

/// Prints a feature's CPU at each size. `settle` waits for the work that follows so many calls.
fn row(
    bench: &Bench,
    name: &str,
    config: &str,
    call: &dyn Fn(ReplySize) -> Call,
    mut settle: impl FnMut(usize) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if !bench.settings.feature.as_ref().is_none_or(|wanted| name.contains(wanted)) {
        return Ok(());
    }
    let mut turn = |server: &Server, load: &Load<'_>| {
        let before = server.process().cpu_time()?;
        let calls = load.run(server.address)?.len();
        settle(calls)?;
        anyhow::Ok((server.process().cpu_time()? - before).as_secs_f64() * 1e6 / calls as f64)
    };
    let mut cells = Vec::new();
    for size in SIZES {
        let (server, call) = (bench.duta(config)?, &call(size));
        let (connections, length) =
            (size.connections(CONNECTIONS), Length::Time(bench.settings.turn()));
        let turns = (0..TURNS).map(|_| turn(&server, &Load { call, connections, length }));
        cells.push(show(turns.collect::<anyhow::Result<Figures>>()?.median()));
    }
    println!("| {name} | {} |", cells.join(" | "));
    Ok(())
}
