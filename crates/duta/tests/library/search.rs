//! `duta_search`, `duta_describe`, and the reply to a wrong try.

mod describing;
mod finding;
mod offering;

use duta::testing::TestAgent;
use duta::types::{Task, TaskState};
use duta::{OpenApi, Publisher};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

/// An API that has a document, and answers every request with `{}`.
struct Api {
    directory: TempDir,
}

impl Api {
    /// Each operation is its method, its path, and the rest of what the document says of it.
    async fn start(operations: impl IntoIterator<Item = (&str, String, Value)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut document = json!({
            "openapi": "3.1.0",
            "info": { "title": "Shop", "version": "1" },
            "servers": [{ "url": format!("http://{}", listener.local_addr().unwrap()) }],
        });
        for (method, path, mut operation) in operations {
            if path.contains("{id}") {
                operation["parameters"] = json!([{ "name": "id", "in": "path", "required": true }]);
            }
            operation["responses"]["200"]["description"] = "Done".into();
            document["paths"][path][method] = operation;
        }
        let router = axum::Router::new().fallback(async || "{}");
        tokio::spawn(axum::serve(listener, router).into_future());
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("api.json"), document.to_string()).unwrap();
        Self { directory }
    }

    /// Each row is a method, a path, an id and a summary. The path's first segment is its tag.
    async fn of(rows: &[[&str; 4]]) -> Self {
        Self::start(rows.iter().map(|[method, path, id, summary]| {
            let tags = [path.split('/').nth(1)];
            let is_old = id.ends_with("Old");
            let operation =
                json!({ "operationId": id, "summary": summary, "tags": tags, "deprecated": is_old });
            (*method, (*path).to_owned(), operation)
        }))
        .await
    }

    async fn tracker() -> Self {
        Self::of(&[
            ["get", "/issues", "issueList", "List issues"],
            ["post", "/issues", "issueCreate", "Create an issue"],
            ["get", "/issues/{id}", "issueGet", "Get an issue"],
            ["patch", "/issues/{id}", "issueEdit", "Edit an issue"],
            ["delete", "/issues/{id}", "issueDelete", "Delete an issue"],
            ["post", "/issues/{id}/labels", "issueAddLabel", "Add a label to an issue"],
            ["get", "/issues/{id}/labels", "issueGetLabels", "Get an issue's labels"],
            ["post", "/labels", "labelCreate", "Create a label"],
            ["get", "/old/milestones", "milestoneListOld", "List milestones"],
            ["get", "/projects/{id}/milestones", "milestoneList", "List milestones"],
            ["get", "/payroll", "payrollList", "List salaries"],
        ])
        .await
    }

    fn source(&self) -> OpenApi {
        OpenApi::new(self.directory.path().join("api.json").to_str().unwrap())
    }

    fn publisher(&self) -> Publisher {
        Publisher::new().source(self.source().allow_writes(true))
    }
}

async fn as_ada(publisher: Publisher) -> TestAgent {
    TestAgent::start(publisher.publish().await.unwrap()).await.signed_in("ada", &[])
}

async fn search(agent: &TestAgent, input: Value) -> (String, Value) {
    let task = agent.send(json!({ "skill": "duta_search", "input": input }).to_string()).await;
    assert_eq!(task.status.state, TaskState::Completed);
    let data = task.artifacts[0].parts[1].as_data().unwrap().to().unwrap();
    (text(&task), data)
}

/// The ids that a search for `query` offers.
async fn found(agent: &TestAgent, query: &str) -> Vec<String> {
    serde_json::from_value(search(agent, json!({ "query": query })).await.1["skills"].take())
        .unwrap()
}

fn text(task: &Task) -> String {
    task.artifacts[0].parts[0].as_text().unwrap().to_owned()
}

/// The text of the reply to `message`, whether or not that starts a task.
async fn said(agent: &TestAgent, message: &str) -> String {
    agent.try_send(message).await.map_or_else(|error| error.to_string(), |reply| reply.text())
}
