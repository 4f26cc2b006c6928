//! The rules of a task's life, on every wire.

use duta::types::{
    ErrorKind, GetTaskRequest, Message, Role, SendMessageRequest, SendMessageResponse, TaskState,
};
use serde_json::{Value, json};

use crate::host::{Host, WIRES, follow_up, refusal, run};
use crate::http::{first_among, message, repeated, state, until};
use crate::puppet::Puppet;

#[tokio::test]
async fn a_task_started_on_one_wire_is_the_same_task_on_the_others() {
    let host = Host::start(Puppet::new().server()).await;
    for wire in WIRES {
        let task = run(&host.client(wire).await, "héllo").await;
        assert_eq!(
            (task.status.state, &task.status.message, &*task.text()),
            (TaskState::Completed, &None, "héllo")
        );
        assert_eq!(
            (&task.history[0].task_id, &task.history[0].context_id),
            (&task.id, &task.context_id)
        );
        for other in WIRES {
            assert_eq!(host.client(other).await.get_task(&*task.id).await.unwrap(), task);
        }
    }
}

#[tokio::test]
async fn a_follow_up_gets_the_memo_and_the_history_and_only_a_waiting_task_takes_one() {
    let host = Host::start(Puppet::new().server()).await;
    for wire in WIRES {
        let client = host.client(wire).await;
        let asked = run(&client, "ask").await;
        assert_eq!(asked.status.state, TaskState::InputRequired);

        let mut astray = follow_up(&asked, "recall");
        astray.context_id = "another".to_owned();
        assert_eq!(refusal(client.send(astray.clone()).await), ErrorKind::InvalidParams);
        astray.task_id = "chosen by the client".to_owned();
        assert_eq!(refusal(client.send(astray).await), ErrorKind::TaskNotFound);

        let done = run(&client, follow_up(&asked, "recall")).await;
        assert_eq!(
            (&done.id, &done.context_id, &*done.text()),
            (&asked.id, &asked.context_id, "\"ask\" after 2 messages")
        );
        let said: Vec<_> =
            done.history.iter().map(|message| (message.role, message.text())).collect();
        assert_eq!(
            said,
            [
                (Role::User, "ask".into()),
                (Role::Agent, "which?".into()),
                (Role::User, "recall".into())
            ]
        );
        assert_eq!(
            refusal(client.send(follow_up(&done, "more")).await),
            ErrorKind::UnsupportedOperation
        );

        for (length, kept) in [(0, 0), (1, 1), (10, 3)] {
            let mut get = GetTaskRequest::from(&*done.id);
            get.history_length = Some(length);
            assert_eq!(client.get_task(get).await.unwrap().history, done.history[3 - kept..]);
        }
    }
}

#[tokio::test]
async fn a_failure_or_a_panic_is_a_stored_task_that_gives_its_reason_twice() {
    let host = Host::start(Puppet::new().server()).await;
    for wire in WIRES {
        let client = host.client(wire).await;
        for (text, reason) in
            [("fail", "it broke"), ("panic", "internal error"), ("read panic", "internal error")]
        {
            let task = run(&client, text).await;
            assert_eq!(task.status.state, TaskState::Failed);
            assert_eq!(task.text(), task.status.message.as_ref().unwrap().text());
            assert!(task.text().contains(reason) && !task.text().contains("secret"));
            assert_eq!(client.get_task(&*task.id).await.unwrap(), task);
        }
        assert_eq!(run(&client, "reject").await.status.state, TaskState::Rejected);
    }
}

#[tokio::test]
async fn a_direct_reply_makes_no_task_and_keeps_the_context() {
    let host = Host::start(Puppet::new().server()).await;
    for wire in WIRES {
        let mut chat = Message::user(["chat"]);
        chat.context_id = "mine".to_owned();
        let SendMessageResponse::Message(reply) = host.client(wire).await.send(chat).await.unwrap()
        else {
            panic!("a task")
        };
        assert_eq!(
            (reply.role, &*reply.context_id, &*reply.text()),
            (Role::Agent, "mine", "hello")
        );
    }
    assert_eq!(host.http.get("/tasks").await.json["totalSize"], 0);
}

#[tokio::test]
async fn a_cancel_stops_the_agent_can_be_repeated_and_loses_to_completion() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    for (n, wire) in WIRES.into_iter().enumerate() {
        let client = host.client(wire).await;
        let mut hold = SendMessageRequest::from("hold");
        hold.configuration.return_immediately = true;
        let running = run(&client, hold).await;
        assert_eq!(running.status.state, TaskState::Working);
        assert_eq!(
            refusal(client.send(follow_up(&running, "more")).await),
            ErrorKind::UnsupportedOperation
        );

        for task in [running, run(&client, "ask").await] {
            let canceled = client.cancel_task(&*task.id).await.unwrap();
            assert_eq!(canceled.status.state, TaskState::Canceled);
            assert_eq!(client.cancel_task(&*task.id).await.unwrap(), canceled);
        }
        until(async || puppet.stops() == n + 1).await;
        let done = run(&client, "quick").await;
        assert_eq!(refusal(client.cancel_task(&*done.id).await), ErrorKind::TaskNotCancelable);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_race_of_cancel_and_completion_the_canceller_is_told_what_was_stored() {
    for round in 0..30 {
        let puppet = Puppet::new();
        let host = Host::start(puppet.server()).await;
        let id = host.http.begin("hold").await;
        let release = async {
            for _ in 0..round * 3 {
                tokio::task::yield_now().await;
            }
            puppet.release();
        };
        let line = format!("POST /tasks/{id}:cancel");
        let (canceled, ()) = tokio::join!(host.http.call(&line, ""), release);
        let task = host.http.get(&format!("/tasks/{id}")).await.json;
        match canceled.status {
            200 => assert_eq!((state(&task), &task), ("CANCELED", &canceled.json)),
            _ => {
                assert_eq!((state(&task), canceled.reason()), ("COMPLETED", "TASK_NOT_CANCELABLE"))
            }
        }
    }
}

#[tokio::test]
async fn a_task_outlives_a_blocking_call_that_hangs_up() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    for text in ["hold", "read hold"] {
        let working = async || {
            host.http.get("/tasks?status=TASK_STATE_WORKING").await.json["tasks"][0]["id"].clone()
        };
        tokio::select! {
            reply = host.http.say(text) => panic!("{reply}"),
            () = until(async || working().await.is_string()) => {}
        }
        let id = working().await;
        puppet.release();
        host.http.once(id.as_str().unwrap(), "COMPLETED").await;
    }
}

#[tokio::test]
async fn copies_of_a_message_with_effects_run_once_and_those_of_a_read_only_one_each_time() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let hold = message(json!({ "text": "hold" }));
    let copies = futures_util::future::join_all((0..20).map(|_| host.http.send(hold.clone())));
    let (replies, ()) = tokio::join!(copies, async {
        until(async || puppet.runs() == 1).await;
        puppet.release();
    });
    assert_eq!(state(first_among(&replies)), "COMPLETED");
    let streamed =
        host.http.events("POST /message:stream", json!({ "message": hold })).await.rest().await;
    assert_eq!(
        streamed.iter().map(|(_, event)| event).collect::<Vec<_>>(),
        [&repeated(&replies[0])]
    );
    assert_eq!(puppet.runs(), 1);

    let mut answer = message(json!({ "text": "done" }));
    answer["taskId"] = host.http.say("ask").await["task"]["id"].take();
    assert_eq!(repeated(&host.http.send(answer.clone()).await), host.http.send(answer).await);
    assert_eq!(puppet.runs(), 3);

    let same_id =
        |text| json!({ "messageId": "same", "role": "ROLE_USER", "parts": [{ "text": text }] });
    for text in ["one", "another", "read it", "read it"] {
        host.http.send(same_id(text)).await;
    }
    assert_eq!(puppet.runs(), 7);
}

#[tokio::test]
async fn a_list_is_filtered_paged_and_trimmed_as_asked() {
    let host = Host::start(Puppet::new().server()).await;
    let first = host.http.say("first").await["task"].take();
    let mut ids = vec![first["id"].clone()];
    for (text, context) in
        [("ask", &first["contextId"]), ("third", &json!("a b&c")), ("fail", &first["contextId"])]
    {
        let mut next = message(json!({ "text": text }));
        next["contextId"] = context.clone();
        ids.push(host.http.send(next).await["task"]["id"].take());
    }
    let listed = async |query: &str| {
        let page = host.http.get(&format!("/tasks?{query}")).await.json;
        let place = |task: &Value| ids.iter().position(|id| *id == task["id"]).unwrap();
        (page["tasks"].as_array().unwrap().iter().map(place).collect::<Vec<_>>(), page)
    };
    let (order, page) = listed("").await;
    assert_eq!(
        (order, &page["totalSize"], &page["pageSize"], &page["nextPageToken"]),
        (vec![3, 2, 1, 0], &json!(4), &json!(50), &json!(""))
    );
    assert!(page["tasks"][0].get("artifacts").is_none() && page["tasks"][0]["history"].is_array());
    let (_, page) = listed("includeArtifacts=true&historyLength=0").await;
    assert!(page["tasks"][0]["artifacts"].is_array() && page["tasks"][0].get("history").is_none());

    assert_eq!(
        listed(&format!("contextId={}", first["contextId"].as_str().unwrap())).await.0,
        [3, 1, 0]
    );
    assert_eq!(listed("context_id=a+b%26c").await.0, [2]);
    assert_eq!(listed("status=TASK_STATE_COMPLETED").await.0, [2, 0]);
    assert_eq!(
        listed(&format!("statusTimestampAfter={}", first["status"]["timestamp"].as_str().unwrap()))
            .await
            .0
            .len(),
        4
    );
    assert!(listed("statusTimestampAfter=2999-01-01T00:00:00Z").await.0.is_empty());

    let (order, page) = listed("pageSize=3").await;
    let rest = host
        .http
        .rpc("ListTasks", json!({ "pageSize": 3, "pageToken": page["nextPageToken"] }))
        .await
        .json;
    assert_eq!(
        (order, &rest["result"]["tasks"][0]["id"], &rest["result"]["nextPageToken"]),
        (vec![3, 2, 1], &ids[0], &json!(""))
    );
    for query in [
        "pageSize=0",
        "pageSize=101",
        "pageSize=x",
        "pageToken=x",
        "status=DONE",
        "historyLength=-1",
        "statusTimestampAfter=today",
    ] {
        let reply = host.http.get(&format!("/tasks?{query}")).await;
        assert_eq!((reply.status, reply.reason()), (400, "INVALID_PARAMS"));
        assert!(reply.text.contains(query.split('=').next().unwrap()), "{reply:?}");
    }
}
