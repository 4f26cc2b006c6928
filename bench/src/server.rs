//! A server under test, on a core of its own.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use tempfile::TempDir;

use crate::process::Process;

pub(crate) const ECHO: [&str; 4] = ["serve", "--echo", "--listen", "127.0.0.1:0"];

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    child: Child,
    pub(crate) directory: TempDir,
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
        Ok(Self { address, child, directory })
    }

    pub(crate) fn process(&self) -> Process {
        Process(self.child.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
