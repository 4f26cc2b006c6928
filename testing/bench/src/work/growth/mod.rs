//! Inputs of ten times the usual size. Neither time nor memory may grow faster than they do.

mod results;

use std::time::{Duration, Instant};

use anyhow::Context;

use crate::Bench;
use crate::figures::{Figures, heading, interleave, show};
use crate::load::{Connection, Length, Load, Request, new_task};
use crate::score::Target::AtMost;
use crate::server::{ECHO, Server};

const CONNECTIONS: usize = 32;

/// The time of one operation in milliseconds, and the server that did it.
type Case = fn(&Bench, usize) -> anyhow::Result<(f64, Server)>;

const CASES: [(&str, usize, Case); 6] = [
    ("KiB in a body", 10, body),
    ("parts in a message", 10, parts),
    ("turns in a task", 10, turns),
    ("skills", 100, skills),
    ("callers", 1000, callers),
    ("operations in a document, at start-up", 1000, document),
];

/// These are judged one by one, each by how many times longer it may take.
const BOUNDED_CASES: [(&str, usize, Case, f64); 6] = [
    ("follow-ups to one task, in all", 100, follow_ups, 12.0),
    ("rows in a list", 10, results::list_rows, 12.0),
    ("rows in an API's reply", 1000, results::reply_rows, 12.0),
    ("MiB in a result, for the call", 3, results::call, 12.0),
    ("MiB in a result, for GetTask", 3, results::get_task, 12.0),
    // The list shows nothing of the results, so their size should hardly matter.
    ("MiB in each result, for a list without them", 1, results::list_without_artifacts, 2.0),
];

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    heading("Ten times the size", &["From", "ms for each", "Peak MiB"]);
    let mut worst = [0.0_f64; 2];
    for (name, usual, case) in CASES {
        let [time, memory] = growth(bench, name, usual, case)?;
        worst = [worst[0].max(time), worst[1].max(memory)];
    }
    bench.scores.judge("Ten times the size: the worst growth of time", worst[0], AtMost(10.0));
    bench.scores.judge("Ten times the size: the worst growth of memory", worst[1], AtMost(10.0));
    for (name, usual, case, bound) in BOUNDED_CASES {
        let [time, _] = growth(bench, name, usual, case)?;
        bench.scores.judge(format!("Ten times the {name}: growth of time"), time, AtMost(bound));
    }
    Ok(())
}

/// Prints a row, and returns how many times the time and the memory grew.
fn growth(bench: &Bench, name: &str, usual: usize, case: Case) -> anyhow::Result<[f64; 2]> {
    let rounds = interleave(bench.settings.rounds.get().min(3), &[usual, 10 * usual], |size| {
        let (millis, server) = case(bench, *size)?;
        Ok([millis, server.process().peak_memory()?])
    })?;
    let medians = [0, 1].map(|kind| {
        [0, 1].map(|size| Figures::from_iter(rounds[size].iter().map(|it| it[kind])).median())
    });
    let [time, memory] = medians.map(|[small, large]| format!("{} → {}", show(small), show(large)));
    let usual = show(usual as f64);
    println!("| {} {name} | {time} | {memory} |", usual.split('.').next().unwrap_or_default());
    Ok(medians.map(|[small, large]| large / small))
}

fn body(bench: &Bench, kib: usize) -> anyhow::Result<(f64, Server)> {
    let part = format!(r#"{{"text":"@{}"}}"#, "Sixteen letters.".repeat(kib * 64));
    under_load(bench.duta(ECHO)?, Request::send("/", &part).expecting(&part, 2))
}

fn parts(bench: &Bench, count: usize) -> anyhow::Result<(f64, Server)> {
    let part = r#"{"text":"hello @"}"#;
    let request = Request::send("/", &vec![part; count].join(",")).expecting(part, 2 * count);
    under_load(bench.duta(ECHO)?, request)
}

/// The time of the last turn, whose reply holds all the others.
#[tokio::main(flavor = "current_thread")]
async fn turns(bench: &Bench, count: usize) -> anyhow::Result<(f64, Server)> {
    let server = bench.duta(&bench.mocks.api_agent())?;
    let (mut connection, mut lasts) = (Connection::open(server.address).await?, Vec::new());
    for _ in 0..15 {
        let first = connection.json(&Request::incomplete("")).await?;
        let next = Request::incomplete(first["result"]["task"]["id"].as_str().context("no task")?);
        for turn in 2..=count {
            let start = Instant::now();
            connection.send(&next).await?.checked()?;
            lasts.extend((turn == count).then(|| start.elapsed()));
        }
    }
    Ok((Figures::millis(&lasts).median(), server))
}

/// The time of all the turns, whose replies hold none of the others.
fn follow_ups(bench: &Bench, count: usize) -> anyhow::Result<(f64, Server)> {
    let server = bench.duta(&bench.mocks.api_agent())?;
    let task = new_task(server.address, &Request::incomplete(""))?;
    let times = one_by_one(&server, Request::incomplete(&task).without_history(), count)?;
    Ok((times.iter().sum::<Duration>().as_secs_f64() * 1e3, server))
}

fn skills(bench: &Bench, count: usize) -> anyhow::Result<(f64, Server)> {
    let last = Request::api(&format!("track{}", count - 1));
    under_load(bench.duta(&bench.mocks.api_agent_of(count))?, last)
}

fn callers(bench: &Bench, count: usize) -> anyhow::Result<(f64, Server)> {
    let entry = |at| format!("[[auth.api_keys]]\ncaller = 'caller{at}'\nkey = '{at:032}'\n");
    let config = ECHO.to_owned() + &(0..count).map(entry).collect::<String>();
    let keys = (0..count).map(|at| format!("x-api-key: {at:032}"));
    under_load(bench.duta(&config)?, Request::echo().with(keys))
}

fn document(bench: &Bench, operations: usize) -> anyhow::Result<(f64, Server)> {
    let server = bench.duta(&bench.mocks.api_agent_of(operations))?;
    Ok((server.process().cpu_time()?.as_secs_f64() * 1e3, server))
}

fn under_load(server: Server, request: Request) -> anyhow::Result<(f64, Server)> {
    let (length, before) = (Length::Time(Duration::from_secs(2)), server.process().cpu_time()?);
    let calls =
        Load { call: &request.into(), connections: CONNECTIONS, length }.run(server.address)?;
    let spent = server.process().cpu_time()? - before;
    Ok((spent.as_secs_f64() * 1e3 / calls.len() as f64, server))
}

fn one_by_one(server: &Server, request: Request, calls: usize) -> anyhow::Result<Vec<Duration>> {
    Load { call: &request.into(), connections: 1, length: Length::Calls(calls) }.run(server.address)
}
