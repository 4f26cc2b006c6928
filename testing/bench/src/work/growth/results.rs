//! More rows and larger results. Each time is the median of some calls, made one by one.

use std::time::Duration;

use super::one_by_one;
use crate::Bench;
use crate::figures::Figures;
use crate::load::{Request, new_task};
use crate::mock::reports::{self, PATH, ROWS_PER_MIB, Reports};
use crate::server::Server;

pub(super) fn list_rows(bench: &Bench, rows: usize) -> anyhow::Result<(f64, Server)> {
    median(bench, 200, |server| {
        one_by_one(server, fetch(1), rows)?;
        Ok(Request::list(PATH, rows))
    })
}

pub(super) fn reply_rows(bench: &Bench, rows: usize) -> anyhow::Result<(f64, Server)> {
    median(bench, 30, |_| Ok(fetch(rows)))
}

pub(super) fn call(bench: &Bench, mib: usize) -> anyhow::Result<(f64, Server)> {
    median(bench, 5, |_| Ok(fetch(mib * ROWS_PER_MIB)))
}

pub(super) fn get_task(bench: &Bench, mib: usize) -> anyhow::Result<(f64, Server)> {
    median(bench, 7, |server| {
        let task = new_task(server.address, &fetch(mib * ROWS_PER_MIB))?;
        Ok(Request::get_task(PATH, &task).expecting(r#""last":true"#, 1))
    })
}

pub(super) fn list_without_artifacts(bench: &Bench, mib: usize) -> anyhow::Result<(f64, Server)> {
    median(bench, 30, |server| {
        one_by_one(server, fetch(mib * ROWS_PER_MIB), 5)?;
        Ok(Request::list(PATH, 1))
    })
}

/// Starts a server, and times the request that `prepare` returns.
fn median(
    bench: &Bench,
    calls: usize,
    prepare: impl FnOnce(&Server) -> anyhow::Result<Request>,
) -> anyhow::Result<(f64, Server)> {
    let reports = Reports::start()?;
    let server = bench.duta(&reports.agent())?;
    let times = one_by_one(&server, prepare(&server)?, calls)?;
    Ok((Figures::millis(&times).median(), server))
}

fn fetch(rows: usize) -> Request {
    reports::fetch(rows, Duration::ZERO)
}
