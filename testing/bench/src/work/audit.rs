//! What the audit trail costs: the CPU per task of a server that has one, and of one that does not.

use crate::Bench;
use crate::load::Request;
use crate::race::{Runner, race};
use crate::score::Target::AtMost;
use crate::server::ECHO;

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let (with, without) = (bench.duta(ECHO)?, bench.duta(&format!("audit = false\n{ECHO}"))?);
    let runners = [
        Runner::new("Duta", &with, Request::echo().into()),
        Runner::new("Duta, with `audit = false`", &without, Request::echo().into()),
    ];
    let [with, without] = race(bench, "The audit trail", bench.settings.connections, runners)?;
    let ratio = with.cpu_micros() / without.cpu_micros();
    bench.scores.judge("The audit trail: CPU ÷ that without it", ratio, AtMost(1.15));
    Ok(())
}
