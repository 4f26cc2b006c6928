//! A price on an agent of one's own. The facilitator here agrees to all; the binary's tests have a real one.

use std::num::NonZeroU128;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use duta::testing::TestAgent;
use duta::types::{Message, SendMessageResponse, Task, TaskState};
use duta::x402::{Address, Payer, Till};
use duta::{Agent, Client, Failure, Outcome, Profile, Server, Skills, TaskLimits, Turn};
use tokio::net::TcpListener;

/// It shows a draft and asks for a size, and then gives that many bytes.
struct Tailor;

impl Agent for Tailor {
    fn profile(&self) -> Profile {
        Profile::new("Tailor", "Cuts to size")
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        if turn.memo().is_none() {
            turn.stream("draft").finish([turn.message().text()]).await;
            return Ok(Outcome::input_required(["What size?"]).remembering(serde_json::json!(1)));
        }
        Ok(Outcome::result(["x".repeat(turn.message().text().parse().unwrap())]))
    }
}

#[tokio::test]
async fn work_that_asks_a_question_is_paid_for_once_at_its_end_and_only_if_its_result_fits() {
    let (listener, settled) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (facilitator, count) =
        (format!("http://{}", listener.local_addr().unwrap()), settled.clone());
    let agree = async move |uri: http::Uri| {
        count.fetch_add((uri.path() == "/settle").into(), Ordering::Relaxed);
        r#"{"isValid":true,"success":true}"#
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(agree)).into_future());

    let (network, address) =
        ("eip155:1".parse().unwrap(), format!("0x{}", "1".repeat(40)).parse::<Address>().unwrap());
    let till = Till::new(&facilitator, network, address, ("T", "1"), address).unwrap();
    let (directory, mut limits) = (tempfile::tempdir().unwrap(), TaskLimits::default());
    limits.max_task_size = 100_000;
    let server = Server::new(till.charge(Tailor, [("default", NonZeroU128::MIN)]));
    let server =
        server.task_limits(limits).data_dir(directory.path()).bind("127.0.0.1:0").await.unwrap();
    let client = Client::builder(server.url());
    tokio::spawn(server.run_until(std::future::pending()));
    let client = client.connect().await.unwrap();

    let payer = Payer::new("2".repeat(64).parse().unwrap(), network, address).limits(1, 2);
    let send = async |message: Message| -> Task {
        let SendMessageResponse::Task(task) = client.send(message).await.unwrap() else { panic!() };
        task
    };
    for (size, state, shown) in
        [("3", TaskState::Completed, "coat\nxxx"), ("99000", TaskState::Failed, "max_task_size")]
    {
        let offer = send(Message::user(["coat"])).await;
        let asking = send(payer.pay(&offer).unwrap().0).await;
        assert!(!Payer::is_asked(&asking) && asking.artifacts.is_empty(), "{asking:?}");
        assert!(client.cancel_task(&*asking.id).await.is_err());
        let mut answer = Message::user([size]);
        answer.task_id = asking.id;
        let end = send(answer).await;
        assert!(end.status.state == state && end.text().contains(shown), "{end:?}");
        assert_eq!(settled.load(Ordering::Relaxed), 1);
    }
    assert!(payer.pay(&send(Message::user(["hat"])).await).is_err());
}

#[tokio::test]
async fn searching_a_priced_agent_is_free() {
    let (network, address) =
        ("eip155:1".parse().unwrap(), format!("0x{}", "1".repeat(40)).parse::<Address>().unwrap());
    let facilitator = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", facilitator.local_addr().unwrap());
    let till = Till::new(&url, network, address, ("T", "1"), address).unwrap();
    let skills = Skills::new("Desk", "").read_only("hours", "Opening hours", async |()| Ok(9));
    let agent = TestAgent::start(till.charge(skills, [("hours", NonZeroU128::MIN)])).await;
    assert!(Payer::is_asked(&agent.send("hours").await));
    for call in ["duta_search query=hours", "duta_describe skill=hours"] {
        let task = agent.send(call).await;
        assert_eq!(task.status.state, TaskState::Completed);
        assert!(task.text().contains("`hours`: Opening hours"), "{task:?}");
    }
}
