//! From a decoded request to the engine, the same way for every binding.

use duta_engine::{Call, Caller, Streamed, Until};
use duta_types::{Error, Request, Response, Version};

use crate::binding::Exchange;

pub(crate) enum Answer {
    Whole(Response),
    Stream(Streamed),
}

pub(crate) async fn dispatch(
    exchange: Exchange<'_>,
    caller: Caller,
    mut request: Request,
    version: Version,
) -> Result<Answer, Error> {
    request.validate()?;
    let tenant = Some(request.tenant_mut().as_str()).filter(|tenant| !tenant.is_empty());
    if let (Some(path), Some(tenant)) = (exchange.agent, tenant)
        && path != tenant
    {
        return Err(Error::field("tenant", format!("is {tenant:?}, but the path names {path:?}")));
    }
    let (agent, _) = exchange.site.agent(exchange.agent.or(tenant))?;
    let (engine, call) = (exchange.engine, &Call { agent: agent.clone(), caller });
    let operation = request.operation();
    Ok(match request {
        Request::CreatePushConfig(_)
        | Request::GetPushConfig(_)
        | Request::ListPushConfigs(_)
        | Request::DeletePushConfig(_)
        | Request::GetExtendedAgentCard(_) => return Err(operation.unsupported()),
        Request::SendMessage(send) => Answer::Whole(Response::Sent(engine.send(call, send).await?)),
        Request::SendStreamingMessage(send) => Answer::Stream(engine.stream(call, send).await?),
        Request::GetTask(get) => Answer::Whole(Response::Task(engine.get(call, get).await?)),
        Request::ListTasks(list) => Answer::Whole(Response::Tasks(engine.list(call, list).await?)),
        Request::CancelTask(cancel) => {
            Answer::Whole(Response::Task(engine.cancel(call, cancel).await?))
        }
        Request::SubscribeToTask(subscribe) => {
            // 0.3 marks the end of a turn as `final`, and its clients read no further.
            let (after, until) = match version {
                Version::V0_3 => (None, Until::TurnEnds),
                _ => (exchange.last_event_id()?, Until::TaskEnds),
            };
            Answer::Stream(Streamed::Task(
                engine.subscribe(call, &subscribe.id, after, until).await?,
            ))
        }
    })
}
