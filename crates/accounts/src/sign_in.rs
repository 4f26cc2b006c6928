//! A person's way from a link, through the issuer, to a connected account.
//!
//! A caller could send its link to somebody else's browser, to get the use of their account. So the
//! first page names the caller, and a cookie that only that page sets ties each later step to the
//! browser that saw it.

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::store::StoredDocument;
use duta_engine::{Caller, Engine, Profile, state_key};
use duta_oauth::{InteractiveClient, IssuedToken, OAuthError, query_value};
use duta_types::Timestamp;

use crate::link::{CALLBACK_PATH, LinkStage, PendingLink, StoredLink, link_id, link_key};
use crate::provider::ServedProvider;
use crate::{Account, AccountProvider, AccountState, ProviderSettings, SignInError};

/// Ends the link's id, with which a sign-in's `state` starts.
const STATE_SEPARATOR: char = '.';

/// A link whose task still waits for it.
pub struct SignIn {
    engine: Engine,
    provider: Arc<ServedProvider>,
    id: String,
    version: u32,
    link: PendingLink,
    /// What the person is asked to agree to.
    pub request: ConsentRequest,
}

/// Who is to get the use of a person's account, and for what.
#[derive(Clone, Debug)]
pub struct ConsentRequest {
    /// The caller's name.
    pub caller: String,
    /// The name on the agent's card.
    pub agent: String,
    /// The URL of the issuer, or else of its token endpoint.
    pub issuer: String,
    /// The scopes that will be asked for.
    pub scopes: Vec<String>,
}

impl SignIn {
    /// The sign-in of the unused link with this `secret`. `profile_of` finds an agent by its name.
    pub async fn of_link(
        engine: &Engine,
        secret: &str,
        profile_of: impl Fn(&str) -> Option<Profile>,
    ) -> Result<Self, SignInError> {
        let sign_in = Self::find(engine, link_id(secret), profile_of).await?;
        matches!(sign_in.link.stage, LinkStage::Unused).then_some(sign_in).ok_or(SignInError::Gone)
    }

    /// The sign-in that the issuer's `query` answers.
    pub async fn of_callback(
        engine: &Engine,
        query: &str,
        profile_of: impl Fn(&str) -> Option<Profile>,
    ) -> Result<Self, SignInError> {
        let state = query_value(query, "state").unwrap_or_default();
        let id = state.split(STATE_SEPARATOR).next().filter(|id| hex::decode(id).is_ok());
        Self::find(engine, id.ok_or(SignInError::Gone)?.to_owned(), profile_of).await
    }

    async fn find(
        engine: &Engine,
        id: String,
        profile_of: impl Fn(&str) -> Option<Profile>,
    ) -> Result<Self, SignInError> {
        let document = engine.store().document(&link_key(&id)).await?.ok_or(SignInError::Gone)?;
        let stored = stored_link(&document).ok_or(SignInError::Gone)?;
        let profile = profile_of(&stored.agent).ok_or(SignInError::Gone)?;
        let provider = (profile.attached::<AccountProvider>())
            .find_map(|it| it.served().ok().filter(|it| it.id == stored.provider))
            .ok_or(SignInError::Gone)?;
        let ProviderSettings { issuer, params, keys, .. } = &*provider.settings;
        let link: PendingLink = keys.decrypt(&document.key, &stored.content)?;
        // The task may have been canceled, or erased with its caller.
        link.waiting_task(engine).await.ok_or(SignInError::Gone)?;
        let request = ConsentRequest {
            caller: link.call.restore().caller.name().to_owned(),
            agent: profile.name,
            issuer: issuer.url().to_owned(),
            scopes: params.scopes.clone(),
        };
        Ok(Self { engine: engine.clone(), provider, id, version: document.version, link, request })
    }

    /// Uses the link up, and returns the issuer's page to send the `browser` with this cookie to.
    pub async fn begin(mut self, browser: &str) -> Result<String, SignInError> {
        let callback = format!("{}{CALLBACK_PATH}", self.provider.public_url);
        let label = format!("{}{STATE_SEPARATOR}", self.id);
        let request = self.client().await?.code_request(callback, &label)?;
        let page = request.page.clone();
        self.advance(LinkStage::AtIssuer { request, browser: state_key(&[browser]) }).await?;
        Ok(page)
    }

    /// Redeems the `query` that `browser` has come back with, stores the account, and has the
    /// caller's waiting tasks go on. `may_call` says whether that caller could still sign in.
    pub async fn finish(
        mut self,
        query: &str,
        browser: &str,
        may_call: impl Fn(&Caller) -> bool,
    ) -> Result<(), SignInError> {
        let LinkStage::AtIssuer { request, browser: first } =
            std::mem::replace(&mut self.link.stage, LinkStage::Used)
        else {
            return Err(SignInError::Gone);
        };
        if !request.is_answered_by(query) || !may_call(&self.link.call.restore().caller) {
            return Err(SignInError::Gone);
        }
        if first != state_key(&[browser]) {
            return Err(SignInError::OtherBrowser);
        }
        let client = self.client().await?;
        self.advance(LinkStage::Used).await?;
        let connected = match client.redeem_code(&request, query).await {
            Ok(token) => self.store_account(&token).await,
            Err(OAuthError::Refused { code, .. }) if code == "access_denied" => {
                self.link.cancel_task(&self.engine).await;
                return Err(SignInError::Denied);
            }
            Err(error) => Err(error.into()),
        };
        match &connected {
            Ok(()) => self.provider.resume_tasks(&self.engine, self.link, may_call).await,
            // The task then gives its caller a new link.
            Err(_) => self.link.continue_task(&self.engine, "The sign-in failed.").await,
        }
        connected
    }

    async fn client(&self) -> Result<InteractiveClient, OAuthError> {
        let ProviderSettings { issuer, params, connector, .. } = &*self.provider.settings;
        issuer.interactive(connector, params).await
    }

    /// Of two requests that try to take a link to its next stage, only one does.
    async fn advance(&mut self, stage: LinkStage) -> Result<(), SignInError> {
        self.link.stage = stage;
        let document = self.provider.link_document(&self.id, &self.link, self.version);
        let is_stored = self.engine.store().put_documents(vec![document], Vec::new()).await?;
        is_stored.then_some(()).ok_or(SignInError::Gone)
    }

    async fn store_account(&self, token: &IssuedToken) -> Result<(), SignInError> {
        let ConsentRequest { caller, issuer, scopes, .. } = self.request.clone();
        let (provider, store) = (&self.provider, self.engine.store());
        let key = provider.account_key(&caller);
        let account = Account {
            caller,
            agent: provider.agent.to_string(),
            issuer,
            scopes,
            connected_at: Timestamp::now(),
            state: AccountState::Connected,
            provider: provider.id.clone(),
            tokens: Some(provider.settings.keys.encrypt(&key, token)),
            refreshing_until: None,
        };
        let audit = match provider.is_audited {
            true => account.audit_line("ConnectAccount", &self.link.task_id),
            false => Vec::new(),
        };
        loop {
            let previous = store.document(&key).await?.map_or(0, |stored| stored.version);
            if store.put_documents(vec![account.document(&key, previous)], audit.clone()).await? {
                return Ok(());
            }
        }
    }
}

/// The link in `document`, unless it has expired.
pub(crate) fn stored_link(document: &StoredDocument) -> Option<StoredLink> {
    serde_json::from_str(&document.json).ok().filter(|_| document.expires > Timestamp::now())
}
