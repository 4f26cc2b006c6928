//! An agent's tools, and which of them each caller is shown.

use std::borrow::Cow;
use std::collections::HashMap;

use duta_engine::ext::*;
use duta_engine::{Caller, Listing, Policy, Profile, SkillProfile};
use duta_schema::tool::with_tool_name_characters;
use duta_types::listing::{RESULT, SEARCH, is_compact};
use duta_types::{Json, clip};
use rmcp::model::Implementation;

use super::skill_tools::SkillTool;
use super::task_tool;
use super::tool::{PublishedTool, Role};
use super::version::McpVersion;
use crate::listing;

/// A full list of at most this many skills is read at a glance, so it has no search.
const FEW_SKILLS: usize = 20;
/// The server's name and version go with every result, a compact list included.
const NAME_CHARS: usize = 120;

/// The tools of one revision of an agent.
pub(crate) struct Catalog {
    pub(super) server: Implementation,
    purpose: String,
    listing: Listing,
    /// The agent's own tools, and then the built-in ones.
    tools: Vec<PublishedTool>,
    own_count: usize,
    /// Each tool by its name, and by its skill's id.
    by_name: HashMap<String, usize>,
}

impl Catalog {
    pub(crate) fn new(profile: Profile) -> Self {
        let (purpose, built_ins) = (profile.purpose().to_owned(), listing::built_ins(&profile));
        // An upstream with a compact card has skills that only a message to the whole agent can call.
        let search = profile.skills.iter().find(|skill| is_compact([&skill.card]));
        let whole = match search {
            Some(search) => Some((&profile.description, search.policy.clone())),
            None => profile.skills.is_empty().then_some((&purpose, Policy::effects())),
        };
        let whole = whole.map(|(about, policy)| SkillProfile::whole(&profile.name, about, policy));
        let tool = |role| move |skill| PublishedTool::new(skill, role);
        let mut tools = Vec::from_iter(profile.skills.into_iter().map(tool(Role::Skill)));
        tools.extend(whole.map(tool(Role::Agent)));
        let mut by_name = HashMap::new();
        let mut is_new = |tool: &PublishedTool| {
            let index = by_name.len();
            *by_name.entry(tool.name.clone()).or_insert(index) == index
        };
        tools.retain(&mut is_new);
        let own_count = tools.len();
        tools.extend(built_ins.into_iter().map(tool(Role::BuiltIn)).filter(is_new));
        for (index, tool) in tools.iter().enumerate() {
            if let Some(id) = tool.skill().filter(|id| *id != tool.name) {
                by_name.entry(id.to_owned()).or_insert(index);
            }
        }
        let server = Implementation::new(
            clip(&profile.name, NAME_CHARS),
            clip(&profile.version, NAME_CHARS),
        );
        Self { server, purpose, listing: profile.listing, tools, own_count, by_name }
    }

    /// The tool with this name, or for the skill with this id.
    pub(super) fn tool(&self, name: &str) -> Option<&PublishedTool> {
        let find = |name: &str| self.by_name.get(name).map(|index| &self.tools[*index]);
        // A name that ends in its id's digest means that skill, however its signs are spelled.
        let is_derived = |tool: &&PublishedTool| tool.name != tool.profile.card.id;
        find(name).or_else(|| find(&with_tool_name_characters(name)).filter(is_derived))
    }

    /// The tools that `caller` is shown.
    pub(super) fn list(&self, caller: &Caller, version: McpVersion) -> Vec<Cow<'_, Json>> {
        let (own, built_ins, is_compact) = self.usable(caller);
        if own.is_empty() {
            return Vec::new();
        }
        let shown = if is_compact { &built_ins } else { &own };
        let helps = |tool: &&&PublishedTool| tool.name == RESULT || own.len() > FEW_SKILLS;
        let extra = built_ins.iter().filter(|_| !is_compact).filter(helps);
        let shown = shown.iter().chain(extra).map(|tool| Cow::Borrowed(tool.description(version)));
        let mut list = Vec::from_iter(shown);
        if is_compact {
            list.extend(
                SkillTool::ALL.iter().filter_map(|it| it.description(&own)).map(Cow::Owned),
            );
        }
        list.push(Cow::Borrowed(&task_tool::DESCRIPTION));
        list
    }

    /// Every tool of the agent's own that `caller` may use, for another Duta, which has its own
    /// built-in skills and must apply its rules to each tool.
    pub(super) fn own_list(&self, caller: &Caller, version: McpVersion) -> Vec<Cow<'_, Json>> {
        let (own, ..) = self.usable(caller);
        own.into_iter().map(|tool| Cow::Borrowed(tool.description(version))).collect()
    }

    /// Whether a large result can be read on with a tool. An upstream's cannot.
    pub(super) fn reads_on(&self) -> bool {
        self.tools[self.own_count..].iter().any(|tool| tool.name == RESULT)
    }

    /// What a host is to tell its model of the server.
    pub(super) fn instructions(&self, caller: &Caller) -> String {
        let (.., is_compact) = self.usable(caller);
        if !is_compact {
            return self.purpose.clone();
        }
        // Hosts cut long instructions short, so the way to the skills comes first.
        let [read, write] = SkillTool::ALL.map(SkillTool::name);
        let advice =
            format!("Find a skill with `{SEARCH}`, and call it with `{read}` or `{write}`.");
        format!("{advice}\n\n{}", clip(&self.purpose, 1_500)).trim_end().to_owned()
    }

    /// Whether the agent can be searched, and so takes calls through the [`SkillTool`]s.
    pub(super) fn has_search(&self) -> bool {
        self.tools[self.own_count..].iter().any(|tool| tool.name == SEARCH)
    }

    /// The agent's own tools and the built-in ones that `caller` may use, and whether its list is compact.
    fn usable(&self, caller: &Caller) -> (Vec<&PublishedTool>, Vec<&PublishedTool>, bool) {
        let [own, built_ins] = <[_; 2]>::from(self.tools.split_at(self.own_count))
            .map(|tools| Vec::from_iter(tools.iter().filter(|tool| tool.policy().admits(caller))));
        let has_search = built_ins.iter().any(|tool| tool.name == SEARCH);
        // `duta_task` is the one more.
        let is_compact =
            listing::is_compact(self.listing, own.len() + built_ins.len() + 1, has_search);
        (own, built_ins, is_compact)
    }
}
