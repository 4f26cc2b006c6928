//! One call of a checkout's skill: negotiating, finding the caller's checkout, and asking the merchant.

use std::sync::Arc;

use duta_engine::ext::*;
use duta_engine::{Failure, Outcome};
use duta_net::Request;
use duta_pay::ucp::CheckoutMandates;
use duta_skills::CallContext;
use duta_types::ExactJson;
use duta_ucp::{AGENT_HEADER, Negotiated, Operation, agent_header};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName};
use serde_json::{Map, Value};
use url::Url;

use super::merchant::{CheckoutService, MerchantError};
use super::outcome::{CallError, not_negotiated};
use super::session::{Session, Sessions};
use super::{SharedCheckout, platforms};
use crate::uuid::derived_id;

/// A call whose platform is known.
pub(super) struct CheckoutCall<'a> {
    pub(super) shared: &'a SharedCheckout,
    pub(super) service: &'a CheckoutService,
    pub(super) context: &'a CallContext,
    pub(super) sessions: Sessions<'a>,
    pub(super) operation: Operation,
    pub(super) input: &'a ExactJson,
    pub(super) negotiated: &'a Negotiated,
    platform: &'a Url,
}

pub(super) async fn run(
    shared: Arc<SharedCheckout>,
    operation: Operation,
    input: ExactJson,
    mut context: CallContext,
) -> Result<Outcome, Failure> {
    let Some(service) = shared.merchant.service() else {
        return Err(Failure::new("The merchant is not answering yet.").without_effect(true));
    };
    let negotiation = async {
        let url = platforms::profile_url(
            input.value["meta"]["ucp-agent"]["profile"].as_str().unwrap_or_default(),
        )?;
        Ok((shared.platforms.negotiate(&service.profile, &url).await?, url))
    };
    let (negotiated, platform) = match negotiation.await {
        Ok(found) => found,
        Err(error) => return not_negotiated(&error, &service, &context),
    };
    let span = context.turn.start_client_span(operation.name());
    let call = CheckoutCall {
        shared: &shared,
        service: &service,
        context: &context,
        sessions: Sessions::of(&context.turn),
        operation,
        input: &input,
        negotiated: &negotiated,
        platform: &platform,
    };
    span.end(call.outcome(call.perform().await).await)
}

impl CheckoutCall<'_> {
    /// Returns the merchant's response, as the caller is to get it.
    async fn perform(&self) -> Result<Value, CallError> {
        let mandates = self.shared.merchant.mandates.as_ref();
        let wants_mandates =
            mandates.is_some_and(|it| it.are_required() || self.negotiated.has_ap2());
        if self.operation == Operation::Create {
            let response = self.forward(None).await?;
            let Some(id) = response["id"].as_str() else { return self.present(response, None) };
            let session = self.sessions.create(id, wants_mandates).await?;
            return self.present(response, mandates.filter(|_| session.needs_mandates));
        }
        let mut session = self.find_session().await?;
        let locks_in =
            |it: &mut Session| wants_mandates && !std::mem::replace(&mut it.needs_mandates, true);
        self.sessions.change(&mut session, locks_in).await?;
        match mandates.filter(|_| session.needs_mandates) {
            Some(mandates) => self.perform_under(mandates, session).await,
            None => self.present(self.forward(Some(&session.id)).await?, None),
        }
    }

    async fn find_session(&self) -> Result<Session, CallError> {
        let id = self.input.value["id"].as_str();
        let fields = [&self.input.value, &self.input.value["checkout"]];
        let mut names = fields.into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        // The conversation's last checkout may not be the one that such a field means.
        if let Some(name) = names.find(|it| id.is_none() && it.to_ascii_lowercase().ends_with("id"))
        {
            let why =
                format!("`{name:.100}` does not name a checkout. Give `id` beside `checkout`.");
            return Err(CallError::recoverable("invalid", &why));
        }
        let why = match id {
            Some(_) => "You have created no checkout with that id.",
            None => {
                "No checkout has been created in this conversation, so give the checkout's `id`."
            }
        };
        self.sessions.find(id).await?.ok_or_else(|| CallError::unrecoverable("not_found", why))
    }

    /// Passes the call on as it is.
    pub(super) async fn forward(&self, id: Option<&str>) -> Result<Value, MerchantError> {
        self.send(self.operation, id, self.input.value.get("checkout")).await
    }

    pub(super) async fn send(
        &self,
        operation: Operation,
        id: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Value, MerchantError> {
        let ((method, verb), mut url) = (operation.route(), self.service.endpoint.clone());
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("checkout-sessions").extend(id).extend(verb);
        }
        let mut body = body.cloned();
        // The REST binding has the id in an update's body too, where the MCP binding forbids it.
        if let (Operation::Update, Some(body)) = (operation, &mut body) {
            body["id"] = id.into();
        }
        let mut request = Request::new(method.parse().expect("it is a method"), url);
        request.is_repeatable = operation == Operation::Get;
        request.body = body.map(|body| self.input.render(&body)).unwrap_or_default().into();
        let request = request.headers(self.headers(operation, id));
        self.shared.merchant.send(&self.context.turn, request).await
    }

    fn headers(&self, operation: Operation, id: Option<&str>) -> HeaderMap {
        let turn = &self.context.turn;
        let writes = operation != Operation::Get;
        let signed_in = Some(turn.caller()).filter(|caller| caller.is_signed_in());
        let headers = [
            (ACCEPT, Some("application/json".to_owned())),
            (CONTENT_TYPE, writes.then(|| "application/json".to_owned())),
            (HeaderName::from_static(AGENT_HEADER), Some(agent_header(self.platform))),
            (
                HeaderName::from_static("request-id"),
                Some(derived_id([turn.task_id(), operation.name()])),
            ),
            (HeaderName::from_static("idempotency-key"), writes.then(|| self.idempotency_key(id))),
            (
                HeaderName::from_static("duta-caller"),
                signed_in.map(|caller| caller.name().to_owned()),
            ),
            (HeaderName::from_static("traceparent"), Some(turn.traceparent())),
        ];
        headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?.try_into().ok()?)))
            .collect()
    }

    /// The merchant answers a repeated key with its first response, so one caller's key must never be
    /// another's. Callers who cannot be told apart differ only by the checkouts that they know.
    fn idempotency_key(&self, id: Option<&str>) -> String {
        let turn = &self.context.turn;
        let stated = self.input.value["meta"]["idempotency-key"].as_str();
        match stated.filter(|_| id.is_some() || !turn.caller().is_shared()) {
            Some(key) => derived_id([
                turn.agent_name(),
                turn.caller().name(),
                self.operation.name(),
                id.unwrap_or_default(),
                key,
            ]),
            None => turn.idempotency_key(),
        }
    }

    /// Leaves out the hidden fields, states the negotiated capabilities, and signs a checkout if it is
    /// under `mandates`. One that the merchant has signed keeps the capabilities that it states.
    pub(super) fn present(
        &self,
        response: Value,
        mandates: Option<&CheckoutMandates>,
    ) -> Result<Value, CallError> {
        let mut response = self.without_hidden(response)?;
        if response["ucp"].is_object() && response["ap2"].is_null() {
            response["ucp"]["capabilities"] = self.negotiated.to_json();
        }
        mandates.filter(|_| response["id"].is_string()).inspect(|it| it.sign(&mut response));
        Ok(response)
    }
}
