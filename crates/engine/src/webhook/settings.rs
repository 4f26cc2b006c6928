//! What is stored of a webhook beside its URL. A change here is a change of the stored format.

use duta_trust::webhook::TOKEN;
use duta_types::{AuthenticationInfo, Error, TaskPushNotificationConfig, Version};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::store::Webhook;
use crate::{AgentCall, Scopes};

/// Most servers accept no header longer than this.
const MAX_SECRET_BYTES: usize = 8 << 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct WebhookSettings {
    /// The webhook was registered in 0.3, which posts whole tasks.
    pub(super) whole_tasks: bool,
    /// The webhook is of A2A 1.1, whose events have generations.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    generations: bool,
    token: String,
    scheme: String,
    credentials: String,
    /// The scopes of the credential that registered the webhook, or `None` if it had every scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    granted: Option<Scopes>,
}

impl WebhookSettings {
    /// Refuses a value that no header could carry. `field` gives the path of a field of `config` in
    /// the request.
    pub(super) fn new(
        config: TaskPushNotificationConfig,
        call: &AgentCall,
        field: impl Fn(&str) -> String,
    ) -> Result<Self, Error> {
        let AuthenticationInfo { scheme, credentials, .. } =
            config.authentication.unwrap_or_default();
        for (name, secret) in
            [("token", &config.token), ("authentication.credentials", &credentials)]
        {
            let printable = |byte| matches!(byte, b' '..=b'~');
            if secret.len() > MAX_SECRET_BYTES || !secret.bytes().all(printable) {
                let problem = format!("must be printable ASCII, at most {MAX_SECRET_BYTES} bytes");
                return Err(Error::field(field(name), problem));
            }
        }
        // The name of a scheme has the grammar of a header's.
        let is_needed = !scheme.is_empty() || !credentials.is_empty();
        if is_needed && (scheme.len() > 64 || HeaderName::try_from(&scheme).is_err()) {
            return Err(Error::field(field("authentication.scheme"), "must be like \"Bearer\""));
        }
        let version = match &*config.protocol_version {
            "" => call.version,
            stated => stated
                .parse()
                .map_err(|why: Error| Error::field(field("protocolVersion"), why.message()))?,
        };
        Ok(Self {
            whole_tasks: version == Version::V0_3,
            generations: version == Version::V1_1,
            token: config.token,
            scheme,
            credentials,
            granted: call.caller.granted(),
        })
    }

    /// The version in which events are posted.
    pub(super) fn version(&self) -> Version {
        match self {
            Self { whole_tasks: true, .. } => Version::V0_3,
            Self { generations: true, .. } => Version::V1_1,
            _ => Version::V1_0,
        }
    }

    /// Whether whoever registered the webhook may see a task that needs these scopes.
    pub(super) fn covers(&self, needed: &Scopes) -> bool {
        self.granted.as_ref().is_none_or(|granted| granted.covers(&needed.unmarked()))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("settings always serialise")
    }

    pub(super) fn of(webhook: &Webhook) -> Self {
        serde_json::from_slice(&webhook.settings).unwrap_or_default()
    }

    /// The headers that authenticate Duta to the receiver.
    pub(super) fn headers(&self) -> HeaderMap {
        let authorization =
            (!self.credentials.is_empty()).then(|| format!("{} {}", self.scheme, self.credentials));
        let token = (!self.token.is_empty()).then(|| self.token.clone());
        [(AUTHORIZATION, authorization), (HeaderName::from_static(TOKEN), token)]
            .into_iter()
            .filter_map(|(name, secret)| {
                let mut value = HeaderValue::try_from(secret?).ok()?;
                value.set_sensitive(true);
                Some((name, value))
            })
            .collect()
    }
}

/// A webhook as its caller reads it back: with no token and no credentials.
pub(super) fn public_config(
    webhook: Webhook,
    task_id: &str,
    call: &AgentCall,
) -> TaskPushNotificationConfig {
    let settings = WebhookSettings::of(&webhook);
    let mut config = TaskPushNotificationConfig::new(webhook.url);
    if call.version >= Version::V1_1 {
        config.protocol_version = settings.version().to_string();
    }
    let scheme = settings.scheme;
    (config.id, config.task_id) = (webhook.id, task_id.to_owned());
    config.authentication = (!scheme.is_empty()).then(|| AuthenticationInfo::new(scheme, ""));
    config
}
