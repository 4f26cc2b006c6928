//! The main job: a call of an API, beside a plain proxy and beside another bridge to MCP.

use crate::Bench;
use crate::load::Request;
use crate::race::{Runner, race};

/// FastMCP is slower with more.
const MCP_CONNECTIONS: usize = 32;

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let (duta, nginx) = (bench.duta(&bench.mocks.api_agent())?, bench.nginx()?);
    let proxied = Request::get("/parcels/0/p@").expecting(r#""tracked":"p@""#, 1);
    let runners = [
        Runner::new("Duta, JSON-RPC", &duta, Request::api("track0").into()),
        Runner::new("nginx, as a plain proxy", &nginx, proxied.into()),
    ];
    let [ours, nginx] = race(bench, "A call of an API", bench.settings.connections, runners)?;
    bench.scores.compare("A call of an API", ours.rate(), ("nginx", nginx.rate()), None);

    let fastmcp = bench.fastmcp()?;
    let headers = "accept: application/json, text/event-stream\r\nmcp-protocol-version: 2025-11-25";
    let params = r#"{"name":"track0","arguments":{"id":"p@"}}"#.to_owned();
    let call = Request::rpc("/mcp", "tools/call", [params])
        .with([headers])
        .expecting(r#""tracked":"p@""#, 1);
    let runners = [
        Runner::new("Duta, MCP", &duta, call.clone().into()),
        Runner::new("FastMCP", &fastmcp, call.into()),
    ];
    let [ours, fastmcp] = race(bench, "The same as an MCP tool", MCP_CONNECTIONS, runners)?;
    bench.scores.compare("The same as an MCP tool", ours.rate(), ("FastMCP", fastmcp.rate()), None);
    Ok(())
}
