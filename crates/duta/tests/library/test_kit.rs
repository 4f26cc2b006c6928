//! `duta::testing`, and the store in memory that it runs on.

use duta::testing::TestAgent;
use duta::types::{ErrorKind, SendMessageRequest, SendMessageResponse, TaskState};
use duta::{Agent, Client, Failure, Incoming, Outcome, Plan, Policy, Profile, Server, Turn};
use tempfile::TempDir;

use crate::fixtures::{run, sums};

/// Asks for a name and greets it. It works for ever on `wait`.
struct Greeter;

impl Agent for Greeter {
    fn profile(&self) -> Profile {
        Profile::new("Greeter", "Greets.")
    }

    fn plan(&self, _: &Incoming<'_>) -> Plan {
        Plan::run(Policy::read_only())
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        match &*turn.message().text() {
            "hello" => Ok(Outcome::input_required(["Who is there?"])),
            "wait" => std::future::pending().await,
            name => Ok(Outcome::result([format!("Hello, {name}.")])),
        }
    }
}

#[tokio::test]
async fn a_question_is_answered_in_the_same_task() {
    let agent = TestAgent::start(Greeter).await;
    let asked = agent.send("hello").await;
    assert_eq!(asked.status.state, TaskState::InputRequired);
    let done = agent.reply(&asked, "Ada").await;
    assert_eq!((&done.id, &*done.text()), (&asked.id, "Hello, Ada."));
}

#[tokio::test]
async fn a_running_task_is_canceled() {
    let agent = TestAgent::start(Greeter).await;
    let mut request = SendMessageRequest::from("wait");
    request.configuration.return_immediately = true;
    let task = agent.send(request).await;
    assert_eq!(agent.cancel_task(&*task.id).await.unwrap().status.state, TaskState::Canceled);
}

#[tokio::test]
async fn a_task_is_seen_only_by_its_caller_and_on_its_own_agent() {
    let (agent, other) = (TestAgent::start(Greeter).await, TestAgent::start(Greeter).await);
    let task = agent.signed_in("ada", &[]).send("Ada").await;
    assert_eq!(agent.signed_in("ada", &[]).get_task(&*task.id).await.unwrap().text(), task.text());
    for stranger in [agent.signed_in("bo", &[]), agent.anonymous(), other.signed_in("ada", &[])] {
        assert_eq!(stranger.get_task(&*task.id).await.unwrap_err().kind(), ErrorKind::TaskNotFound);
    }
}

#[tokio::test]
async fn a_reply_with_no_task_is_returned_by_try_send() {
    let reply = TestAgent::start(sums()).await.try_send("what now?").await.unwrap();
    assert!(matches!(&reply, SendMessageResponse::Message(_)));
    assert!(reply.text().contains("Nothing was run"), "{}", reply.text());
}

#[tokio::test]
#[should_panic(expected = "the agent cannot be served")]
async fn an_agent_that_a_server_would_refuse_does_not_start() {
    TestAgent::start(sums().read_only("double", "Again", async |n: u32| Ok(n))).await;
}

#[tokio::test]
async fn a_server_in_memory_writes_nothing_to_its_data_directory() {
    let directory = TempDir::new().unwrap();
    let server = Server::new(sums()).data_dir(directory.path()).in_memory();
    let client = Client::connect(run(server.bind("127.0.0.1:0").await.unwrap())).await.unwrap();
    assert_eq!(client.send("reset").await.unwrap().text(), "cleared");
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}
