//! A server under test, on a core of its own.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::Bench;
use crate::process::Process;

/// What `duta serve --echo` comes to.
pub(crate) const ECHO: &str = "agents.echo.sources = [{ echo = true }]\n";

const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    /// From starting the process until it took calls.
    pub(crate) start_up: Duration,
    child: Running,
    pub(crate) directory: TempDir,
}

struct Running(Child);

/// What the system lets a server have.
#[derive(Clone, Copy)]
pub(crate) enum Caps {
    None,
    /// 1,024 descriptors and 1 GiB of memory.
    Small,
    /// The load's core too, so that Duta starts the runtime of several threads.
    TwoCores,
}

impl Bench {
    pub(crate) fn directory(&self) -> anyhow::Result<TempDir> {
        Ok(TempDir::new_in(&self.settings.scratch)?)
    }

    /// Starts Duta on this configuration, with an empty data directory.
    pub(crate) fn duta(&self, config: &str) -> anyhow::Result<Server> {
        self.duta_in(self.directory()?, config)
    }

    pub(crate) fn duta_in(&self, directory: TempDir, config: &str) -> anyhow::Result<Server> {
        self.duta_under(Caps::None, directory, config)
    }

    pub(crate) fn duta_under(
        &self,
        caps: Caps,
        directory: TempDir,
        config: &str,
    ) -> anyhow::Result<Server> {
        std::fs::write(directory.path().join("duta.toml"), config)?;
        self.start(directory, caps, &self.settings.duta, &SERVE)
    }

    /// Kills Duta, and starts it again on the same files, at a new address.
    pub(crate) fn kill_and_restart(&self, server: &mut Server, caps: Caps) -> anyhow::Result<()> {
        server.signal(Signal::KILL)?;
        server.child.0.wait()?;
        server.child = self.spawn(&server.directory, caps, &self.settings.duta, &SERVE)?;
        server.address = server.child.printed_address()?;
        Ok(())
    }

    /// Starts one of this program's own peers.
    pub(crate) fn peer(&self, arguments: &[&str]) -> anyhow::Result<Server> {
        self.start(
            self.directory()?,
            Caps::None,
            &std::env::current_exe()?,
            &[&["peer"], arguments].concat(),
        )
    }

    /// Starts a program that has been told to listen at `address`, and says nothing when it does.
    pub(crate) fn start_at(
        &self,
        address: SocketAddr,
        directory: TempDir,
        program: &Path,
        arguments: &[&str],
    ) -> anyhow::Result<Server> {
        let (start, mut child) =
            (Instant::now(), self.spawn(&directory, Caps::None, program, arguments)?);
        while TcpStream::connect(address).is_err() {
            let may_yet = child.0.try_wait()?.is_none() && start.elapsed().as_secs() < 60;
            ensure!(may_yet, "{} did not start", program.display());
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Server { address, start_up: start.elapsed(), child, directory })
    }

    /// Starts a program that prints its URL first.
    fn start(
        &self,
        directory: TempDir,
        caps: Caps,
        program: &Path,
        arguments: &[&str],
    ) -> anyhow::Result<Server> {
        let (start, mut child) =
            (Instant::now(), self.spawn(&directory, caps, program, arguments)?);
        let address = child.printed_address()?;
        Ok(Server { address, start_up: start.elapsed(), child, directory })
    }

    fn spawn(
        &self,
        directory: &TempDir,
        caps: Caps,
        program: &Path,
        arguments: &[&str],
    ) -> anyhow::Result<Running> {
        let mut command = Command::new("taskset");
        match caps {
            Caps::TwoCores => command.args(["--cpu-list", "0,1"]),
            _ => command.args(["--cpu-list", &self.settings.core.to_string()]),
        };
        if let Caps::Small = caps {
            command.args(["prlimit", "--nofile=1024:1024", "--data=1073741824", "--core=0"]);
        }
        command.arg(program).args(arguments);
        Ok(Running(command.current_dir(directory).stdout(Stdio::piped()).spawn()?))
    }
}

impl Server {
    pub(crate) fn process(&self) -> Process {
        Process(self.child.0.id())
    }

    /// How it ended, if it has.
    pub(crate) fn exit_status(&mut self) -> std::io::Result<Option<ExitStatus>> {
        self.child.0.try_wait()
    }

    /// Stops it as an operator would, and keeps its files.
    pub(crate) fn stop(mut self) -> anyhow::Result<TempDir> {
        self.drain(|| Ok(()))?;
        Ok(self.directory)
    }

    /// Tells it to stop, does something `meanwhile`, and waits for its end.
    pub(crate) fn drain(
        &mut self,
        meanwhile: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.signal(Signal::TERM)?;
        meanwhile()?;
        ensure!(self.child.0.wait()?.success(), "the server did not stop cleanly");
        Ok(())
    }

    fn signal(&mut self, signal: Signal) -> anyhow::Result<()> {
        ensure!(self.exit_status()?.is_none(), "the server has ended by itself");
        Ok(kill_process(Pid::from_child(&self.child.0), signal)?)
    }
}

impl Running {
    fn printed_address(&mut self) -> anyhow::Result<SocketAddr> {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().context("no stdout")?).read_line(&mut line)?;
        let url = line.split_once("http://").context("the server did not start")?.1;
        Ok(url.trim().split('/').next().unwrap_or_default().parse()?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub(crate) fn free_address() -> std::io::Result<SocketAddr> {
    TcpListener::bind("127.0.0.1:0")?.local_addr()
}
