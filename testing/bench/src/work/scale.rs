//! What a store of ten times the size does to reading, starting and memory.

use crate::Bench;
use crate::figures::{Figures, heading, interleave, show};
use crate::load::{Length, Load, Request};
use crate::score::Target::AtMost;
use crate::server::Server;
use crate::stock::Stock;

const NAMES: [&str; 3] = ["Start-up", "GetTask", "A page of ListTasks"];
const PAGE: usize = 50;

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let stocks = bench.stocks()?;
    let mut files = Vec::new();
    for stock in stocks {
        files.push(bench.duta_on(stock, "")?.stop()?);
    }
    let rounds = interleave(bench.settings.rounds.get(), stocks, |stock| {
        let server = bench.duta_in(files.remove(0), &bench.stock_config())?;
        let millis = time(&server, stock)?;
        files.push(server.stop()?);
        Ok(millis)
    })?;

    let [small, large] =
        stocks.each_ref().map(|stock| format!("{} tasks", show(stock.tasks as f64)));
    heading("As the store grows", &["Median ms (range)", &small, &large]);
    for (at, name) in NAMES.into_iter().enumerate() {
        let [small, large] =
            [0, 1].map(|size| Figures::from_iter(rounds[size].iter().map(|it| it[at])));
        println!("| {name} | {small} | {large} |");
        let what = format!("{name}: time ÷ that with a tenth of the tasks");
        bench.scores.judge(what, large.median() / small.median(), AtMost(1.5));
    }
    let what = format!("Storing {large}, a tenth of them waiting: peak MiB");
    bench.scores.judge(what, stocks[1].peak_memory, AtMost(100.0));
    Ok(())
}

fn time(server: &Server, stock: &Stock) -> anyhow::Result<[f64; 3]> {
    let median = |request: Request, calls| {
        let load = Load { call: &request.into(), connections: 1, length: Length::Calls(calls) };
        anyhow::Ok(Figures::millis(&load.run(server.address)?).median())
    };
    let mut ids = stock.ids.clone();
    fastrand::shuffle(&mut ids);
    let get = Request::rpc("/", "GetTask", ids.iter().map(|id| format!(r#"{{"id":"{id}"}}"#)));
    let list = Request::rpc("/", "ListTasks", [format!(r#"{{"pageSize":{PAGE}}}"#)]);
    Ok([
        server.start_up.as_secs_f64() * 1e3,
        median(get.expecting("TASK_STATE_COMPLETED", 1), 2000)?,
        median(list.expecting("TASK_STATE_COMPLETED", PAGE), 200)?,
    ])
}
