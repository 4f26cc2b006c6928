//! A server on a free port, with a store of its own.

use duta::types::{Binding, ErrorKind, Message, SendMessageResponse, Task, Version};
use duta::{ApiKey, Auth, Client, ClientError, ClientErrorKind, Server, Service};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::http::{Http, in_time};
use crate::scratch::{self, Scratch};

pub(crate) type Wire = (Binding, Version);

pub(crate) const WIRES: [Wire; 6] = [
    (Binding::JsonRpc, Version::V1_0),
    (Binding::HttpJson, Version::V1_0),
    (Binding::Grpc, Version::V1_0),
    (Binding::JsonRpc, Version::V0_3),
    (Binding::HttpJson, Version::V0_3),
    (Binding::Grpc, Version::V0_3),
];

/// Where a server keeps its tasks.
pub(crate) struct Data {
    pub(crate) directory: TempDir,
    database: Option<String>,
}

impl Data {
    pub(crate) fn local() -> Self {
        Self { directory: TempDir::new().unwrap(), database: None }
    }

    pub(crate) fn on(database: &str) -> Self {
        Self { directory: TempDir::new().unwrap(), database: Some(database.to_owned()) }
    }
}

pub(crate) struct Host {
    pub(crate) url: String,
    pub(crate) http: Http,
    pub(crate) service: Service,
    pub(crate) data: Data,
    stop: Option<oneshot::Sender<()>>,
    serving: JoinHandle<()>,
}

impl Host {
    /// On the kind of store that this run of the suite is for.
    pub(crate) async fn start(server: Server) -> Self {
        let data = match scratch::is_chosen() {
            true => Data::on(&Scratch::new().await.url()),
            false => Data::local(),
        };
        Self::start_in(data, server).await
    }

    pub(crate) async fn start_in(data: Data, mut server: Server) -> Self {
        if let Some(url) = &data.database {
            server = server.database(url.parse().unwrap());
        }
        let server = server.data_dir(data.directory.path()).bind("127.0.0.1:0").await.unwrap();
        let (url, service) = (server.url(), server.service().clone());
        let (stop, stopped) = oneshot::channel();
        let serving = tokio::spawn(server.run_until(async { drop(stopped.await) }));
        Self { http: Http::new(&url), url, service, data, stop: Some(stop), serving }
    }

    pub(crate) fn begin_to_stop(&mut self) {
        self.stop.take();
    }

    /// Drains the server, and gives back its store.
    pub(crate) async fn stop(mut self) -> Data {
        self.begin_to_stop();
        in_time(self.serving).await.unwrap();
        self.data
    }

    pub(crate) async fn client(&self, wire: Wire) -> Client {
        connect(Client::builder(&self.url), wire).await
    }

    pub(crate) async fn client_as(&self, caller: &str, wire: Wire) -> Client {
        connect(Client::builder(&self.url).api_key(format!("key of {caller}")), wire).await
    }

    pub(crate) fn http_as(&self, caller: &str) -> Http {
        self.http.with("x-api-key", &format!("key of {caller}"))
    }
}

pub(crate) async fn connect(builder: duta::ClientBuilder, (binding, version): Wire) -> Client {
    let client = builder.prefer(binding).version(version).connect().await.unwrap();
    assert_eq!(client.interface().wire(), Some((binding, version)));
    client
}

/// Two callers, `a` and `b`, of whom `a` is a member.
pub(crate) fn keys() -> Auth {
    Auth::default()
        .api_key(ApiKey::new("a", "key of a").scopes(["member"]))
        .api_key(ApiKey::new("b", "key of b"))
}

/// The task that `message` starts or continues, once it has settled.
pub(crate) async fn run(
    client: &Client,
    message: impl Into<duta::types::SendMessageRequest>,
) -> Task {
    match in_time(client.send(message)).await.unwrap() {
        SendMessageResponse::Task(task) => task,
        SendMessageResponse::Message(message) => panic!("no task: {message:?}"),
    }
}

pub(crate) fn follow_up(task: &Task, text: &str) -> Message {
    let mut message = Message::user([text]);
    message.task_id.clone_from(&task.id);
    message
}

pub(crate) fn refusal<T>(outcome: Result<T, ClientError>) -> ErrorKind {
    match outcome.map(drop).unwrap_err().kind() {
        ClientErrorKind::Protocol(kind) => kind,
        other => panic!("{other:?}"),
    }
}
