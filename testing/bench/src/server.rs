//! A server under test, on a core of its own.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tempfile::TempDir;

use crate::Bench;
use crate::process::Process;

/// What `duta serve --echo` comes to.
pub(crate) const ECHO: &str = "agents.echo.sources = [{ echo = true }]\n";

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    /// From starting the process until it took calls.
    pub(crate) start_up: Duration,
    child: Running,
    pub(crate) directory: TempDir,
}

struct Running(Child);

impl Bench {
    pub(crate) fn directory(&self) -> anyhow::Result<TempDir> {
        Ok(TempDir::new_in(&self.settings.scratch)?)
    }

    /// Starts Duta on this configuration, with an empty data directory.
    pub(crate) fn duta(&self, config: &str) -> anyhow::Result<Server> {
        self.duta_in(self.directory()?, config)
    }

    pub(crate) fn duta_in(&self, directory: TempDir, config: &str) -> anyhow::Result<Server> {
        std::fs::write(directory.path().join("duta.toml"), config)?;
        self.start(directory, &self.settings.duta, &["serve", "--listen", "127.0.0.1:0"])
    }

    /// Starts one of this program's own peers.
    pub(crate) fn peer(&self, arguments: &[&str]) -> anyhow::Result<Server> {
        self.start(self.directory()?, &std::env::current_exe()?, &[&["peer"], arguments].concat())
    }

    /// Starts a program that has been told to listen at `address`, and says nothing when it does.
    pub(crate) fn start_at(
        &self,
        address: SocketAddr,
        directory: TempDir,
        program: &Path,
        arguments: &[&str],
    ) -> anyhow::Result<Server> {
        let (start, mut child) = (Instant::now(), self.spawn(&directory, program, arguments)?);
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
        program: &Path,
        arguments: &[&str],
    ) -> anyhow::Result<Server> {
        let (start, mut child) = (Instant::now(), self.spawn(&directory, program, arguments)?);
        let mut line = String::new();
        BufReader::new(child.0.stdout.as_mut().context("no stdout")?).read_line(&mut line)?;
        let url = line.split_once("http://").context("the server did not start")?.1;
        let address = url.trim().split('/').next().unwrap_or_default().parse()?;
        Ok(Server { address, start_up: start.elapsed(), child, directory })
    }

    fn spawn(
        &self,
        directory: &TempDir,
        program: &Path,
        arguments: &[&str],
    ) -> anyhow::Result<Running> {
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &self.settings.core.to_string()]).arg(program).args(arguments);
        Ok(Running(command.current_dir(directory).stdout(Stdio::piped()).spawn()?))
    }
}

impl Server {
    pub(crate) fn process(&self) -> Process {
        Process(self.child.0.id())
    }

    /// Stops it as an operator would, and keeps its files.
    pub(crate) fn stop(mut self) -> anyhow::Result<TempDir> {
        let process = rustix::process::Pid::from_child(&self.child.0);
        rustix::process::kill_process(process, rustix::process::Signal::TERM)?;
        ensure!(self.child.0.wait()?.success(), "the server did not stop cleanly");
        Ok(self.directory)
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
