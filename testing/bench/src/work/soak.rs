//! As much load as the server takes, for a long time, while old tasks and records are purged.

use std::time::Duration;

use crate::Bench;
use crate::figures::{Figures, heading, show};
use crate::load::{Length, Load, Request};
use crate::score::Target::AtMost;
use crate::server::{ECHO, Server};

const RETENTION: &str = "limits = { retention = '20s', audit_retention = '20s' }";
const STRETCHES: u32 = 30;
/// The first fifth lets the store fill up. The second is compared with the last.
const FIFTH: usize = STRETCHES as usize / 5;

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let server = bench.duta(&format!("{ECHO}{RETENTION}"))?;
    let stretch = Duration::from_secs(60) * bench.settings.soak_minutes.get() / STRETCHES;
    let (call, connections) = (&Request::echo().into(), bench.settings.connections);
    let load = Load { call, connections, length: Length::Time(stretch) };

    heading(
        "The soak",
        &["Minute", "Tasks/s", "MiB resident", "MiB of files", "99th percentile, ms"],
    );
    let mut readings = Vec::new();
    for past in 1..=STRETCHES {
        let latencies = load.run(server.address)?;
        let reading =
            [server.process().memory()?, files_mib(&server)?, Figures::millis(&latencies).p99()];
        let (minute, rate) =
            ((stretch * past).as_secs_f64() / 60.0, latencies.len() as f64 / stretch.as_secs_f64());
        println!("| {minute:.1} | {} | {} |", show(rate), reading.map(show).join(" | "));
        readings.push(reading);
    }
    for (at, name) in ["memory", "file size", "99th percentile"].into_iter().enumerate() {
        let median = |fifth: usize| {
            Figures::from_iter(readings[fifth * FIFTH..][..FIFTH].iter().map(|it| it[at])).median()
        };
        bench.scores.judge(
            format!("Soak: {name}, late ÷ early"),
            median(4) / median(1),
            AtMost(1.2),
        );
    }
    Ok(())
}

fn files_mib(server: &Server) -> std::io::Result<f64> {
    let files = std::fs::read_dir(server.directory.path().join(".duta"))?;
    let bytes = files.map(|file| Ok(file?.metadata()?.len())).sum::<std::io::Result<u64>>()?;
    Ok(bytes as f64 / f64::from(1 << 20))
}
