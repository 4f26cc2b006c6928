//! The agent card: what an agent says about itself.

use std::collections::BTreeMap;

use crate::{Binding, Error, Metadata, SecurityRequirement, SecurityScheme, Version};

/// An agent's name, addresses, security schemes and skills.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentCard {
    /// A name for people. It is not an identity.
    pub name: String,
    /// What the agent does.
    pub description: String,
    /// Where it can be called, best first.
    pub supported_interfaces: Vec<AgentInterface>,
    /// Who runs it.
    pub provider: Option<AgentProvider>,
    /// The agent's own version.
    pub version: String,
    /// Where its documentation is.
    pub documentation_url: Option<String>,
    /// The optional parts of the protocol that it has.
    pub capabilities: AgentCapabilities,
    /// The ways to authenticate, by name.
    pub security_schemes: BTreeMap<String, SecurityScheme>,
    /// A caller must meet one of these.
    pub security_requirements: Vec<SecurityRequirement>,
    /// The media types that it reads.
    pub default_input_modes: Vec<String>,
    /// The media types that it writes.
    pub default_output_modes: Vec<String>,
    /// What it can do.
    pub skills: Vec<AgentSkill>,
    /// Signatures over the card.
    pub signatures: Vec<AgentCardSignature>,
    /// Where its icon is.
    pub icon_url: Option<String>,
}

proto_message!(AgentCard {
    name: "name"[required],
    description: "description"[required],
    supported_interfaces: "supportedInterfaces"[required],
    provider: "provider",
    version: "version"[required],
    documentation_url: "documentationUrl",
    capabilities: "capabilities"[required],
    security_schemes: "securitySchemes",
    security_requirements: "securityRequirements",
    default_input_modes: "defaultInputModes"[required],
    default_output_modes: "defaultOutputModes"[required],
    skills: "skills"[required],
    signatures: "signatures",
    icon_url: "iconUrl",
});

impl AgentCard {
    /// Reads a card in the shape of 1.0, of 0.3, or of both at once.
    pub fn from_json(json: &[u8]) -> Result<Self, Error> {
        crate::v03::read_card(json)
    }
}

/// One address, binding and version at which an agent can be called.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentInterface {
    /// The address.
    pub url: String,
    /// `JSONRPC`, `HTTP+JSON`, `GRPC`, or the URI of another binding.
    pub protocol_binding: String,
    /// What requests must carry as their `tenant`.
    pub tenant: String,
    /// Such as `1.0`.
    pub protocol_version: String,
}

proto_message!(AgentInterface {
    url: "url"[required],
    protocol_binding: "protocolBinding"[required],
    tenant: "tenant",
    protocol_version: "protocolVersion"[required],
});

impl AgentInterface {
    /// An interface with no tenant.
    pub fn new(url: impl Into<String>, binding: Binding, version: Version) -> Self {
        Self {
            url: url.into(),
            protocol_binding: binding.to_string(),
            tenant: String::new(),
            protocol_version: version.to_string(),
        }
    }

    /// Its binding and version, if Duta knows both.
    pub fn wire(&self) -> Option<(Binding, Version)> {
        Some((self.protocol_binding.parse().ok()?, self.protocol_version.parse().ok()?))
    }
}

/// Who runs an agent.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentProvider {
    /// Their site.
    pub url: String,
    /// Their name.
    pub organization: String,
}

proto_message!(AgentProvider { url: "url"[required], organization: "organization"[required] });

/// The optional parts of the protocol that an agent has.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentCapabilities {
    /// `SendStreamingMessage` and `SubscribeToTask`.
    pub streaming: Option<bool>,
    /// Webhooks.
    pub push_notifications: Option<bool>,
    /// Its extensions.
    pub extensions: Vec<AgentExtension>,
    /// `GetExtendedAgentCard`.
    pub extended_agent_card: Option<bool>,
}

proto_message!(AgentCapabilities {
    streaming: "streaming",
    push_notifications: "pushNotifications",
    extensions: "extensions",
    extended_agent_card: "extendedAgentCard",
});

/// An extension that an agent declares.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentExtension {
    /// Its name.
    pub uri: String,
    /// How the agent uses it.
    pub description: String,
    /// Whether clients must activate it.
    pub required: bool,
    /// Its settings.
    pub params: Metadata,
}

proto_message!(AgentExtension {
    uri: "uri",
    description: "description",
    required: "required",
    params: "params",
});

impl AgentExtension {
    /// An optional extension with no settings.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), ..Self::default() }
    }
}

/// Whether `uri` can be an item of the `A2A-Extensions` header.
pub fn is_extension_uri(uri: &str) -> bool {
    !uri.is_empty() && uri.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',')
}

/// Something that an agent can do.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentSkill {
    /// Unique within the card.
    pub id: String,
    /// A name for people.
    pub name: String,
    /// What it does.
    pub description: String,
    /// Keywords.
    pub tags: Vec<String>,
    /// Messages that call it.
    pub examples: Vec<String>,
    /// The media types that it reads, if not the agent's.
    pub input_modes: Vec<String>,
    /// The media types that it writes, if not the agent's.
    pub output_modes: Vec<String>,
    /// A caller must meet one of these to use it.
    pub security_requirements: Vec<SecurityRequirement>,
}

proto_message!(AgentSkill {
    id: "id"[required],
    name: "name"[required],
    description: "description"[required],
    tags: "tags"[required],
    examples: "examples",
    input_modes: "inputModes",
    output_modes: "outputModes",
    security_requirements: "securityRequirements",
});

impl AgentSkill {
    /// The tag of a skill that changes nothing. A2A has no field for that.
    pub const READ_ONLY: &str = "read-only";
    /// The tag of a skill that may change something.
    pub const EFFECTS: &str = "effects";
}

/// A JWS over a card.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentCardSignature {
    /// The protected header, in base64url.
    pub protected: String,
    /// The signature, in base64url.
    pub signature: String,
    /// The unprotected header.
    pub header: Metadata,
}

proto_message!(AgentCardSignature {
    protected: "protected"[required],
    signature: "signature"[required],
    header: "header",
});
