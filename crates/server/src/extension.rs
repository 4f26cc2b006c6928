//! Extensions: which of an agent's a request activates, and the hook for writing one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use duta_engine::{Caller, Streamed};
use duta_types::{
    AgentExtension, Error, ErrorKind, Response, SendMessageRequest, SendMessageResponse,
    StreamResponse, Task,
};
use http::HeaderMap;

/// The header of 1.0, and that of 0.3. Either is read in both.
pub(crate) const HEADERS: [&str; 2] = ["a2a-extensions", "x-a2a-extensions"];

/// An extension of the protocol that works around any agent.
///
/// It acts only on calls that name its URI in `A2A-Extensions`, and the reply names it back.
pub trait Extension: Send + Sync + 'static {
    /// Its entry on the card. If that is `required`, a message that does not activate it is refused.
    fn declare(&self) -> AgentExtension;

    /// Checks or changes a message, before the agent sees it and before anything is stored.
    fn on_message(&self, request: &mut SendMessageRequest, caller: &Caller) -> Result<(), Error> {
        let _ = (request, caller);
        Ok(())
    }

    /// Changes a task, message or update on its way to the caller. What is stored stays as it is,
    /// and so does what webhooks carry. It must leave `event` the same variant.
    fn on_event(&self, event: &mut StreamResponse) {
        let _ = event;
    }
}

#[derive(Clone)]
struct Declared {
    uri: Arc<str>,
    required: bool,
    hook: Option<Arc<dyn Extension>>,
}

/// Some of an agent's extensions: all that it declares, or those that a call has activated.
#[derive(Clone, Default)]
pub(crate) struct Extensions(Vec<Declared>);

impl Extensions {
    /// Those in `on_card`, of which `hooks` implement some and the agent itself the rest.
    pub(crate) fn new(on_card: &[AgentExtension], hooks: &[Arc<dyn Extension>]) -> Self {
        let declared = |entry: &AgentExtension| Declared {
            uri: entry.uri.as_str().into(),
            required: entry.required,
            hook: hooks.iter().find(|hook| hook.declare().uri == entry.uri).cloned(),
        };
        Self(on_card.iter().map(declared).collect())
    }

    /// Those that `headers` ask for. A URI that is not declared is passed over (§4.6.3).
    pub(crate) fn activated_by(&self, headers: &HeaderMap) -> Self {
        Self(self.0.iter().filter(|one| is_requested(headers, &one.uri)).cloned().collect())
    }

    pub(crate) fn uris(&self) -> Vec<Arc<str>> {
        self.0.iter().map(|one| Arc::clone(&one.uri)).collect()
    }

    /// Refuses a message that lacks a required one. A task can be read or canceled without.
    pub(crate) fn require(&self, headers: &HeaderMap) -> Result<(), Error> {
        match self.0.iter().find(|one| one.required && !is_requested(headers, &one.uri)) {
            Some(Declared { uri, .. }) => Err(Error::new(
                ErrorKind::ExtensionSupportRequired,
                format!(
                    "this agent requires an extension: send the header `A2A-Extensions: {uri}`"
                ),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn on_message(
        &self,
        request: &mut SendMessageRequest,
        caller: &Caller,
    ) -> Result<(), Error> {
        self.hooks().try_for_each(|hook| contained(|| hook.on_message(request, caller))?)
    }

    pub(crate) fn on_response(&self, response: Response) -> Result<Response, Error> {
        if self.hooks().next().is_none() {
            return Ok(response);
        }
        let task = |task: Task| match self.amended(StreamResponse::Task(task))? {
            StreamResponse::Task(task) => Ok(task),
            _ => Err(failed()),
        };
        Ok(match response {
            Response::Sent(SendMessageResponse::Task(sent)) => {
                Response::Sent(SendMessageResponse::Task(task(sent)?))
            }
            Response::Sent(message) => match self.amended(message.into())? {
                StreamResponse::Message(sent) => Response::Sent(SendMessageResponse::Message(sent)),
                _ => return Err(failed()),
            },
            Response::Task(read) => Response::Task(task(read)?),
            Response::Tasks(mut page) => {
                page.tasks = page.tasks.into_iter().map(task).collect::<Result<_, _>>()?;
                Response::Tasks(page)
            }
            other => other,
        })
    }

    pub(crate) fn on_stream(self, stream: Streamed) -> Result<Streamed, Error> {
        match stream {
            _ if self.hooks().next().is_none() => Ok(stream),
            Streamed::Message(message) => match self.amended(StreamResponse::Message(message))? {
                StreamResponse::Message(message) => Ok(Streamed::Message(message)),
                _ => Err(failed()),
            },
            Streamed::Task(events) => Ok(Streamed::Task(events.map(move |one| self.amended(one)))),
        }
    }

    fn amended(&self, mut event: StreamResponse) -> Result<StreamResponse, Error> {
        self.hooks().try_for_each(|hook| contained(|| hook.on_event(&mut event)))?;
        Ok(event)
    }

    fn hooks(&self) -> impl Iterator<Item = &dyn Extension> {
        self.0.iter().filter_map(|one| one.hook.as_deref())
    }
}

pub(crate) fn is_requested(headers: &HeaderMap, uri: &str) -> bool {
    let lines = HEADERS.into_iter().flat_map(|name| headers.get_all(name));
    let mut named = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    named.any(|one| one.trim_ascii() == uri.as_bytes())
}

fn contained<T>(hook: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(hook)).map_err(|_| failed())
}

fn failed() -> Error {
    Error::new(ErrorKind::Internal, "an extension failed")
}
