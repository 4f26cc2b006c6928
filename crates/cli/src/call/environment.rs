//! Where an option comes from when no flag gives it: a variable, the local file, the global file.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use super::failure::Failure;

const PREFIX: &str = "A2ACLI_";

/// A value, and the name under which to blame it.
#[derive(Clone)]
pub(crate) struct Given {
    pub(crate) text: String,
    pub(crate) source: String,
}

/// The `A2ACLI_` variables that are in force.
#[derive(Default)]
pub(super) struct Environment(HashMap<String, Given>);

impl Environment {
    /// Those of the process alone.
    pub(super) fn of_process() -> Self {
        let mut environment = Self::default();
        for (name, text) in env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            environment.offer(name.clone(), text.to_string_lossy().into_owned(), name);
        }
        environment
    }

    /// Those of the process, over those of the files.
    pub(super) fn load(config: Option<&Path>) -> Result<Self, Failure> {
        let mut environment = Self::of_process();
        let named = config.map(Path::to_owned);
        match named.or_else(|| environment.get("config").map(|given| given.text.into())) {
            Some(path) => environment.read(&path, true)?,
            None => nearest_file().map_or(Ok(()), |path| environment.read(&path, false))?,
        }
        let global = env::home_dir().map(|home| home.join(".config/a2a-cli/.env"));
        if let Some(path) = global.filter(|path| path.is_file()) {
            environment.read(&path, true)?;
        }
        Ok(environment)
    }

    /// The value for a flag such as `agent-card`. An empty one unsets those beneath it.
    pub(super) fn get(&self, flag: &str) -> Option<Given> {
        let name = format!("{PREFIX}{}", flag.to_uppercase().replace('-', "_"));
        self.0.get(&name).filter(|given| !given.text.is_empty()).cloned()
    }

    /// A `.env` that is not `ours` may have been written for another tool, in another dialect.
    fn read(&mut self, path: &Path, ours: bool) -> Result<(), Failure> {
        let file = path.display();
        if path.extension().is_some_and(|it| it == "toml") {
            return Err(Failure::Usage(format!(
                "this command's --config is a dotenv file, and {file} is a server's; name the agent with -a"
            )));
        }
        let text = crate::input::read_text(path).map_err(Failure::Usage)?;
        let mut entries = Vec::new();
        for entry in dotenvy::from_read_iter(text.as_bytes()) {
            match entry {
                Ok(entry) => entries.push(entry),
                Err(dotenvy::Error::LineParse(piece, _)) => {
                    // The piece may be a secret, so it is pointed at and not quoted.
                    let (number, line) = line_of(&text, &piece);
                    if ours || line.contains(PREFIX) || piece.contains(PREFIX) {
                        return Err(Failure::Usage(format!(
                            "{file}:{number}: write NAME=value, with a value that has spaces or \
                             quotes inside single quotes"
                        )));
                    }
                }
                Err(why) => return Err(Failure::Usage(format!("cannot read {file}: {why}"))),
            }
        }
        // Within a file, as in a shell, the last assignment wins.
        for (name, text) in entries.into_iter().rev() {
            self.offer(name.clone(), text, format!("{name} in {file}"));
        }
        Ok(())
    }

    /// Sources are read from the highest down, so the first offer stands.
    fn offer(&mut self, name: String, text: String, source: String) {
        if name.starts_with(PREFIX) {
            self.0.entry(name).or_insert(Given { text, source });
        }
    }
}

fn nearest_file() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    here.ancestors().map(|folder| folder.join(".env")).find(|path| path.is_file())
}

/// The line on which `piece` starts, and its number.
fn line_of<'a>(text: &'a str, piece: &str) -> (usize, &'a str) {
    let start = piece.lines().next().unwrap_or_default();
    let holds = |line: &str| line.contains(start) && !line.trim_start().starts_with('#');
    (1..).zip(text.lines()).find(|(_, line)| holds(line)).unwrap_or((1, ""))
}
