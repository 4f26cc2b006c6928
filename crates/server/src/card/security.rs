//! The ways to sign in, as a card declares them.

use std::collections::BTreeMap;

use duta_engine::{Policy, SkillProfile};
use duta_oauth::metadata::IssuerMetadata;
use duta_types::{
    HttpAuthSecurityScheme, MutualTlsSecurityScheme, OAuth2SecurityScheme, OAuthFlow, OAuthFlows,
    OpenIdConnectSecurityScheme, SecurityRequirement, SecurityScheme,
};

use crate::admission::{AccessMode, AuthConfig, IdentityProvider, KEY_HEADER};

/// Scopes, with their descriptions.
type ScopeTexts = BTreeMap<String, String>;

pub(super) struct CardSecurity {
    /// The schemes by name, in the order in which requirements list them.
    pub(super) schemes: Vec<(String, SecurityScheme)>,
    mode: AccessMode,
}

impl CardSecurity {
    pub(super) fn new(auth_config: &AuthConfig, skills: &[SkillProfile]) -> Self {
        let mut schemes = Vec::new();
        // With no way to sign in, a skill that needs one must still be marked as such.
        let takes_keys = auth_config.has_keys() || !auth_config.has_sign_in();
        if takes_keys {
            schemes.push(("apiKey".to_owned(), SecurityScheme::api_key_header(KEY_HEADER)));
        }
        if takes_keys || !auth_config.issuers().is_empty() {
            schemes.push(("bearer".to_owned(), SecurityScheme::bearer()));
        }
        if auth_config.has_keys() {
            let basic = http_scheme("Basic", "The caller's name and its API key");
            schemes.push(("basic".to_owned(), basic));
        }
        let scopes = scopes(skills);
        for (index, issuer) in auth_config.issuers().iter().enumerate() {
            let number = if index == 0 { String::new() } else { (index + 1).to_string() };
            let numbered = |(name, scheme)| (format!("{name}{number}"), scheme);
            schemes.extend(of_issuer(&issuer.provider, &scopes).into_iter().map(numbered));
        }
        if auth_config.has_signers() {
            // A2A has no kind of scheme for this. HTTP authentication is the nearest.
            let description = "A request that is signed as Web Bot Auth has it (RFC 9421)";
            schemes.push(("webBotAuth".to_owned(), http_scheme("Signature", description)));
        }
        if auth_config.takes_workloads() {
            let description =
                "A Workload-Identity-Token, with a proof token or an HTTP signature (WIMSE)";
            schemes.push((
                "wimse".to_owned(),
                http_scheme(duta_trust::wimse::PROOF_SCHEME, description),
            ));
        }
        if auth_config.takes_certificates() {
            let mut mutual = MutualTlsSecurityScheme::default();
            mutual.description = "A client certificate with a SPIFFE id or a DNS name".to_owned();
            schemes.push(("mutualTls".to_owned(), SecurityScheme::MutualTls(mutual)));
        }
        Self { schemes, mode: auth_config.mode.clone() }
    }

    /// What a call under `policy` needs. Any one of the schemes will do.
    pub(super) fn requirements(&self, policy: &Policy) -> Vec<SecurityRequirement> {
        match self.mode {
            AccessMode::Local(_) | AccessMode::Front(_) => Vec::new(),
            AccessMode::Public if policy.is_public() => Vec::new(),
            AccessMode::Public | AccessMode::Closed => (self.schemes.iter())
                .map(|(name, _)| SecurityRequirement::new(name, policy.required_scopes().to_vec()))
                .collect(),
        }
    }
}

fn http_scheme(name: &str, description: &str) -> SecurityScheme {
    let mut scheme = HttpAuthSecurityScheme::default();
    (scheme.scheme, scheme.description) = (name.to_owned(), description.to_owned());
    SecurityScheme::HttpAuth(scheme)
}

fn scopes(skills: &[SkillProfile]) -> ScopeTexts {
    let all = skills.iter().flat_map(|skill| skill.policy.required_scopes());
    all.map(|scope| (scope.clone(), "Needed by the skills that list it".to_owned())).collect()
}

fn of_issuer(
    provider: &IdentityProvider,
    scopes: &ScopeTexts,
) -> Vec<(&'static str, SecurityScheme)> {
    let openid = provider.openid_url().map(|url| {
        let mut scheme = OpenIdConnectSecurityScheme::default();
        scheme.open_id_connect_url = url;
        ("openId", SecurityScheme::OpenIdConnect(scheme))
    });
    let oauth = provider.metadata().map(|metadata| oauth(&metadata, scopes));
    openid.into_iter().chain(oauth.into_iter().flatten()).collect()
}

/// In 1.0 a scheme has one flow, so each flow is a scheme.
fn oauth(metadata: &IssuerMetadata, scopes: &ScopeTexts) -> Vec<(&'static str, SecurityScheme)> {
    let Some(token_url) = &metadata.token_endpoint else { return Vec::new() };
    let mut schemes = Vec::new();
    let mut add = |name, set_flow: &dyn Fn(&mut OAuthFlows, Box<OAuthFlow>)| {
        let (mut scheme, mut flow) = (OAuth2SecurityScheme::default(), Box::<OAuthFlow>::default());
        (flow.token_url, flow.scopes) = (token_url.clone(), scopes.clone());
        set_flow(&mut scheme.flows, flow);
        scheme.oauth2_metadata_url.clone_from(&metadata.url);
        schemes.push((name, SecurityScheme::OAuth2(scheme)));
    };
    if metadata.grants("client_credentials") {
        add("oauthClient", &|flows, flow| flows.client_credentials = Some(flow));
    }
    if let Some(url) = &metadata.authorization_endpoint
        && metadata.grants("authorization_code")
    {
        add("oauthCode", &|flows, mut flow| {
            flow.authorization_url.clone_from(url);
            flows.authorization_code = Some(flow);
        });
    }
    // The endpoint alone shows that the grant is supported. Entra ID lists no grants.
    if let Some(url) = &metadata.device_authorization_endpoint {
        add("oauthDevice", &|flows, mut flow| {
            flow.device_authorization_url.clone_from(url);
            flows.device_code = Some(flow);
        });
    }
    schemes
}
