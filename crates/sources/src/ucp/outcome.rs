//! How a call on a checkout ends.
//!
//! UCP gives what the business says as a result, even where that is a refusal. Only a call that got no
//! such answer fails.

use duta_engine::ext::*;
use duta_engine::{Failure, Outcome};
use duta_skills::{CallContext, result};
use duta_types::mcp::{ERROR, TOOL_CALL};
use duta_types::{Json, JsonExt, Part, TaskState};
use duta_ucp::{CHECKOUT_KEY, NegotiationError, Operation};
use serde_json::{Value, json};

use super::call::CheckoutCall;
use super::merchant::{CheckoutService, MerchantError};

/// The JSON-RPC code that UCP gives a failure of discovery.
const DISCOVERY_FAILED: i32 = -32001;
/// The one that it gives a request that was turned away.
const REFUSED: i32 = -32000;

/// Why a call has no response of the merchant's.
pub(super) enum CallError {
    /// The call is refused before it reaches the merchant, with this message of UCP's.
    Refused(Value),
    Merchant(MerchantError),
    /// The checkout could not be read, and so the call itself was not sent.
    Unread(MerchantError),
    Failed(Failure),
}

impl CallError {
    pub(super) fn recoverable(code: &str, content: &str) -> Self {
        Self::Refused(message(code, content, "recoverable"))
    }

    pub(super) fn unrecoverable(code: &str, content: &str) -> Self {
        Self::Refused(message(code, content, "unrecoverable"))
    }
}

impl From<MerchantError> for CallError {
    fn from(error: MerchantError) -> Self {
        Self::Merchant(error)
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl CheckoutCall<'_> {
    pub(super) async fn outcome(
        &self,
        response: Result<Value, CallError>,
    ) -> Result<Outcome, Failure> {
        let (error, was_sent) = match response {
            Ok(response) => return result(&response, self.context),
            Err(CallError::Refused(message)) => {
                return refusal(message, self.service, self.context);
            }
            Err(CallError::Failed(failure)) => return Err(failure),
            Err(CallError::Merchant(error)) => (error, self.operation != Operation::Get),
            Err(CallError::Unread(error)) => (error, false),
        };
        let said = match error {
            MerchantError::NoCredential(error) => {
                return self.shared.merchant.credentials.end_turn(error, self.context).await;
            }
            MerchantError::Status { ref body, .. } if !body.is_null() => {
                format!(": {:.1000}", self.context.filter.quote_or_excuse(&body.to_string()))
            }
            _ => String::new(),
        };
        let text = format!("`{}` failed: {error}{said}.", self.context.skill.id);
        if let MerchantError::Status { status, retry_after, .. } = error
            && [409, 429].contains(&status.as_u16())
        {
            let mut data = json!({ "status": status.as_u16() });
            retry_after.inspect(|wait| data["retry_after"] = wait.as_secs().into());
            return Ok(rejection(REFUSED, text, data));
        }
        let is_in_doubt = was_sent && error.may_have_acted();
        let advice = match self.operation {
            _ if !is_in_doubt => "",
            Operation::Create => " The outcome is unknown, so send the very same call again.",
            _ => " The outcome is unknown, so read the checkout before you try again.",
        };
        // UCP has a platform send the same message again, and the merchant know it by its key.
        Err(Failure::new(text + advice).in_doubt(is_in_doubt).without_effect(true))
    }

    pub(super) fn without_hidden(&self, response: Value) -> Result<Value, CallError> {
        let CallContext { filter, skill, is_read_only, .. } = self.context;
        if !filter.hides() {
            return Ok(response);
        }
        let shown = filter.hiding_only().json(response.into());
        let shown = shown.map_err(|error| error.failure(&skill.id, *is_read_only))?;
        Ok(shown.content.to_tree().map_err(Failure::from)?)
    }
}

/// Ends a call whose platform cannot be served. Nothing was sent to the merchant.
pub(super) fn not_negotiated(
    error: &NegotiationError,
    service: &CheckoutService,
    context: &CallContext,
) -> Result<Outcome, Failure> {
    let (code, content) = (error.code(), format!("Nothing was done, since {error}."));
    if *error == NegotiationError::Incompatible {
        return refusal(message(code, &content, "unrecoverable"), service, context);
    }
    let data = json!({ "code": code, "content": content });
    Ok(rejection(DISCOVERY_FAILED, format!("{content} ({code})"), data))
}

/// A rejected task, which over MCP is the error `code`.
fn rejection(code: i32, text: String, data: Value) -> Outcome {
    let for_mcp = json!({ "code": code, "message": text, "data": data });
    let rejected =
        Outcome::entering(TaskState::Rejected).saying([Part::text(text), Part::data(data)]);
    rejected.with_metadata([(ERROR.to_owned(), for_mcp.into())].into()).without_effect(true)
}

fn refusal(
    message: Value,
    service: &CheckoutService,
    context: &CallContext,
) -> Result<Outcome, Failure> {
    let ucp =
        json!({ "version": service.profile.version(), "status": "error", "capabilities": {} });
    result(&json!({ "ucp": ucp, "messages": [message] }), context).map(|it| it.without_effect(true))
}

/// A checkout or an error response, as the caller's binding has it.
fn result(response: &Value, context: &CallContext) -> Result<Outcome, Failure> {
    let CallContext { turn, filter, skill, footer, is_read_only, .. } = context;
    let shown =
        filter.json(response.into()).map_err(|error| error.failure(&skill.id, *is_read_only))?;
    let escalation = match (response["status"].as_str(), response["continue_url"].as_str()) {
        (Some("requires_escalation"), Some(url)) => {
            format!("\n\nThe buyer must go on at {url:.2000}")
        }
        _ => String::new(),
    };
    let data = match turn.message().metadata.contains_key(TOOL_CALL) {
        true => shown.content,
        false => Json::parse(&format!(r#"{{"{CHECKOUT_KEY}":{}}}"#, shown.content))?,
    };
    Ok(result::json(data, turn.task_id(), &format!("{}{escalation}{footer}", shown.note)))
}

fn message(code: &str, content: &str, severity: &str) -> Value {
    json!({ "type": "error", "code": code, "content": content, "severity": severity })
}
