//! A server under test, on a core of its own, and what the kernel has counted for it.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    child: Child,
    _directory: TempDir,
}

impl Server {
    /// Runs a program that prints its URL first, in a new directory under `scratch`.
    pub(crate) fn start(
        core: usize,
        scratch: &Path,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
    ) -> anyhow::Result<Self> {
        let directory = TempDir::new_in(scratch)?;
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &core.to_string()]).arg(program).args(arguments);
        let mut child = command.current_dir(&directory).stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(child.stdout.take().context("no stdout")?).read_line(&mut line)?;
        let address =
            line.split_once("http://").context("the server did not start")?.1.trim().parse()?;
        Ok(Self { address, child, _directory: directory })
    }

    /// User and system time, of all its threads.
    pub(crate) fn cpu_time(&self) -> anyhow::Result<Duration> {
        let stat = self.read("stat")?;
        let after_name = stat.rsplit_once(')').context("an odd stat")?.1.split_whitespace();
        let ticks: f64 =
            after_name.skip(11).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    /// The most that it has had resident, in MiB.
    pub(crate) fn peak_memory(&self) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(kib.context("an odd status")?.trim().parse::<f64>()? / 1024.0)
    }

    fn read(&self, file: &str) -> std::io::Result<String> {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
