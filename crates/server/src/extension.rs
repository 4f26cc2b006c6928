//! The hook for writing an extension, and the choice of the extensions that a request activates.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use duta_engine::{Caller, StreamReply};
use duta_types::{
    AgentExtension, Error, ErrorKind, Response, SendMessageRequest, SendMessageResponse,
    StreamResponse, Task,
};
use http::HeaderMap;

/// The names of the header in 1.0 and in 0.3. Both names are read in both versions.
pub(crate) const HEADERS: [&str; 2] = ["a2a-extensions", "x-a2a-extensions"];

/// An extension of the protocol that works around any agent.
///
/// It acts only on calls that name its URI in `A2A-Extensions`, and the reply names it back.
pub trait Extension: Send + Sync + 'static {
    /// The extension's entry on the card. If the entry is `required`, a message that does not
    /// activate the extension is refused.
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
struct DeclaredExtension {
    uri: Arc<str>,
    required: bool,
    hook: Option<Arc<dyn Extension>>,
}

/// Some of an agent's extensions: all that it declares, or those that a call has activated.
#[derive(Clone, Default)]
pub(crate) struct Extensions(Vec<DeclaredExtension>);

impl Extensions {
    /// The extensions in `on_card`. `hooks` implement some of them, and the agent itself the rest.
    pub(crate) fn new(on_card: &[AgentExtension], hooks: &[Arc<dyn Extension>]) -> Self {
        let declared = |entry: &AgentExtension| DeclaredExtension {
            uri: entry.uri.as_str().into(),
            required: entry.required,
            hook: hooks.iter().find(|hook| hook.declare().uri == entry.uri).cloned(),
        };
        Self(on_card.iter().map(declared).collect())
    }

    /// The extensions that `headers` ask for. A URI that is not declared is ignored (§4.6.3).
    pub(crate) fn activated_by(&self, headers: &HeaderMap) -> Self {
        Self(self.0.iter().filter(|one| is_requested(headers, &one.uri)).cloned().collect())
    }

    pub(crate) fn uris(&self) -> Vec<Arc<str>> {
        self.0.iter().map(|one| Arc::clone(&one.uri)).collect()
    }

    /// Refuses a message that does not activate a required extension. Reading or canceling a task
    /// needs none.
    pub(crate) fn require(&self, headers: &HeaderMap) -> Result<(), Error> {
        let missing = self.0.iter().find(|one| one.required && !is_requested(headers, &one.uri));
        let Some(DeclaredExtension { uri, .. }) = missing else { return Ok(()) };
        let message =
            format!("this agent requires an extension: send the header `A2A-Extensions: {uri}`");
        Err(Error::new(ErrorKind::ExtensionSupportRequired, message))
    }

    pub(crate) fn on_message(
        &self,
        request: &mut SendMessageRequest,
        caller: &Caller,
    ) -> Result<(), Error> {
        self.hooks().try_for_each(|hook| catch_panic(|| hook.on_message(request, caller))?)
    }

    pub(crate) fn on_response(&self, response: Response) -> Result<Response, Error> {
        if !self.has_hooks() {
            return Ok(response);
        }
        let task = |task: Task| match self.apply_event_hooks(StreamResponse::Task(task))? {
            StreamResponse::Task(task) => Ok(task),
            _ => Err(failed()),
        };
        Ok(match response {
            Response::Sent(SendMessageResponse::Task(sent)) => {
                Response::Sent(SendMessageResponse::Task(task(sent)?))
            }
            Response::Sent(message) => match self.apply_event_hooks(message.into())? {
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

    pub(crate) fn on_stream(self, stream: StreamReply) -> Result<StreamReply, Error> {
        match stream {
            _ if !self.has_hooks() => Ok(stream),
            StreamReply::Message(message) => {
                match self.apply_event_hooks(StreamResponse::Message(message))? {
                    StreamResponse::Message(message) => Ok(StreamReply::Message(message)),
                    _ => Err(failed()),
                }
            }
            StreamReply::Task(events) => {
                Ok(StreamReply::Task(events.map(move |one| self.apply_event_hooks(one))))
            }
        }
    }

    fn apply_event_hooks(&self, mut event: StreamResponse) -> Result<StreamResponse, Error> {
        self.hooks().try_for_each(|hook| catch_panic(|| hook.on_event(&mut event)))?;
        Ok(event)
    }

    /// Whether any of them changes what a caller is sent.
    pub(crate) fn has_hooks(&self) -> bool {
        self.hooks().next().is_some()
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

fn catch_panic<T>(hook: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(hook)).map_err(|_| failed())
}

fn failed() -> Error {
    Error::new(ErrorKind::Internal, "an extension failed")
}
