//! Calls that come four times as fast as they can be served, and do not slow down when refused.

use std::time::Duration;

use crate::Bench;
use crate::figures::{Figures, heading, show};
use crate::load::{Request, flood};
use crate::race::Runner;
use crate::score::Target::{AtLeast, AtMost};

const TIMES: f64 = 4.0;
const TIME: Duration = Duration::from_secs(10);

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let Bench { settings, mocks, scores, .. } = bench;
    let command = "agents.cat.sources = [{ exec = ['cat'], read_only = true }]".to_owned();
    let works = [
        ("A command", command, Request::echo()),
        ("An API", mocks.api_agent(), Request::api("track0")),
    ];
    let columns =
        ["Skill", "Peak rate", "Served", "Refused", "Median refusal", "Peak memory, in two floods"];
    heading("Four times the load that can be served", &columns);
    for (name, config, request) in works {
        let server = bench.duta(&config)?;
        let runner = Runner::new(name, &server, request.clone().into());
        let peak = || runner.trial(settings.connections, settings.turn());
        let peak = Figures::from_iter([peak()?, peak()?, peak()?]).median();
        let flood = || {
            let flooded = flood(server.address, &request, TIMES * peak, TIME)?;
            anyhow::Ok((flooded, server.process().peak_memory()?))
        };
        let ((_, memory_first), (flooded, memory)) = (flood()?, flood()?);
        let [served, refused] =
            [&flooded.served, &flooded.refused].map(|all| all.len() as f64 / TIME.as_secs_f64());
        let wait =
            if refused > 0.0 { Figures::millis(&flooded.refused).median() } else { f64::INFINITY };

        let [a, b, c, d, e, f] = [peak, served, refused, wait, memory_first, memory].map(show);
        println!("| {name} | {a}/s | {b}/s | {c}/s | {d} ms | {e}, then {f} MiB |");
        let name = format!("Overload of {}{}", name[..1].to_lowercase(), &name[1..]);
        // A server that falls behind holds all the flood's connections, and so is sent less.
        let answered = (served + refused) / (TIMES * peak);
        scores.judge(format!("{name}: answered ÷ due"), answered, AtLeast(0.9));
        scores.judge(format!("{name}: served ÷ peak"), served / peak, AtLeast(0.8));
        scores.judge(format!("{name}: median ms to a refusal"), wait, AtMost(100.0));
        scores.judge(
            format!("{name}: memory ÷ that of a first flood"),
            memory / memory_first,
            AtMost(1.25),
        );
    }
    Ok(())
}
