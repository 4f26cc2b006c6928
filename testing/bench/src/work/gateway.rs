//! The main job: a call of an API, beside a plain proxy and beside another bridge to MCP.

use crate::Bench;
use crate::load::{Length, Load};
use crate::mock::depot::ReplySize;
use crate::race::{Runner, race};
use crate::score::Target::AtMost;
use crate::server::Caps;

/// FastMCP is slower with more.
const MCP_CONNECTIONS: usize = 32;
/// How many bytes of replies are stored, to see how much room they take.
const STORED_BYTES: usize = 100 << 20;

pub(super) fn beside_a_proxy(bench: &Bench) -> anyhow::Result<()> {
    let Bench { settings, mocks, scores, .. } = bench;
    for &size in &settings.replies {
        let (duta, nginx) = (bench.duta(&mocks.depot_agent())?, bench.nginx()?);
        let runners = [
            Runner::new("Duta, JSON-RPC", &duta, size.send().into()),
            Runner::new("nginx, as a plain proxy", &nginx, size.request_of_proxy().into()),
        ];
        let work = format!("An API call, {}", size.name());
        let [ours, nginx] = race(bench, &work, size.connections(settings.connections), runners)?;
        scores.compare(&work, ours.rate(), ("nginx", nginx.rate()), None);
        let (cpu, most) = (ours.cpu_micros() / nginx.cpu_micros(), [2.5, 4.0, 4.0][size as usize]);
        scores.judge(format!("{work}: CPU ÷ nginx's"), cpu, AtMost(most));
        if size != ReplySize::Row {
            scores.judge(format!("{work}: stored ÷ the reply"), stored(bench, size)?, AtMost(1.1));
        }
    }
    Ok(())
}

/// The size of the store, with its indexes and the audit trail, over that of the replies in it.
fn stored(bench: &Bench, size: ReplySize) -> anyhow::Result<f64> {
    let (duta, calls) = (bench.duta(&bench.mocks.depot_agent())?, STORED_BYTES / size.bytes());
    let connections = size.connections(bench.settings.connections);
    Load { call: &size.send().into(), connections, length: Length::Calls(calls) }
        .run(duta.address)?;
    let directory = duta.stop()?;
    let files = std::fs::read_dir(directory.path().join(".duta"))?;
    let bytes = files.map(|file| Ok(file?.metadata()?.len())).sum::<anyhow::Result<u64>>()?;
    Ok(bytes as f64 / (calls * size.bytes()) as f64)
}

pub(super) fn as_tools(bench: &Bench) -> anyhow::Result<()> {
    let (duta, fastmcp) = (bench.duta(&bench.mocks.depot_agent())?, bench.fastmcp()?);
    let sizes = [(ReplySize::Row, 40.0), (ReplySize::Page, 20.0)];
    for (size, times) in sizes.into_iter().filter(|it| bench.settings.replies.contains(&it.0)) {
        let runners = [
            Runner::new("Duta, MCP", &duta, size.tool_call().into()),
            Runner::new("FastMCP", &fastmcp, size.tool_call().into()),
        ];
        let work = format!("An MCP tool, {}", size.name());
        let [ours, theirs] = race(bench, &work, MCP_CONNECTIONS, runners)?;
        bench.scores.compare(&work, ours.rate(), ("FastMCP", theirs.rate()), Some(times));
    }
    Ok(())
}

/// The second core is the load's too, so the servers' CPU is compared, and not their rate.
pub(super) fn on_two_cores(bench: &Bench) -> anyhow::Result<()> {
    let agent = bench.mocks.depot_agent();
    let (one, two) =
        (bench.duta(&agent)?, bench.duta_under(Caps::TwoCores, bench.directory()?, &agent)?);
    for &size in bench.settings.replies.iter().filter(|size| **size != ReplySize::Large) {
        let runners = [
            Runner::new("Duta, on one core", &one, size.send().into()),
            Runner::new("Duta, on two cores", &two, size.send().into()),
        ];
        let work = format!("Two cores, {}", size.name());
        let [one, two] = race(bench, &work, bench.settings.connections, runners)?;
        let cpu = two.cpu_micros() / one.cpu_micros();
        bench.scores.judge(format!("{work}: CPU ÷ that on one"), cpu, AtMost(1.2));
    }
    Ok(())
}
