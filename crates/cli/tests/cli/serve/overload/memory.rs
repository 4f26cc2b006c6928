//! Large bodies, replies and reads stay within `max_in_flight`.

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::api::Api;
use super::{Shared, assert_refused, begin, said};
use crate::call::shell::Shell;
use crate::serve::http::{Http, in_time, message, state, until};

const MIB: usize = 1 << 20;
const USED: &str = "duta_budget_used{budget=\"memory_bytes\"}";
const WAITING: &str = "duta_budget_waiting{budget=\"memory_bytes\"}";

/// Sends the head of a request as the greedy caller, on a connection that takes in next to nothing.
async fn open(server: &Shared, line: &str, length: usize) -> TcpStream {
    let (socket, address) =
        (TcpSocket::new_v4().unwrap(), server.served.url["http://".len()..].trim_end_matches('/'));
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stream = socket.connect(address.parse().unwrap()).await.unwrap();
    let headers = format!(
        "host: {address}\r\nx-api-key: greedy\r\na2a-version: 1.0\r\ncontent-length: {length}"
    );
    stream.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
    stream
}

async fn status_of(stream: &mut TcpStream) -> u16 {
    let mut line = [0; "HTTP/1.1 200".len()];
    in_time(stream.read_exact(&mut line)).await.unwrap();
    str::from_utf8(&line[9..]).unwrap().parse().unwrap()
}

async fn large_task(http: &Http) -> String {
    let task = http.begin("large n=12").await;
    until(async || http.get("/tasks?status=TASK_STATE_COMPLETED").await.text.contains(&task)).await;
    task
}

#[tokio::test]
async fn replies_that_do_not_fit_together_wait_for_room_and_all_arrive_whole() {
    let (shell, api) = (Shell::new(), Api::start());
    let server =
        Shared::start(&shell, &format!("limits.max_in_flight = '16 MiB'\n{}", api.source(&shell)))
            .await;
    let calls = ["large n=2", "chunked n=2"].into_iter().cycle().take(12);
    let tasks = join_all(calls.map(|call| server.greedy.begin(call))).await;
    until(async || {
        assert!(server.metric(USED).await.unwrap() <= 10 * MIB);
        assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
        server.metric("duta_turns_running").await == Some(0)
    })
    .await;
    for task in tasks {
        let task = server.greedy.once(&task, "COMPLETED").await;
        assert_eq!(task["artifacts"][0]["parts"][1]["data"][0].as_str().unwrap().len(), 2 * MIB);
    }
    server.until_metric(USED, 0).await;
}

#[tokio::test]
async fn a_body_that_there_is_no_room_for_is_refused_before_it_is_sent() {
    let shell = Shell::new();
    let server =
        Shared::start(&shell, "limits.max_in_flight = '32 MiB'\n[[agents.a.sources]]\necho = true")
            .await;
    let mut uploads = Vec::new();
    for _ in 0..2 {
        uploads.push(open(&server, "POST /message:send", 4 * MIB).await);
    }
    until(async || server.metric(USED).await > Some(15 * MIB)).await;
    let refused = (0..20).map(|_| async {
        status_of(&mut open(&server, "POST /message:send", 4 * MIB).await).await
    });
    assert_eq!(join_all(refused).await, [429; 20]);
    assert_eq!(state(&server.quiet.say(&"x".repeat(MIB)).await), "COMPLETED");
    assert_eq!(state(&server.greedy.say("small").await), "COMPLETED");
    drop(uploads);
    server.until_metric(USED, 0).await;
}

#[tokio::test]
async fn json_of_many_values_counts_for_its_tree() {
    let (shell, api) = (Shell::new(), Api::start());
    let command = "[[agents.a.sources]]\nexec = ['sleep', '60']";
    let server = Shared::start(&shell, &format!("{}{command}", api.source(&shell))).await;
    server.greedy.begin(&json!({ "skill": "run", "input": vec![0; 100_000] }).to_string()).await;
    assert!(server.metric(USED).await.unwrap() > 6 * MIB);
}

#[tokio::test]
async fn readers_of_one_large_result_share_one_copy_which_a_stalled_one_does_not_keep() {
    let (shell, api) = (Shell::new(), Api::start());
    let limits = "limits = { max_in_flight = '128 MiB', body_timeout = 5 }";
    let server = Shared::start(&shell, &format!("{limits}\n{}", api.source(&shell))).await;
    let task = large_task(&server.greedy).await;
    let mut readers =
        join_all((0..40).map(|_| async { open(&server, &format!("GET /tasks/{task}"), 0).await }))
            .await;
    assert_eq!(join_all(readers.iter_mut().map(status_of)).await, [200; 40]);
    assert!(server.metric(USED).await.unwrap() < 26 * MIB);
    assert_eq!(server.quiet.get(&format!("/tasks/{task}")).await.status, 404);
    server.until_metric(USED, 0).await;

    let by_rpc = server.greedy.rpc("GetTask", json!({ "id": task })).await.json;
    assert_eq!(by_rpc["id"], 7);
    assert!(by_rpc["result"] == server.greedy.get(&format!("/tasks/{task}")).await.json);
}

#[tokio::test]
async fn unread_results_use_up_only_their_own_callers_share() {
    let (shell, api) = (Shell::new(), Api::start());
    let server =
        Shared::start(&shell, &format!("limits.max_in_flight = '80 MiB'\n{}", api.source(&shell)))
            .await;
    let (task, mut readers) = (large_task(&server.greedy).await, Vec::new());
    // Each asks for another form of the task, so they can share nothing.
    let path = |length: usize| format!("/tasks/{task}?historyLength={length}");
    for length in 0..2 {
        readers.push(open(&server, &format!("GET {}", path(length)), 0).await);
        assert_eq!(status_of(&mut readers[length]).await, 200);
    }
    assert_refused(&server.greedy.get(&path(2)).await, 429, "limits.max_in_flight is 80 MiB");
    assert_eq!(state(&server.quiet.say("large n=2").await), "COMPLETED");
    assert_eq!(server.greedy.get("/tasks").await.json["totalSize"], 1);
    drop(readers);
    server.until_metric(WAITING, 0).await;
    assert_eq!(server.greedy.get(&path(2)).await.status, 200);
}

#[tokio::test]
async fn small_replies_that_an_http2_client_does_not_take_count_against_its_caller() {
    let shell = Shell::new();
    let server =
        Shared::start(&shell, "limits.max_in_flight = '8 MiB'\n[[agents.a.sources]]\necho = true")
            .await;
    let task = server.greedy.say(&"x".repeat(20_000)).await["task"]["id"].take();
    let url = server.served.url.trim_end_matches('/');
    let socket = TcpStream::connect(&url["http://".len()..]).await.unwrap();
    // The server may send only the start of each reply.
    let handshake = h2::client::Builder::new()
        .initial_window_size(1024)
        .initial_connection_window_size(1 << 20)
        .handshake::<_, &[u8]>(socket);
    let (mut client, connection) = handshake.await.unwrap();
    let connection = tokio::spawn(connection);
    let replies = (0..1000).map(|_| {
        let request = http::Request::get(format!("{url}/tasks/{}", task.as_str().unwrap()));
        let request = request.header("x-api-key", "greedy").header("a2a-version", "1.0");
        client.send_request(request.body(()).unwrap(), true).unwrap().0
    });
    let replies = in_time(join_all(replies)).await;
    let served = replies.iter().filter(|reply| reply.as_ref().unwrap().status() == 200).count();
    assert!((50..200).contains(&served), "{served}");
    assert!(server.metric(USED).await.unwrap() < 8 * MIB);
    assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
    connection.abort();
    server.until_metric(USED, 0).await;
}

#[tokio::test]
async fn a_restart_takes_up_large_tasks_only_as_there_is_room_and_loses_none() {
    let shell = Shell::new();
    let command = "[[agents.a.sources]]\nread_only = true\nmax_calls = 1\n\
                   exec = ['sh', '-c', 'while [ -e wait ]; do sleep 0.02; done; wc -c']";
    let wait = shell.write("work/wait", "");
    let server = Shared::start(&shell, command).await;
    let mut tasks = Vec::new();
    for _ in 0..8 {
        tasks.push(begin(&server.greedy, &"x".repeat(MIB)).await.json["task"]["id"].take());
    }
    server.served.kill().await;

    let server =
        Shared::start(&shell, &format!("limits.max_in_flight = '10 MiB'\n{command}")).await;
    assert_eq!(server.metric("duta_turns_running").await, Some(2));
    std::fs::remove_file(wait).unwrap();
    until(async || server.metric("duta_tasks{state=\"completed\"}").await == Some(tasks.len()))
        .await;
}

#[tokio::test]
async fn a_caller_whose_messages_fill_its_share_can_still_list_and_cancel_them() {
    let shell = Shell::new();
    let command = "[[agents.a.sources]]\nexec = ['sleep', '60']\nmax_calls = 1";
    let server =
        Shared::start(&shell, &format!("limits.max_in_flight = '33 MiB'\n{command}")).await;
    let mut tasks = Vec::new();
    for _ in 0..8 {
        tasks.push(server.greedy.begin(&"x".repeat(MIB)).await);
    }
    assert_eq!(status_of(&mut open(&server, "POST /message:send", MIB).await).await, 429);
    let page = server.greedy.get("/tasks?historyLength=0&pageSize=2").await.json;
    assert_eq!(page["totalSize"], 8, "{page}");
    let canceled = server.greedy.call(&format!("POST /tasks/{}:cancel", tasks[7]), "").await;
    assert_eq!(state(&canceled.json), "CANCELED");
}

#[tokio::test]
async fn reads_that_only_wait_for_their_callers_memory_give_way_to_another_caller() {
    let (shell, api) = (Shell::new(), Api::start());
    let config = format!("limits.max_in_flight = '64 MiB'\n{}max_calls = 2", api.source(&shell));
    let server = Shared::start(&shell, &config).await;
    let body = json!({ "message": message(json!({ "text": "large n=8" })) }).to_string();
    let mut unread = Vec::new();
    for _ in 0..6 {
        unread.push(open(&server, "POST /message:send", body.len()).await);
        unread.last_mut().unwrap().write_all(body.as_bytes()).await.unwrap();
    }
    until(async || {
        server.metric("duta_tasks{state=\"completed\"}").await >= Some(2)
            && server.metric(WAITING).await == Some(2)
    })
    .await;
    assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
    let failed = server.greedy.get("/tasks?status=TASK_STATE_FAILED").await.json;
    assert!(said(&failed["tasks"][0]).contains("to let another caller in"));
}

#[tokio::test]
async fn a_message_of_too_many_parts_is_refused() {
    let shell = Shell::new();
    let server = Shared::start(&shell, "[[agents.a.sources]]\necho = true").await;
    let mut sent = message(json!({ "text": "" }));
    sent["parts"] = vec![sent["parts"][0].clone(); 100_001].into();
    let reply = server.greedy.send(sent).await;
    assert_eq!(reply["error"]["code"], 413, "{reply}");
}
