//! What the kernel has counted for a process.

use std::time::Duration;

use anyhow::Context;

#[derive(Clone, Copy)]
pub(crate) struct Process(pub(crate) u32);

struct Stat {
    parent: u64,
    /// User and system time, of all its threads and of the children that it has waited for.
    ticks: u64,
}

impl Process {
    /// With that of its children, running or ended, since PostgreSQL has one for each connection.
    pub(crate) fn cpu_time(self) -> anyhow::Result<Duration> {
        let own = self.stat()?.ticks;
        let children = std::fs::read_dir("/proc")?
            .filter_map(|entry| Self(entry.ok()?.file_name().to_str()?.parse().ok()?).stat().ok())
            .filter(|stat| stat.parent == u64::from(self.0));
        let ticks = own + children.map(|stat| stat.ticks).sum::<u64>();
        Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
    }

    /// The most that it has had resident, in MiB.
    pub(crate) fn peak_memory(self) -> anyhow::Result<f64> {
        self.mib("VmHWM:")
    }

    /// What it has resident now, in MiB.
    pub(crate) fn memory(self) -> anyhow::Result<f64> {
        self.mib("VmRSS:")
    }

    fn mib(self, field: &str) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(kib.context("an odd status")?.trim().parse::<f64>()? / 1024.0)
    }

    fn stat(self) -> anyhow::Result<Stat> {
        let stat = self.read("stat")?;
        let mut after_name = stat.rsplit_once(')').context("an odd stat")?.1.split_whitespace();
        let parent = after_name.nth(1).context("an odd stat")?.parse()?;
        let ticks = after_name.skip(9).take(4).map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Stat { parent, ticks })
    }

    fn read(self, file: &str) -> std::io::Result<String> {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0))
    }
}
