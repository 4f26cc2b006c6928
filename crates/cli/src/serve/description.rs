//! What the file says of an agent, which goes before what its source says.

use duta::Profile;
use duta::types::AgentProvider;

use crate::config::Agent;

pub(super) struct Description {
    name: Option<String>,
    description: Option<String>,
    version: Option<String>,
    documentation_url: Option<String>,
    provider: Option<AgentProvider>,
}

impl Description {
    pub(super) fn of(agent: &Agent) -> Self {
        let provider = agent.provider.as_ref().map(|given| {
            let mut provider = AgentProvider::default();
            provider.organization.clone_from(&given.organization);
            provider.url = given.url.0.0.to_string();
            provider
        });
        Self {
            name: agent.name.clone(),
            description: agent.description.clone(),
            version: agent.version.clone(),
            documentation_url: agent.documentation_url.as_ref().map(|url| url.0.0.to_string()),
            provider,
        }
    }

    pub(super) fn apply(&self, profile: &mut Profile) {
        for (field, given) in [
            (&mut profile.name, &self.name),
            (&mut profile.description, &self.description),
            (&mut profile.version, &self.version),
        ] {
            if let Some(given) = given {
                field.clone_from(given);
            }
        }
        profile.documentation_url =
            self.documentation_url.clone().or(profile.documentation_url.take());
        profile.provider = self.provider.clone().or(profile.provider.take());
    }
}
