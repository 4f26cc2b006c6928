//! Stores that are full. They are filled once, through Duta's own listener, and copied for each use.

use std::cell::OnceCell;
use std::fs::File;

use anyhow::Context;
use serde_json::Value;
use tempfile::TempDir;

use crate::Bench;
use crate::load::{Call, Length, Load, Request};
use crate::server::{ECHO, Server};

/// How many ids are kept of each tenth of the tasks.
const IDS: usize = 2000;

#[derive(Default)]
pub(crate) struct Stocks(OnceCell<[Stock; 2]>);

/// A store of finished tasks, and of a tenth that wait for input.
pub(crate) struct Stock {
    directory: TempDir,
    pub(crate) tasks: usize,
    /// Of finished tasks from all over it.
    pub(crate) ids: Vec<String>,
    /// The most that the server had resident while it filled it, in MiB.
    pub(crate) peak_memory: f64,
}

impl Bench {
    /// One of a tenth of the full size, and a full one.
    pub(crate) fn stocks(&self) -> anyhow::Result<&[Stock; 2]> {
        if let Some(stocks) = self.stocks.0.get() {
            return Ok(stocks);
        }
        let stocks = [self.fill(1)?, self.fill(10)?];
        Ok(self.stocks.0.get_or_init(|| stocks))
    }

    /// The configuration that they are filled under.
    pub(crate) fn stock_config(&self) -> String {
        let (api, waiting) = (self.mocks.api_agent(), self.settings.stored);
        format!("root = 'echo'\nlimits.max_waiting = {waiting}\n{ECHO}{api}")
    }

    /// Starts Duta on a copy of `stock`, with `more` configuration.
    pub(crate) fn duta_on(&self, stock: &Stock, more: &str) -> anyhow::Result<Server> {
        let directory = self.directory()?;
        let data = directory.path().join(".duta");
        std::fs::create_dir(&data)?;
        for file in std::fs::read_dir(stock.directory.path().join(".duta"))? {
            let (from, to) = file.map(|file| (file.path(), data.join(file.file_name())))?;
            if from.is_dir() {
                continue;
            }
            // Or it would be written out during a measurement.
            std::fs::copy(from, &to).and_then(|_| File::open(to)?.sync_all())?;
        }
        self.duta_in(directory, &(self.stock_config() + more))
    }

    fn fill(&self, tenths: usize) -> anyhow::Result<Stock> {
        let server = self.duta(&self.stock_config())?;
        let (tenth, connections) = (self.settings.stored.get() / 10, self.settings.connections);
        let load = |call, calls| Load { call, connections, length: Length::Calls(calls) };
        let (finishing, waiting) = (Call::from(Request::echo()), Request::incomplete("").into());
        let (kept, mut replies) = (IDS.min(tenth / 2), Vec::new());
        for _ in 0..tenths {
            load(&finishing, kept).watch(server.address, |reply| replies.push(reply.to_vec()))?;
            load(&finishing, tenth - kept - tenth / 10).run(server.address)?;
            load(&waiting, tenth / 10).run(server.address)?;
        }
        let id = |reply: Vec<u8>| {
            let reply: Value = serde_json::from_slice(&reply)?;
            anyhow::Ok(reply["result"]["task"]["id"].as_str().context("no id")?.to_owned())
        };
        let ids = replies.into_iter().map(id).collect::<Result<_, _>>()?;
        let peak_memory = server.process().peak_memory()?;
        Ok(Stock { directory: server.stop()?, tasks: tenth * tenths, ids, peak_memory })
    }
}
