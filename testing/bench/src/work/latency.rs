//! One call at a time, beside the two things that it cannot do without: a sync and a round trip.

use std::io::{Seek, Write};
use std::time::{Duration, Instant};

use crate::Bench;
use crate::figures::{Figures, heading, interleave};
use crate::load::{Length, Load, Request};
use crate::score::Target::AtMost;
use crate::server::Server;

const SAMPLES: usize = 2000;

type Sampler<'a> = &'a dyn Fn() -> anyhow::Result<Vec<Duration>>;

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let (duta, floor) = (bench.duta_on(&bench.stocks()?[1], "")?, bench.peer(&["floor"])?);
    let sides: [(&str, Sampler<'_>); 3] = [
        ("Overwriting 4 KiB of a file, and syncing it", &|| syncs(bench)),
        ("A call of the floor", &|| calls(&floor, Request::floor())),
        ("A call of Duta", &|| calls(&duta, Request::echo())),
    ];
    let median = |(_, sample): &(_, Sampler<'_>)| Ok(Figures::millis(&sample()?).median() * 1e3);
    let micros = interleave(bench.settings.rounds.get(), &sides, median)?;
    let micros: Vec<Figures> = micros.into_iter().map(Figures::from_iter).collect();

    heading("One connection", &["What", "Median µs (range)"]);
    sides.iter().zip(&micros).for_each(|((name, _), micros)| println!("| {name} | {micros} |"));
    let ratio = micros[2].median() / (micros[0].median() + micros[1].median());
    bench.scores.judge("One connection: latency ÷ (a sync + the floor)", ratio, AtMost(1.5));
    Ok(())
}

fn calls(server: &Server, request: Request) -> anyhow::Result<Vec<Duration>> {
    Load { call: &request.into(), connections: 1, length: Length::Calls(SAMPLES) }
        .run(server.address)
}

/// In place, as in a write-ahead log that is being reused. An append must sync the file's size too.
fn syncs(bench: &Bench) -> anyhow::Result<Vec<Duration>> {
    let mut file = tempfile::tempfile_in(&bench.settings.scratch)?;
    file.write_all(&vec![0; SAMPLES * 4096])?;
    file.sync_all()?;
    file.rewind()?;
    let sync = |_| {
        let start = Instant::now();
        file.write_all(&[1; 4096])?;
        file.sync_all()?;
        Ok(start.elapsed())
    };
    (0..SAMPLES).map(sync).collect()
}
