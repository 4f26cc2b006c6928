//! One version of a source's credentials, and the credential that it makes for each caller.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Caller, caller_name, state_key};
use duta_oauth::Delegation;
use duta_skills::{LoadContext, SourceError, redaction};
use duta_trust::secrets::{Redactor, Secrets};
use duta_trust::{CallExpression, CallExpressionExt};
use hashlink::LruCache;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::call::CallTokens;
use super::oauth::CallingAs;
use super::settings::{header_map, header_name};
use super::{
    CallCredential, CallerCredential, CredentialError, CredentialSettings, CredentialTarget,
};
use crate::secrets::SecretPlaces;

/// How many callers' credentials are kept ready. Making one again costs a regex, or a token exchange.
const KEPT_CREDENTIALS: usize = 10_000;

pub(super) struct CredentialSet {
    pub(super) settings: CredentialSettings,
    pub(super) calling_as: Option<CallingAs>,
    /// For the requests that are made for no caller, and for every caller if none has its own.
    pub(super) shared: Arc<CallCredential>,
    pub(super) is_per_caller: bool,
    callers: Option<HashMap<String, ListedCaller>>,
    caller_headers: Vec<(HeaderName, CallExpression)>,
    variables: Arc<BTreeMap<String, String>>,
    made: Mutex<LruCache<String, Arc<CallCredential>>>,
}

#[derive(Clone)]
struct ListedCaller {
    written: CallerCredential,
    headers: HeaderMap,
}

impl CredentialSet {
    /// `calling_as` is the grant of `settings`, and `redactor` hides the secrets that all calls share.
    pub(super) fn new(
        settings: &CredentialSettings,
        calling_as: Option<CallingAs>,
        redactor: Arc<Redactor>,
        target: &CredentialTarget,
        context: &LoadContext,
    ) -> Result<Self, SourceError> {
        let tokens = match &calling_as {
            Some(CallingAs::Itself(tokens)) => Some(CallTokens::Issued(Arc::clone(tokens))),
            _ => None,
        };
        let shared = CallCredential {
            headers: header_map(&settings.headers, None)?,
            environment: BTreeMap::new(),
            tokens: tokens.map(|tokens| tokens.hidden_by(&redactor)),
            redactor,
            connector: target.connector.clone(),
        };
        let computed = settings.caller_headers.iter();
        let computed = computed.map(|(name, value)| Ok((header_name(name, None)?, value.clone())));
        Ok(Self {
            calling_as,
            shared: Arc::new(shared),
            is_per_caller: settings.is_per_caller(),
            callers: settings.callers.as_ref().map(listed_callers).transpose()?,
            caller_headers: computed.collect::<Result<_, SourceError>>()?,
            variables: Arc::clone(&context.variables),
            made: Mutex::new(LruCache::new(KEPT_CREDENTIALS)),
            settings: settings.clone(),
        })
    }

    pub(super) fn without_callers(&self, names: &[String]) -> Self {
        let mut callers = self.callers.clone();
        for name in names {
            callers.as_mut().map(|all| all.remove(&without_issuers_slash(&caller_name(name))));
        }
        Self {
            callers,
            made: Mutex::new(LruCache::new(KEPT_CREDENTIALS)),
            settings: self.settings.clone(),
            calling_as: self.calling_as.clone(),
            shared: Arc::clone(&self.shared),
            is_per_caller: self.is_per_caller,
            caller_headers: self.caller_headers.clone(),
            variables: Arc::clone(&self.variables),
        }
    }

    /// The credential of `caller`. The values of `key_headers` are secrets, whatever they look like.
    pub(super) fn of(
        &self,
        caller: &Caller,
        key_headers: &[HeaderName],
    ) -> Result<Arc<CallCredential>, CredentialError> {
        let key = self.cache_key(caller);
        if let Some(made) = self.made.lock().get(&key) {
            return Ok(Arc::clone(made));
        }
        let made = Arc::new(self.make(caller, key_headers)?);
        self.made.lock().insert(key, Arc::clone(&made));
        Ok(made)
    }

    /// Stands for all that a caller's credential is made from.
    fn cache_key(&self, caller: &Caller) -> String {
        let exchanges = matches!(self.calling_as, Some(CallingAs::Caller(_)));
        if !exchanges && self.caller_headers.is_empty() {
            return caller.name().to_owned();
        }
        let token = caller.token().filter(|_| exchanges).map_or("", |it| it.expose_secret());
        state_key(&[caller.name(), &grants_of(caller), token])
    }

    fn make(
        &self,
        caller: &Caller,
        key_headers: &[HeaderName],
    ) -> Result<CallCredential, CredentialError> {
        if caller.is_shared() {
            return Err(CredentialError::SharedCaller);
        }
        let listed = self.callers.as_ref().map(|callers| {
            let unlisted = || CredentialError::NotListed(caller.name().to_owned());
            callers.get(&without_issuers_slash(caller.name())).ok_or_else(unlisted)
        });
        let listed = listed.transpose()?;
        let mut own = self.computed_headers(caller)?;
        own.extend(listed.map(|it| it.headers.clone()).unwrap_or_default());
        let tokens = match &self.calling_as {
            _ if own.contains_key(AUTHORIZATION) => None,
            Some(CallingAs::Itself(tokens)) => Some(CallTokens::Issued(Arc::clone(tokens))),
            Some(CallingAs::Caller(delegation)) => Some(exchanged_tokens(delegation, caller)?),
            Some(CallingAs::Account(provider)) => {
                Some(CallTokens::Account(provider.clone(), caller.name().to_owned()))
            }
            None => None,
        };
        let mut headers = self.shared.headers.clone();
        headers.extend(own);
        if tokens.is_some() {
            headers.remove(AUTHORIZATION);
        }
        let written = listed.map(|it| it.written.clone()).unwrap_or_default();
        let redactor = self.shared.redactor.fork();
        let named = written.headers.iter().cloned().chain(written.environment.clone()).collect();
        redactor.extend(&secrets_among(named, key_headers, &self.variables));
        let redactor = redaction::register(redactor);
        Ok(CallCredential {
            headers,
            environment: written.environment,
            tokens: tokens.map(|tokens| tokens.hidden_by(&redactor)),
            redactor,
            connector: self.shared.connector.clone(),
        })
    }

    fn computed_headers(&self, caller: &Caller) -> Result<HeaderMap, CredentialError> {
        let variables = caller.rule_variables("", Value::Null);
        let computed = self.caller_headers.iter().map(|(name, expression)| {
            let value = expression.value(&variables).map_err(|error| error.to_string());
            let value = value.and_then(header_value).map_err(|reason| {
                let (caller, header) = (caller.name(), name.as_str());
                tracing::warn!(?caller, header, ?reason, "`caller_headers` gave no value");
                CredentialError::NoUser
            })?;
            Ok((name.clone(), value))
        });
        computed.collect()
    }
}

/// The scopes and the actors of `caller`, as one text.
pub(crate) fn grants_of(caller: &Caller) -> String {
    serde_json::json!([caller.scopes(), caller.actors()]).to_string()
}

/// The secrets among headers and variables that are `named` so.
pub(super) fn secrets_among(
    named: Vec<(String, String)>,
    key_headers: &[HeaderName],
    variables: &BTreeMap<String, String>,
) -> Secrets {
    let is_key = |name: &str| key_headers.iter().any(|key| key == name);
    let known = named.iter().filter(|(name, _)| is_key(name)).map(|(_, value)| value.clone());
    SecretPlaces { known: known.collect(), named, ..SecretPlaces::default() }.find(variables)
}

fn listed_callers(
    callers: &BTreeMap<String, CallerCredential>,
) -> Result<HashMap<String, ListedCaller>, SourceError> {
    let mut listed = HashMap::new();
    for (name, written) in callers {
        let headers = header_map(&written.headers, Some(name))?;
        let caller = ListedCaller { written: written.clone(), headers };
        if listed.insert(without_issuers_slash(&caller_name(name)), caller).is_some() {
            return Err(SourceError::Setting(format!("`callers` names `{name}` twice")));
        }
    }
    Ok(listed)
}

/// Issuers differ on a trailing slash, and operators cannot be expected to know which has one.
fn without_issuers_slash(caller: &str) -> String {
    match caller.split_once('#') {
        Some((issuer, subject)) => format!("{}#{subject}", issuer.trim_end_matches('/')),
        None => caller.to_owned(),
    }
}

/// An API takes an empty header for none, and would then act as the service itself. It also drops
/// the spaces around a value, which would let " admin" pass for "admin".
fn header_value(value: Value) -> Result<HeaderValue, String> {
    let text = match value {
        Value::String(text) => text,
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => return Err("it is not a text, a number or a boolean".to_owned()),
    };
    let is_plain = !text.is_empty() && text.trim() == text && !text.contains(char::is_control);
    let header = HeaderValue::from_bytes(text.as_bytes()).ok().filter(|_| is_plain);
    let mut header =
        header.ok_or("it is empty, or has a control character or a space at an end")?;
    header.set_sensitive(true);
    Ok(header)
}

fn exchanged_tokens(
    delegation: &Arc<Delegation>,
    caller: &Caller,
) -> Result<CallTokens, CredentialError> {
    let issuer = caller.name().split_once('#').map(|(issuer, _)| issuer);
    if !issuer.is_some_and(|issuer| delegation.trades_with(issuer)) {
        return Err(CredentialError::OtherSignIn);
    }
    let token = caller.token().ok_or(CredentialError::TokenGone)?;
    delegation
        .tokens(token, caller.scopes())
        .map(CallTokens::Issued)
        .ok_or(CredentialError::NoScope)
}
