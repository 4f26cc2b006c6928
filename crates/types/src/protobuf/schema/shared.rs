//! The types that A2A 1.0 and 0.3 declare alike.

use super::*;

enumeration!(Role = crate::Role::NAMES);

messages! {
    AgentProvider { 1 url: string, 2 organization: string }
    AgentExtension { 1 uri: string, 2 description: string, 3 required: bool, 4 params: Struct }
    AgentCardSignature { 1 protected: string, 2 signature: string, 3 header: Struct }
    StringList { 1 list: repeated string }

    APIKeySecurityScheme { 1 description: string, 2 location: string, 3 name: string }
    HTTPAuthSecurityScheme { 1 description: string, 2 scheme: string, 3 bearer_format: string }
    OpenIdConnectSecurityScheme { 1 description: string, 2 open_id_connect_url: string }
    MutualTlsSecurityScheme { 1 description: string }

    ClientCredentialsOAuthFlow { 1 token_url: string, 2 refresh_url: string, 3 scopes: map string }
    ImplicitOAuthFlow { 1 authorization_url: string, 2 refresh_url: string, 3 scopes: map string }
    PasswordOAuthFlow { 1 token_url: string, 2 refresh_url: string, 3 scopes: map string }
}
