//! Loads a configuration's sources, and shows progress while it does.

use std::time::Duration;

use duta::types::AgentCard;
use duta_config::file::Config;
use duta_config::{Assembly, AssemblyOptions, ConfigError, ServedAgents, locate};
use duta_skills::publish::PublishReport;
use indicatif::ProgressBar;

/// What a configuration would publish.
pub(super) struct Preview {
    /// Each agent's name and card, the root's first.
    pub(super) cards: Vec<(String, AgentCard)>,
    pub(super) reports: Vec<(String, PublishReport)>,
    pub(super) agents: ServedAgents,
}

pub(super) async fn load(config: &Config, is_dry_run: bool) -> Result<Assembly, ConfigError> {
    let options =
        AssemblyOptions { is_dry_run, show_progress: Some(spinner), ..AssemblyOptions::default() };
    Assembly::load(config, options).await
}

/// Loads the sources only to list their skills. One that does not answer is an error.
pub(super) async fn preview(config: &Config) -> Result<Preview, ConfigError> {
    let Assembly { server, agents } = load(config, true).await?;
    let cards = server.cards(config.listen_address()).map_err(|error| locate(error, config))?;
    Ok(Preview { cards, reports: agents.reports(), agents })
}

/// The spinner clears itself when it is dropped.
fn spinner(message: String) -> Box<dyn Send> {
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(100));
    Box::new(spinner)
}
