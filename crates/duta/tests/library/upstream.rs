//! An upstream, alone and beside other sources.

use std::path::Path;
use std::sync::Arc;

use duta::testing::TestAgent;
use duta::types::{ErrorKind, Message, Task, TaskState};
use duta::{
    Access, Agent, Client, Failure, Outcome, Policy, Profile, Publisher, Released, Server,
    SkillProfile, Skills, SourceAgent, Turn, Upstream,
};
use tempfile::TempDir;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

use crate::fixtures::{serve, skill_ids, sums};

/// Asks one question of `book`, and repeats any other message.
#[derive(Clone, Default)]
struct Concierge {
    canceled: Arc<Notify>,
}

impl Agent for Concierge {
    fn profile(&self) -> Profile {
        let skill = |id| SkillProfile::new(id, "The concierge's.", Policy::effects());
        Profile::new("Concierge", "Books.").with_skill(skill("book")).with_skill(skill("reset"))
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        Ok(match turn.message().text() {
            text if text == "book" => {
                Outcome::input_required(["When?"]).remembering(serde_json::json!("asked"))
            }
            text => Outcome::result([format!("concierge: {text}")]),
        })
    }

    async fn release(&self, _: Released) {
        self.canceled.notify_one();
    }
}

async fn mixed(functions: Skills, upstream: &str) -> SourceAgent {
    Publisher::new().source(functions).source(Upstream::new(upstream)).publish().await.unwrap()
}

/// Serves `agent` from `directory`, until the sender is dropped and the handle has ended.
async fn start(
    agent: SourceAgent,
    directory: &Path,
) -> (Client, oneshot::Sender<()>, JoinHandle<()>) {
    let server = Server::new(agent).data_dir(directory).bind("127.0.0.1:0").await.unwrap();
    let (url, (stop, stopped)) = (server.url(), oneshot::channel());
    let serving = tokio::spawn(server.run_until(async { drop(stopped.await) }));
    (Client::connect(url).await.unwrap(), stop, serving)
}

async fn send(client: &Client, task_id: &str, mut message: Message) -> Task {
    task_id.clone_into(&mut message.task_id);
    match client.send(message).await.unwrap() {
        duta::types::SendMessageResponse::Task(task) => task,
        reply => panic!("no task: {}", reply.text()),
    }
}

#[tokio::test]
async fn an_upstream_is_relayed_under_its_own_access() {
    let upstream = Upstream::new(serve(sums()).await).access(Access::new().scopes(["staff"]));
    let agent = Publisher::new().name("Front").source(upstream).publish().await.unwrap();
    assert_eq!(agent.profile().name, "Front");
    assert_eq!(skill_ids(&agent), ["double", "reset"]);

    let agent = TestAgent::start(agent).await;
    assert_eq!(agent.signed_in("ada", &["staff"]).send("double value=21").await.text(), "42");
    let refused = agent.signed_in("bo", &[]).try_send("double value=21").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn a_call_of_an_own_skill_runs_it_and_any_other_message_goes_upstream() {
    let agent = mixed(sums(), &serve(Concierge::default()).await).await;
    assert_eq!(skill_ids(&agent), ["double", "reset", "book"]);
    let agent = TestAgent::start(agent).await;

    assert_eq!(agent.anonymous().send("double value=21").await.text(), "42");
    assert_eq!(agent.send(r#"{"skill": "double", "input": {"value": 2}}"#).await.text(), "4");
    assert_eq!(agent.send("reset").await.text(), "cleared");
    let invalid = agent.try_send("double value=many").await.unwrap().text();
    assert!(invalid.starts_with("`double` was not run"), "{invalid}");

    for text in ["hello", "reset my password", "I ran double value=21", r#"{"skill": "book"}"#] {
        assert_eq!(agent.send(text).await.text(), format!("concierge: {text}"));
        assert_eq!(agent.anonymous().send(text).await.status.state, TaskState::AuthRequired);
    }
    for (skill, text, result) in [("double", "value=3", "6"), ("book", "reset", "concierge: reset")]
    {
        let mut message = Message::user([text]);
        message.set_skill(skill);
        assert_eq!(agent.send(message).await.text(), result);
    }
}

#[tokio::test]
async fn a_lone_skill_that_takes_any_text_leaves_plain_text_to_the_upstream() {
    let shout = async |text: String| Ok(text.to_uppercase());
    let functions = Skills::new("", "").read_only("shout", "Shouts", shout);
    let agent = TestAgent::start(mixed(functions, &serve(Concierge::default()).await).await).await;
    assert_eq!(agent.send("hello").await.text(), "concierge: hello");
    assert_eq!(agent.send("shout value=hello").await.text(), "HELLO");
}

#[tokio::test]
async fn follow_ups_and_cancels_go_to_whichever_began_the_task_even_after_a_restart() {
    let (concierge, directory) = (Concierge::default(), TempDir::new().unwrap());
    let upstream = serve(concierge.clone()).await;
    let (client, stop, serving) = start(mixed(sums(), &upstream).await, directory.path()).await;
    let incomplete = duta::types::Part::data(serde_json::json!({ "skill": "double" }));
    let own = send(&client, "", Message::user([incomplete])).await;
    let answered = send(&client, "", Message::user(["book"])).await;
    let canceled = send(&client, "", Message::user(["book"])).await;
    for task in [&own, &answered, &canceled] {
        assert_eq!(task.status.state, TaskState::InputRequired);
    }
    drop((client, stop));
    serving.await.unwrap();

    let (client, _stop, _) = start(mixed(sums(), &upstream).await, directory.path()).await;
    assert_eq!(send(&client, &own.id, Message::user(["value=4"])).await.text(), "8");
    let answered = send(&client, &answered.id, Message::user(["double value=1"])).await;
    assert_eq!(answered.text(), "concierge: double value=1");
    client.cancel_task(&*canceled.id).await.unwrap();
    let reached = concierge.canceled.notified();
    tokio::time::timeout(std::time::Duration::from_secs(30), reached).await.unwrap();
}

#[tokio::test]
async fn an_agent_has_at_most_one_upstream() {
    let upstream = Upstream::new(serve(sums()).await);
    let twice = Publisher::new().source(upstream.clone()).source(upstream).publish().await;
    assert_eq!(twice.unwrap_err().to_string(), "an agent can have only one upstream");
}
