//! A long stream from the real server, through a relay that cuts it, and across a kill.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use duta_client::Client;
use duta_types::{Binding, Part, StreamResponse, Task, TaskState, Version};
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::shell::{Shell, in_time};
use crate::harness::Served;

const CHUNKS: usize = 2000;
const CUTS: usize = 50;
/// The last chunks are stored while the relay is down, so only the next server can give them.
const SEEN_BEFORE_THE_KILL: usize = CHUNKS - 100;

/// The server joins output that comes within 20 ms. The script ends when its pipe does.
const COUNTING: &str = "n=0; while echo $n; do n=$((n + 1)); sleep 0.02; done";

struct Relay {
    url: String,
    /// Changing it cuts every connection, and with `None` new ones are cut at once.
    server: watch::Sender<Option<String>>,
    cuts: Arc<Mutex<Cuts>>,
}

#[derive(Default)]
struct Cuts {
    /// For each cut to come, how many more bytes of replies get through before it.
    due: VecDeque<usize>,
    made: usize,
}

impl Relay {
    async fn to(server: &Served) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (server, mut current) = watch::channel(Some(server.url.clone()));
        let relay = Self { url, server, cuts: Arc::default() };
        let cuts = relay.cuts.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let Some(server) = current.borrow_and_update().clone() else { continue };
                let (mut current, cuts) = (current.clone(), cuts.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        _ = current.changed() => {}
                        _ = carry(near, &server, &cuts) => {}
                    }
                });
            }
        });
        relay
    }
}

async fn carry(mut near: TcpStream, server: &str, cuts: &Mutex<Cuts>) -> io::Result<()> {
    let mut far = TcpStream::connect(server.trim_start_matches("http://")).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) = (near.split(), far.split());
    let replying = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = replies.read(&mut buffer).await?;
            let cut = cuts.lock().unwrap().within(length);
            to_client.write_all(&buffer[..cut.unwrap_or(length)]).await?;
            if length == 0 || cut.is_some() {
                return Ok(());
            }
        }
    };
    tokio::select! {
        ended = replying => ended,
        ended = tokio::io::copy(&mut requests, &mut to_server) => ended.map(drop),
    }
}

impl Cuts {
    /// Where the next `length` bytes are cut, if they are.
    fn within(&mut self, length: usize) -> Option<usize> {
        let left = self.due.front_mut()?;
        if *left >= length {
            *left -= length;
            return None;
        }
        self.made += 1;
        self.due.pop_front()
    }
}

fn chunks(task: &Task) -> &[Part] {
    task.artifacts.first().map_or(&[], |artifact| &artifact.parts)
}

async fn follow_through_cuts_and_a_kill(binding: Binding, seed: u64) {
    let (shell, mut random) = (Shell::new(), StdRng::seed_from_u64(seed));
    let serve = format!("serve --exec 'sh -c \"{COUNTING}\"'");
    let server = Served::start(&shell, &serve).await;
    let (direct, relay) = (Client::connect(&server.url).await.unwrap(), Relay::to(&server).await);
    let card = serde_json::to_string(direct.card()).unwrap();
    let card = card.replace(&server.url["http://".len()..], &relay.url["http://".len()..]);
    let card = shell.write("card.json", card);
    let client = Client::builder(card.to_str().unwrap()).prefer(binding).connect().await.unwrap();
    let mut points: Vec<_> =
        (0..CUTS).map(|_| random.random_range(1..SEEN_BEFORE_THE_KILL - 200)).collect();
    points.sort_unstable();

    let mut events = client.stream("go").await.unwrap();
    let mut task = Task::default();
    task.apply(events.next().await.unwrap().unwrap());
    let mut next = async |task: &mut Task| {
        let event = in_time(events.next()).await?.unwrap();
        assert!(!matches!(event, StreamResponse::Task(_)), "{binding} did not replay");
        task.apply(event);
        Some(())
    };
    for point in points {
        while chunks(&task).len() < point {
            next(&mut task).await.unwrap();
        }
        relay.cuts.lock().unwrap().due.push_back(random.random_range(0..600));
    }
    while chunks(&task).len() < SEEN_BEFORE_THE_KILL || relay.cuts.lock().unwrap().made < CUTS {
        next(&mut task).await.unwrap();
    }
    assert_eq!(client.interface().wire(), Some((binding, Version::V1_0)));

    relay.server.send(None).unwrap();
    let (mut storing, mut stored) = (direct.subscribe(&*task.id).await.unwrap(), Task::default());
    while chunks(&stored).len() < CHUNKS {
        stored.apply(in_time(storing.next()).await.unwrap().unwrap());
    }
    server.kill().await;
    let server = Served::start(&shell, &serve).await;
    relay.server.send(Some(server.url.clone())).unwrap();
    while next(&mut task).await.is_some() {}

    let stored = Client::connect(&server.url).await.unwrap().get_task(&*task.id).await.unwrap();
    assert_eq!(task.status.state, TaskState::Failed, "a command cannot outlive its server");
    assert!(chunks(&task).len() >= CHUNKS && task.artifacts == stored.artifacts, "{binding}");
    let text: String = chunks(&task).iter().filter_map(Part::as_text).collect();
    let counted = (0..).zip(text.lines()).take_while(|(n, line)| line.parse() == Ok(*n));
    assert!(counted.count() >= CHUNKS, "{binding}");
}

#[tokio::test]
async fn two_thousand_chunks_come_once_and_in_order_through_fifty_cuts_and_a_restart() {
    let seed = std::env::var("DUTA_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    // Together, since each spends its time waiting for the command.
    let bindings = [Binding::JsonRpc, Binding::HttpJson, Binding::Grpc];
    join_all(bindings.map(|binding| follow_through_cuts_and_a_kill(binding, seed))).await;
}
