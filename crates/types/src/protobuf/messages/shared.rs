//! The types that A2A 1.0 and 0.3 declare alike.

use super::well_known::Struct;
use super::*;

pub(super) static Role: Type =
    Type { name: "Role", kind: Kind::Enum(&["ROLE_UNSPECIFIED", "ROLE_USER", "ROLE_AGENT"]) };

messages! {
    pub(super) AgentProvider { 1 url: STRING, 2 organization: STRING }
    pub(super) AgentExtension { 1 uri: STRING, 2 description: STRING, 3 required: BOOL, 4 params: Struct }
    pub(super) AgentCardSignature { 1 protected: STRING, 2 signature: STRING, 3 header: Struct }
    pub(super) StringList { 1 list: STRING [Repeated] }

    pub(super) APIKeySecurityScheme { 1 description: STRING, 2 location: STRING, 3 name: STRING }
    pub(super) HTTPAuthSecurityScheme { 1 description: STRING, 2 scheme: STRING, 3 bearer_format: STRING }
    pub(super) OpenIdConnectSecurityScheme { 1 description: STRING, 2 open_id_connect_url: STRING }
    pub(super) MutualTlsSecurityScheme { 1 description: STRING }

    pub(super) ClientCredentialsOAuthFlow { 1 token_url: STRING, 2 refresh_url: STRING, 3 scopes: STRING [Map] }
    pub(super) ImplicitOAuthFlow { 1 authorization_url: STRING, 2 refresh_url: STRING, 3 scopes: STRING [Map] }
    pub(super) PasswordOAuthFlow { 1 token_url: STRING, 2 refresh_url: STRING, 3 scopes: STRING [Map] }
}
