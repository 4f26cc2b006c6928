//! Passes a decoded request to the engine, in the same way for every binding.

use bytes::Bytes;
use duta_engine::ext::*;
use duta_engine::{AgentCall, Caller, StreamEnd, StreamReply, TaskRead};
use duta_types::mcp::ROUND;
use duta_types::{Error, ErrorKind, Generation, GetTaskRequest, Request, Response, Version};
use futures_util::TryFutureExt;

use crate::admission::Lane;
use crate::binding::{Encoding, Exchange};
use crate::card::{AgentCards, AgentLocation};
use crate::headers::header;

pub(crate) enum CallOutput {
    Whole(Response),
    /// A large task in the exchange's encoding, which other readers may share.
    Encoded(Bytes),
    Stream(StreamReply),
}

pub(crate) fn dispatch(
    exchange: Exchange<'_>,
    caller: Caller,
    request: impl Into<Box<Request>>,
    version: Version,
) -> impl Future<Output = Result<CallOutput, Error>> {
    // The request is boxed, or each future on its way would have room for it.
    let request = request.into();
    exchange.report.lock().set_request(&request);
    dispatch_with_extensions(exchange, caller, request, version)
        .inspect_err(move |error| exchange.refused(error))
}

/// Performs the request on its agent, under that agent's extensions.
async fn dispatch_with_extensions(
    exchange: Exchange<'_>,
    caller: Caller,
    mut request: Box<Request>,
    version: Version,
) -> Result<CallOutput, Error> {
    request.restrict_to(version);
    request.validate()?;
    let refusal = wait_to_start(exchange, &caller, &request).await?;
    let tenant = Some(request.tenant_mut().as_str()).filter(|tenant| !tenant.is_empty());
    if let (Some(path), Some(tenant)) = (exchange.agent, tenant)
        && path != tenant
    {
        return Err(Error::field("tenant", format!("is {tenant:?}, but the path names {path:?}")));
    }
    let (agent, cards) = exchange.state.agent(exchange.agent.or(tenant))?;
    let active = cards.extensions.activated_by(&exchange.head.headers);
    let (trace, request_trace, reservation, skill) = {
        let mut report = exchange.report.lock();
        report.agent = Some(agent.clone());
        let memory = report.admission.as_ref().map(|admission| admission.memory.clone());
        (report.trace.clone(), report.request_trace(), memory, report.skill.clone())
    };
    let extensions = active.uris();
    let idempotency_key = exchange.idempotency_key.map(Into::into);
    let mut call = AgentCall {
        agent: agent.clone(),
        caller,
        operator: exchange.operator.map(Into::into),
        version,
        extensions,
        trace,
        request_trace,
        idempotency_key,
        expected_messages: None,
        reservation,
        refusal,
        skill: Some(skill),
    };
    call.extensions.iter().for_each(|uri| exchange.activate(uri));
    if let Request::SendMessage(send) | Request::SendStreamingMessage(send) = &mut *request {
        cards.extensions.require(&exchange.head.headers)?;
        active.on_message(send, &call.caller)?;
        if cards.ucp.is_some() {
            let platform = header(exchange.head, duta_ucp::AGENT_HEADER);
            duta_ucp::read_action(&mut send.message, platform.as_deref())?;
        }
        cards.modes.iter().try_for_each(|modes| modes.check(send))?;
        if !send.message.task_id.is_empty() {
            // No task has had zero messages, so a round that is not a number matches no task.
            call.expected_messages =
                send.metadata.remove(ROUND).map(|round| round.to().unwrap_or(0));
        }
    }
    // An extension may change a task for this caller alone.
    let exchange =
        Exchange { encoding: exchange.encoding.filter(|_| !active.has_hooks()), ..exchange };
    let is_read = matches!(
        *request,
        Request::GetTask(_) | Request::ListTasks(_) | Request::GetExtendedAgentCard(_)
    );
    if let Request::GetTask(GetTaskRequest { id, current_generation: Some(seen), .. }) = &*request {
        Box::pin(long_poll(exchange, &call, id, *seen)).await?;
    }
    let output = perform(exchange, &call, &cards, request).await?;
    // Many reads may be under way at once, and none is counted before its reply is.
    if is_read && !matches!(output, CallOutput::Encoded(_)) {
        exchange.check_unread_replies(&call.caller)?;
    }
    match output {
        CallOutput::Encoded(task) => Ok(CallOutput::Encoded(task)),
        CallOutput::Whole(response) => active.on_response(response).map(CallOutput::Whole),
        CallOutput::Stream(stream) => Ok(CallOutput::Stream(match active.on_stream(stream)? {
            StreamReply::Task(events) => StreamReply::Task(events.abort_on(
                exchange.state.authenticator.when_credential_ends(exchange.head, call.caller),
            )),
            message => message,
        })),
    }
}

/// Waits for the call's turn, or refuses it. A message that may be a repeat is let through with its
/// refusal, which the engine gives if the message is new.
async fn wait_to_start(
    exchange: Exchange<'_>,
    caller: &Caller,
    request: &Request,
) -> Result<Option<Error>, Error> {
    let shedder = &exchange.state.shared.load_shedder;
    let is_message = matches!(request, Request::SendMessage(_) | Request::SendStreamingMessage(_));
    if !is_message && !matches!(request, Request::SubscribeToTask(_)) {
        return shedder.start(caller.owner(), Lane::Reserve).await.map(|()| None);
    }
    let on_reserve = exchange.report.lock().admission.as_ref().and_then(|it| it.refusal.clone());
    let refusal = match on_reserve {
        Some(refusal) => Some(refusal),
        None => shedder.start(caller.owner(), Lane::Work).await.err(),
    };
    match refusal {
        Some(refusal) if !(is_message && shedder.checks_for_repeat(caller)) => Err(refusal),
        refusal => Ok(refusal),
    }
}

/// Waits a while for a task to pass the generation `seen`, unless the server is overloaded.
async fn long_poll(
    exchange: Exchange<'_>,
    call: &AgentCall,
    id: &str,
    seen: Generation,
) -> Result<(), Error> {
    if exchange.report.lock().admission.as_ref().is_some_and(|it| it.refusal.is_some()) {
        return Ok(());
    }
    let signed_out =
        exchange.state.authenticator.when_credential_ends(exchange.head, call.caller.clone());
    tokio::select! {
        changed = exchange.engine.wait_for_change(call, id, seen) => changed,
        error = signed_out => Err(error),
    }
}

async fn perform(
    exchange: Exchange<'_>,
    call: &AgentCall,
    cards: &AgentCards,
    request: Box<Request>,
) -> Result<CallOutput, Error> {
    let Exchange { state, engine, head, peer, .. } = exchange;
    Ok(CallOutput::Whole(match *request {
        Request::SendMessage(send) => Response::Sent(engine.send(call, send.into()).await?),
        Request::SendStreamingMessage(send) => {
            return engine.stream(call, send.into()).await.map(CallOutput::Stream);
        }
        Request::GetTask(get) if let Some(Encoding { name, write }) = exchange.encoding => {
            let encode = |task| write(Response::Task(task), call.version);
            match engine.get_shared(call, get, name, encode).await? {
                TaskRead::Own(task) => Response::Task(*task),
                TaskRead::Shared(encoded) => return Ok(CallOutput::Encoded(encoded)),
            }
        }
        Request::GetTask(get) => Response::Task(engine.get(call, get).await?),
        Request::ListTasks(list) => Response::Tasks(engine.list(call, list).await?),
        Request::CancelTask(cancel) => Response::Task(Box::pin(engine.cancel(call, cancel)).await?),
        Request::SubscribeToTask(subscribe) if let Some(seen) = subscribe.last_seen_generation => {
            let events = Box::pin(engine.resume(call, &subscribe.id, seen)).await?;
            return Ok(CallOutput::Stream(StreamReply::Task(events)));
        }
        Request::SubscribeToTask(subscribe) => {
            // 0.3 marks the end of a turn as `final`, and its clients read no further.
            let (after, until) = match call.version {
                Version::V0_3 => (None, StreamEnd::TurnEnds),
                _ => (exchange.last_event_id()?, StreamEnd::TaskEnds),
            };
            let events = engine.subscribe(call, &subscribe.id, after, until).await?;
            return Ok(CallOutput::Stream(StreamReply::Task(events)));
        }
        Request::CreatePushConfig(config) => {
            Response::PushConfig(Box::pin(engine.create_webhook(call, config)).await?)
        }
        Request::GetPushConfig(get) => Response::PushConfig(engine.get_webhook(call, get).await?),
        Request::ListPushConfigs(list) => {
            Response::PushConfigs(engine.list_webhooks(call, list).await?)
        }
        Request::DeletePushConfig(delete) => {
            engine.delete_webhook(call, delete).await?;
            Response::Empty {}
        }
        Request::GetExtendedAgentCard(_) => {
            let at_root = exchange.agent.is_none() && state.is_root(&call.agent);
            let base = &state.url(head, peer)?;
            let location = AgentLocation { base, name: &call.agent, at_root, grpc_as_url: false };
            Response::Card(cards.extended(location, call, &exchange.keys.keyring())?.into())
        }
    }))
}

/// For a binding that was given another kind of [`CallOutput`] than its request has.
pub(crate) fn unexpected() -> Error {
    Error::new(ErrorKind::Internal, "the engine gave an answer of the wrong kind")
}
