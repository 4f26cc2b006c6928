//! The ways to authenticate that a card can declare.

use std::collections::BTreeMap;

/// The scope that Duta's cards state where none is needed, since the official SDKs send no
/// credential for a requirement that has no scope. Every authenticated caller has this scope, and no
/// issuer knows it.
pub const ANY_CALLER_SCOPE: &str = "authenticated";

/// Schemes that must all be met, each with the scopes that it must grant.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SecurityRequirement {
    /// Scopes, by the scheme's name in the card.
    pub schemes: BTreeMap<String, StringList>,
}

proto_message!(SecurityRequirement { schemes: "schemes" });

impl SecurityRequirement {
    /// A requirement of one scheme.
    pub fn new(scheme: impl Into<String>, scopes: Vec<String>) -> Self {
        Self { schemes: [(scheme.into(), StringList { list: scopes })].into() }
    }
}

/// The scopes of a [`SecurityRequirement`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StringList {
    /// The strings.
    pub list: Vec<String>,
}

proto_message!(StringList { list: "list" });

/// A way to authenticate.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SecurityScheme {
    /// A key in a header, query parameter or cookie.
    ApiKey(ApiKeySecurityScheme),
    /// The `Authorization` header.
    HttpAuth(HttpAuthSecurityScheme),
    /// OAuth 2.
    OAuth2(OAuth2SecurityScheme),
    /// OpenID Connect.
    OpenIdConnect(OpenIdConnectSecurityScheme),
    /// A client certificate.
    MutualTls(MutualTlsSecurityScheme),
}

proto_oneof!(SecurityScheme {
    ApiKey: "apiKeySecurityScheme" | "api_key_security_scheme",
    HttpAuth: "httpAuthSecurityScheme" | "http_auth_security_scheme",
    OAuth2: "oauth2SecurityScheme" | "oauth2_security_scheme",
    OpenIdConnect: "openIdConnectSecurityScheme" | "open_id_connect_security_scheme",
    MutualTls: "mtlsSecurityScheme" | "mtls_security_scheme",
});

impl SecurityScheme {
    /// A key in the header `name`.
    pub fn api_key_header(name: impl Into<String>) -> Self {
        let (location, name) = ("header".to_owned(), name.into());
        Self::ApiKey(ApiKeySecurityScheme { location, name, ..Default::default() })
    }

    /// A bearer token.
    pub fn bearer() -> Self {
        Self::HttpAuth(HttpAuthSecurityScheme { scheme: "Bearer".to_owned(), ..Default::default() })
    }
}

/// Where an API key goes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ApiKeySecurityScheme {
    /// A description for people.
    pub description: String,
    /// `header`, `query` or `cookie`.
    pub location: String,
    /// The name of the header, parameter or cookie.
    pub name: String,
}

proto_message!(ApiKeySecurityScheme {
    description: "description",
    location: "location"[required],
    name: "name"[required],
});

/// What goes in the `Authorization` header.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HttpAuthSecurityScheme {
    /// A description for people.
    pub description: String,
    /// Such as `Bearer` or `Basic`.
    pub scheme: String,
    /// Such as `JWT`.
    pub bearer_format: String,
}

proto_message!(HttpAuthSecurityScheme {
    description: "description",
    scheme: "scheme"[required],
    bearer_format: "bearerFormat",
});

/// How to get an OAuth 2 token.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OAuth2SecurityScheme {
    /// A description for people.
    pub description: String,
    /// The flow.
    pub flows: OAuthFlows,
    /// The authorisation server's RFC 8414 metadata.
    pub oauth2_metadata_url: String,
}

proto_message!(OAuth2SecurityScheme {
    description: "description",
    flows: "flows"[required],
    oauth2_metadata_url: "oauth2MetadataUrl",
});

/// OAuth 2 flows. A 1.0 card has one; a 0.3 card may have several.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OAuthFlows {
    /// The authorisation code flow.
    pub authorization_code: Option<Box<OAuthFlow>>,
    /// The client credentials flow.
    pub client_credentials: Option<Box<OAuthFlow>>,
    /// The deprecated implicit flow.
    pub implicit: Option<Box<OAuthFlow>>,
    /// The deprecated password flow.
    pub password: Option<Box<OAuthFlow>>,
    /// The device code flow.
    pub device_code: Option<Box<OAuthFlow>>,
}

proto_message!(OAuthFlows {
    authorization_code: "authorizationCode",
    client_credentials: "clientCredentials",
    implicit: "implicit",
    password: "password",
    device_code: "deviceCode",
});

/// The endpoints and scopes of a flow. Each flow uses the fields that apply to it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OAuthFlow {
    /// Where the user is sent.
    pub authorization_url: String,
    /// Where a device asks for its code.
    pub device_authorization_url: String,
    /// Where tokens are issued.
    pub token_url: String,
    /// Where tokens are refreshed.
    pub refresh_url: String,
    /// The scopes on offer, with their descriptions.
    pub scopes: BTreeMap<String, String>,
    /// Whether PKCE is required.
    pub pkce_required: bool,
}

proto_message!(OAuthFlow {
    authorization_url: "authorizationUrl",
    device_authorization_url: "deviceAuthorizationUrl",
    token_url: "tokenUrl",
    refresh_url: "refreshUrl",
    scopes: "scopes"[required],
    pkce_required: "pkceRequired",
});

/// Where an OpenID provider describes itself.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OpenIdConnectSecurityScheme {
    /// A description for people.
    pub description: String,
    /// The discovery document.
    pub open_id_connect_url: String,
}

proto_message!(OpenIdConnectSecurityScheme {
    description: "description",
    open_id_connect_url: "openIdConnectUrl"[required],
});

/// Authentication by client certificate.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct MutualTlsSecurityScheme {
    /// A description for people.
    pub description: String,
}

proto_message!(MutualTlsSecurityScheme { description: "description" });
