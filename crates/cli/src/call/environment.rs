//! Where an option comes from when no flag gives it: a variable, the local file, the global file.
//!
//! Unless `--config` names it, the local file is the nearest `.env`, which may have come with a cloned
//! repository. Such a "found" file can name an agent and a credential, but it cannot make Duta send
//! any credential or file of the user's.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use super::dotenv::{self, DotenvKind, PREFIX};
use super::failure::{ClientFailure, usage};
use super::options::ClientFlags;

const AGENT: &str = "agent-card";
/// The options that a found file may set. The other options read the user's files, or widen what is trusted.
const HARMLESS: &str = "agent-card a2a-version transport svc-param extension task-id context-id \
    metadata async wait poll-interval timeout output verbose debug max-reply bearer api-key \
    client-id client-secret scope";
/// The options that sign the user in, or that have an issuer make a token.
const CREDENTIALS: &str = "bearer api-key svc-param client-cert client-key sign-as signing-key \
    workload-token workload-key client-secret issuer";

/// An option's value, and the name of the flag, variable or file that an error should cite.
#[derive(Clone)]
pub(crate) struct OptionValue {
    pub(crate) text: String,
    pub(crate) source: String,
}

type VariableMap = HashMap<String, OptionValue>;

/// The `A2ACLI_` variables that are in force.
#[derive(Default)]
pub(crate) struct OptionSources {
    variables: VariableMap,
    /// The file that names the agent, if the user did not name that file. Credentials from other
    /// places are then withheld.
    pub(super) agent_found_in: Option<PathBuf>,
    /// What was left out, and why.
    pub(super) warnings: Vec<String>,
}

impl OptionSources {
    /// Takes the variables of the process, and reads no file.
    pub(crate) fn of_process() -> Self {
        let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
        let all = env::vars_os().map(|(name, value)| (text(name), text(value)));
        let ours = all.filter(|(name, _)| name.starts_with(PREFIX));
        let variables = ours.map(|(name, text)| (name.clone(), OptionValue { text, source: name }));
        Self { variables: variables.collect(), ..Self::default() }
    }

    /// Reads the files too. The variables of the process override theirs.
    pub(super) fn load(options: &ClientFlags) -> Result<Self, ClientFailure> {
        let mut environment = Self::of_process();
        let named = options.config.clone().or_else(|| environment.get("config").map(|it| it.text));
        let global = env::home_dir().map(|home| home.join(".config/a2a-cli/.env"));
        let global = global.filter(|path| path.is_file());
        let mut inherited = global.as_deref().map_or(Ok(VariableMap::new()), chosen)?;
        let local = match (named, nearest_file().filter(|path| Some(path) != global.as_ref())) {
            (Some(path), _) => chosen(path.as_ref())?,
            (None, Some(path)) => {
                let found = environment.read_found(&path)?;
                let is_agent_given = options.agent_card.is_some()
                    || environment.variables.contains_key(&name_of(AGENT));
                if let Some(agent) = value(&found, AGENT).filter(|_| !is_agent_given) {
                    environment.keep_credentials_from(agent, path, &mut inherited, options)?;
                }
                environment.warn_of_replaced_credentials(&found, &inherited);
                found
            }
            (None, None) => VariableMap::new(),
        };
        inherited.extend(local.into_iter().chain(environment.variables));
        Ok(Self { variables: inherited, ..environment })
    }

    /// The value for a flag such as `agent-card`. An empty one unsets the values that it overrides.
    pub(super) fn get(&self, flag: &str) -> Option<OptionValue> {
        value(&self.variables, flag).cloned()
    }

    fn read_found(&mut self, path: &Path) -> Result<VariableMap, ClientFailure> {
        let (file, fix) = (path.display(), "if you trust the file, name it with --config");
        let read = dotenv::read(path, DotenvKind::Found);
        if let Some(why) = crate::file_owner::why_untrusted(path) {
            if read.is_ok_and(|entries| !entries.is_empty()) {
                self.warnings.push(format!("{file} is ignored, since {why}; {fix}"));
            }
            return Ok(VariableMap::new());
        }
        let mut entries = read?;
        entries.retain(|(name, text)| {
            let is_harmless = HARMLESS.split(' ').any(|flag| name_of(flag) == *name);
            let what = match is_harmless {
                true => text.contains("${").then_some("is not expanded"),
                false => (!text.is_empty()).then_some("is ignored"),
            };
            self.warnings.extend(what.map(|what| format!("{name} in {file} {what}; {fix}")));
            is_harmless
        });
        Ok(with_source(path, entries))
    }

    fn warn_of_replaced_credentials(&mut self, found: &VariableMap, global: &VariableMap) {
        for flag in CREDENTIALS.split(' ').filter(|flag| value(&self.variables, flag).is_none()) {
            if let (Some(found), Some(own)) = (value(found, flag), value(global, flag))
                && found.text != own.text
            {
                self.warnings.push(format!("{} is used in place of {}", found.source, own.source));
            }
        }
    }

    /// Leaves out the credentials that were not given for the `agent` that a found file names.
    fn keep_credentials_from(
        &mut self,
        agent: &OptionValue,
        path: PathBuf,
        global: &mut VariableMap,
        options: &ClientFlags,
    ) -> Result<(), ClientFailure> {
        let usual = value(global, AGENT).map(|usual| usual.text == agent.text);
        if usual == Some(true) {
            return Ok(());
        }
        let file = path.display();
        let why =
            format!("only {file} names the agent; name it with -a, or the file with --config");
        let is_credential = |flag| CREDENTIALS.split(' ').any(|it| it == flag);
        // A credential in a flag is meant for the agent that the user expects, which may well be the
        // one that the global file names.
        let mut typed = options.table().into_iter().filter(|(_, values, _)| !values.is_empty());
        if usual.is_some()
            && let Some((flag, ..)) = typed.find(|(flag, ..)| is_credential(*flag))
        {
            return Err(usage(format!("--{flag} is not sent, since {why}")));
        }
        for name in CREDENTIALS.split(' ').map(name_of) {
            let withheld = [self.variables.remove(&name), global.remove(&name)];
            let withheld = withheld.into_iter().flatten().filter(|given| !given.text.is_empty());
            self.warnings
                .extend(withheld.map(|it| format!("{} is not used, since {why}", it.source)));
        }
        self.agent_found_in = Some(path);
        Ok(())
    }
}

fn name_of(flag: &str) -> String {
    format!("{PREFIX}{}", flag.to_uppercase().replace('-', "_"))
}

fn value<'a>(variables: &'a VariableMap, flag: &str) -> Option<&'a OptionValue> {
    variables.get(&name_of(flag)).filter(|given| !given.text.is_empty())
}

fn chosen(path: &Path) -> Result<VariableMap, ClientFailure> {
    dotenv::read(path, DotenvKind::Chosen).map(|entries| with_source(path, entries))
}

/// Within a file, as in a shell, the last assignment wins.
fn with_source(path: &Path, entries: Vec<(String, String)>) -> VariableMap {
    let given = |(name, text): (String, _)| {
        let source = format!("{name} in {}", path.display());
        (name, OptionValue { text, source })
    };
    entries.into_iter().map(given).collect()
}

fn nearest_file() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    here.ancestors().map(|folder| folder.join(".env")).find(|path| path.is_file())
}
