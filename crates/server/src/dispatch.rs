//! From a decoded request to the engine, the same way for every binding.

use duta_engine::{Call, Caller, Streamed, Until};
use duta_types::{Error, Request, Response, Version};
use futures_util::TryFutureExt;

use crate::binding::{Exchange, Place};
use crate::card::Cards;

pub(crate) enum Answer {
    Whole(Response),
    Stream(Streamed),
}

pub(crate) fn dispatch(
    exchange: Exchange<'_>,
    caller: Caller,
    request: Request,
    version: Version,
) -> impl Future<Output = Result<Answer, Error>> {
    exchange.report.lock().asking(&request);
    // Boxed, or each future on its way would have room for it.
    extend(exchange, caller, request.into(), version)
        .inspect_err(move |error| exchange.refused(error))
}

/// Performs the request on its agent, under that agent's extensions.
async fn extend(
    exchange: Exchange<'_>,
    caller: Caller,
    mut request: Box<Request>,
    version: Version,
) -> Result<Answer, Error> {
    request.validate()?;
    let tenant = Some(request.tenant_mut().as_str()).filter(|tenant| !tenant.is_empty());
    if let (Some(path), Some(tenant)) = (exchange.agent, tenant)
        && path != tenant
    {
        return Err(Error::field("tenant", format!("is {tenant:?}, but the path names {path:?}")));
    }
    let (agent, cards) = exchange.site.agent(exchange.agent.or(tenant))?;
    let active = cards.extensions.activated_by(&exchange.head.headers);
    let (trace, arrival) = {
        let mut report = exchange.report.lock();
        report.agent = Some(agent.clone());
        (report.trace.clone(), report.arrival())
    };
    let extensions = active.uris();
    let idempotency_key = exchange.idempotency_key.map(Into::into);
    let call =
        Call { agent: agent.clone(), caller, version, extensions, trace, arrival, idempotency_key };
    call.extensions.iter().for_each(|uri| exchange.activate(uri));
    if let Request::SendMessage(send) | Request::SendStreamingMessage(send) = &mut *request {
        cards.extensions.require(&exchange.head.headers)?;
        active.on_message(send, &call.caller)?;
        cards.modes.iter().try_for_each(|modes| modes.check(send))?;
    }
    match perform(exchange, &call, &cards, request).await? {
        Answer::Whole(response) => active.on_response(response).map(Answer::Whole),
        Answer::Stream(stream) => Ok(Answer::Stream(match active.on_stream(stream)? {
            Streamed::Task(events) => Streamed::Task(events.cut_by(
                exchange.site.authenticator.when_credential_ends(exchange.head, call.caller),
            )),
            message => message,
        })),
    }
}

async fn perform(
    exchange: Exchange<'_>,
    call: &Call,
    cards: &Cards,
    request: Box<Request>,
) -> Result<Answer, Error> {
    let Exchange { site, engine, head, peer, .. } = exchange;
    Ok(Answer::Whole(match *request {
        Request::SendMessage(send) => Response::Sent(engine.send(call, send.into()).await?),
        Request::SendStreamingMessage(send) => {
            return engine.stream(call, send.into()).await.map(Answer::Stream);
        }
        Request::GetTask(get) => Response::Task(engine.get(call, get).await?),
        Request::ListTasks(list) => Response::Tasks(engine.list(call, list).await?),
        Request::CancelTask(cancel) => Response::Task(Box::pin(engine.cancel(call, cancel)).await?),
        Request::SubscribeToTask(subscribe) => {
            // 0.3 marks the end of a turn as `final`, and its clients read no further.
            let (after, until) = match call.version {
                Version::V0_3 => (None, Until::TurnEnds),
                _ => (exchange.last_event_id()?, Until::TaskEnds),
            };
            let events = engine.subscribe(call, &subscribe.id, after, until).await?;
            return Ok(Answer::Stream(Streamed::Task(events)));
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
            let at_root = exchange.agent.is_none() && site.is_root(&call.agent);
            let place = Place {
                base: &site.url(head, peer)?,
                name: &call.agent,
                at_root,
                grpc_as_url: false,
            };
            Response::Card(cards.extended(place, call, &exchange.keys.keyring())?.into())
        }
    }))
}
