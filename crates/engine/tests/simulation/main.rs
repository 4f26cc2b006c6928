//! Three engines on one simulated database, under a simulated clock. A seed picks the calls, the
//! delays and the faults; `DUTA_TEST_SEED` runs just that one.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod callers;
mod history;
mod node;
mod world;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use history::EventCounts;
use world::{StoreDefect, World};

const SEEDS: u64 = 50;
const CALLERS: u64 = 6;

fn simulate(seed: u64, defect: Option<StoreDefect>) -> Result<EventCounts, String> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let world = Arc::new(World::new(seed, defect).await);
        tokio::select! {
            biased;
            _ = join_all((0..CALLERS).map(|caller| callers::call(&world, caller))) => {}
            () = world.inject_faults() => {}
        }
        world.heal().await;
        sleep(Duration::from_secs(45)).await;
        history::check(&world).await.map_err(|violation| format!("seed {seed}: {violation}"))
    })
}

#[test]
fn no_order_of_calls_delays_and_deaths_breaks_a_promise() {
    if let Ok(seed) = std::env::var("DUTA_TEST_SEED") {
        return drop(simulate(seed.parse().unwrap(), None).unwrap());
    }
    let mut all = EventCounts::default();
    for seed in 0..SEEDS {
        for (what, count) in simulate(seed, None).unwrap() {
            *all.entry(what).or_default() += count;
        }
    }
    println!("{all:?}");
    for what in ["fenced", "repeated", "run again", "outcome unknown", "CANCELED", "COMPLETED"] {
        assert!(all.get(what).is_some_and(|count| *count > 20), "few were {what}: {all:?}");
    }
}

#[test]
fn each_flaw_in_the_store_is_found() {
    for defect in [StoreDefect::NoFence, StoreDefect::NoIdempotency, StoreDefect::AnswersEarly] {
        assert!((0..SEEDS).any(|seed| simulate(seed, Some(defect)).is_err()), "{defect:?}");
    }
}
