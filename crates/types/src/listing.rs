//! How a compact card, which leads to a search for its agent's skills, is told from a full one.

use crate::AgentSkill;

/// The built-in skill that finds the others.
pub const SEARCH: &str = "duta_search";
/// The built-in skill that reads on in a stored result.
pub const RESULT: &str = "duta_result";
/// The built-in skill that gives the whole of another.
pub const DESCRIBE: &str = "duta_describe";

/// The most tools that OpenAI and VS Code take. By default a longer listing is compact.
pub const MAX_FULL: usize = 128;

/// Whether a card with these `skills` is compact, so that its agent has skills that it does not list.
pub fn is_compact<'a>(skills: impl IntoIterator<Item = &'a AgentSkill>) -> bool {
    skills.into_iter().any(|skill| skill.id == SEARCH)
}
