//! The commands that an operator or a caller waits for, at two sizes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::ensure;

use crate::Bench;
use crate::figures::{Figures, heading, show};

const RUNS: usize = 3;

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    let [small, large] = bench.stocks()?;
    let servers = [bench.duta_on(small, "")?, bench.duta_on(large, "")?];
    let sizes = [small, large].map(|stock| format!("ms, {} tasks", show(stock.tasks as f64)));
    heading("Commands on a store", &["Command", &sizes[0], &sizes[1]]);
    for command in ["audit export", "audit verify", "backup backup.db"] {
        let [small, large] = servers.each_ref().map(|it| time(bench, it.directory.path(), command));
        println!("| `duta {command}` | {} | {} |", show(small?), show(large?));
    }

    heading("A call from the command line", &["The agent", "ms for `duta send`"]);
    for skills in [1, 10_000] {
        let server = bench.duta(&bench.mocks.api_agent_of(skills))?;
        let call = r#"{"skill":"track0","input":{"id":"p"}}"#;
        let send = format!("send --agent-card http://{} --data {call}", server.address);
        let millis = time(bench, server.directory.path(), &send)?;
        println!("| {skills} skills | {} |", show(millis));
    }
    Ok(())
}

/// The median milliseconds of `duta` with these arguments, which must succeed.
fn time(bench: &Bench, directory: &Path, arguments: &str) -> anyhow::Result<f64> {
    let run = |_| {
        let (mut duta, start) = (Command::new(&bench.settings.duta), Instant::now());
        duta.args(arguments.split(' ')).current_dir(directory).stdout(Stdio::null());
        let (output, time) = (duta.output()?, start.elapsed());
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // Only a backup leaves this file, and it refuses to replace one.
        let _ = std::fs::remove_file(directory.join("backup.db"));
        Ok(time)
    };
    Ok(Figures::millis(&(0..RUNS).map(run).collect::<anyhow::Result<Vec<_>>>()?).median())
}
