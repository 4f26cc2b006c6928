//! Beside the other Rust server that keeps its tasks in a database.

use anyhow::Context;

use crate::Bench;
use crate::load::Request;
use crate::peer::PROTOCOL_SERVER;
use crate::race::{Runner, race};
use crate::server::{ECHO, Server};

const FEW_CONNECTIONS: usize = 32;

pub(super) fn on_sqlite(bench: &Bench) -> anyhow::Result<()> {
    let (duta, peer) = (bench.duta(ECHO)?, bench.peer(&["protocol-server"])?);
    let runners = [Runner::new("Duta", &duta, Request::echo().into()), runner(&peer)];
    let [duta, peer] = race(bench, "On SQLite", FEW_CONNECTIONS, runners)?;
    let peer = (PROTOCOL_SERVER, peer.rate());
    bench.scores.compare("SQLite, 32 connections", duta.rate(), peer, Some(20.0));
    Ok(())
}

pub(super) fn on_postgres(bench: &Bench) -> anyhow::Result<()> {
    let (Bench { settings, scores, .. }, postgres) = (bench, bench.postgres()?);
    let peer = |pool: u32| {
        let database = postgres.empty_database()?;
        bench.peer(&["protocol-server", "--database", &database, "--pool", &pool.to_string()])
    };
    // The best size of pool depends on what a sync costs, so it is found by a trial on this machine.
    let mut trials = Vec::new();
    for pool in settings.peer_pools.iter().map(|pool| pool.get()) {
        trials.push((pool, runner(&peer(pool)?).trial(settings.connections, settings.turn())?));
    }
    let (pool, _) = *trials.iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("no pool to try")?;

    let duta = bench.duta(&format!("database = '{}'\n{ECHO}", postgres.empty_database()?))?;
    let peer = peer(pool)?;
    let runners = [Runner::new("Duta", &duta, Request::echo().into()), runner(&peer)];
    let runners = runners.map(|runner| runner.with_database(postgres.process));
    let title = format!("On PostgreSQL, where the peer has a pool of {pool}");
    let [duta, peer] = race(bench, &title, settings.connections, runners)?;
    scores.compare("PostgreSQL", duta.rate(), (PROTOCOL_SERVER, peer.rate()), Some(5.0));
    Ok(())
}

fn runner(peer: &Server) -> Runner<'_> {
    Runner::new(format!("`{PROTOCOL_SERVER}`"), peer, Request::echo_without_history().into())
}
