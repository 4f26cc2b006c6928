//! Webhooks: their four operations, and their delivery.

use std::time::Duration;

use duta::types::{
    AuthenticationInfo, ErrorKind, ListTaskPushNotificationConfigsRequest, Message,
    SendMessageRequest, Task, TaskPushNotificationConfig as Config, Version,
};
use duta::{Client, Server, TaskLimits, WebhookReceiver};
use duta_server::ServiceExt;

use crate::host::{Host, WIRES, follow_up, keys, refusal, run};
use crate::http::until;
use crate::inbox::{Inbox, kinds};
use crate::puppet::Puppet;

const WHOLE_TURN: [&str; 4] = ["SUBMITTED", "WORKING", "artifact", "COMPLETED"];

async fn serve(server: Server) -> (Host, Inbox) {
    let inbox = Inbox::start().await;
    (Host::start(server.egress_allow(inbox.rule())).await, inbox)
}

fn limited(change: impl FnOnce(&mut TaskLimits)) -> Server {
    let mut limits = TaskLimits::default();
    change(&mut limits);
    Puppet::new().server().task_limits(limits)
}

fn with_hook(message: impl Into<SendMessageRequest>, config: Config) -> SendMessageRequest {
    let mut request = message.into();
    request.configuration.task_push_notification_config = Some(config);
    request
}

fn on(task: &Task, id: &str, url: String) -> Config {
    let mut config = Config::new(url);
    (config.task_id, config.id) = (task.id.clone(), id.to_owned());
    config
}

fn secret(mut config: Config) -> Config {
    config.token = "a token".to_owned();
    config.authentication = Some(AuthenticationInfo::new("Bearer", "a secret"));
    config
}

async fn ids(client: &Client, task: &Task) -> Vec<String> {
    let listed = client.list_push_configs(&*task.id).await.unwrap();
    listed.configs.into_iter().map(|config| config.id).collect()
}

async fn caught_up(host: &Host) {
    until(async || host.service.engine().gauges().webhook_backlog == 0).await;
}

#[tokio::test]
async fn every_event_arrives_in_order_in_the_version_that_registered_it() {
    let (host, inbox) = serve(Puppet::new().server()).await;
    for (n, wire) in WIRES.into_iter().enumerate() {
        let path = &format!("/{n}");
        let config = secret(Config::new(inbox.url(path)));
        let task = run(&host.client(wire).await, with_hook("hello", config)).await;
        let posts = match wire.1 {
            Version::V0_3 => {
                let posts = inbox.until(path, "completed").await;
                assert_eq!(kinds(&posts), ["submitted", "working", "working", "completed"]);
                assert!(posts.iter().all(|post| post.json["id"] == task.id));
                assert_eq!(posts[3].json["artifacts"][0]["parts"][0]["text"], "hello");
                posts
            }
            _ => {
                let posts = inbox.until(path, "COMPLETED").await;
                assert_eq!(kinds(&posts), WHOLE_TURN);
                assert_eq!(posts[0].json["task"]["id"], task.id);
                assert_eq!(posts[0].header("content-type"), "application/a2a+json");
                posts
            }
        };
        for (post, number) in posts.iter().zip(1..) {
            assert_eq!(post.header("authorization"), "Bearer a secret");
            assert_eq!(post.header("x-a2a-notification-token"), "a token");
            assert!(post.header("idempotency-key").ends_with(&format!("-{number}")));
        }
    }
}

#[tokio::test]
async fn webhooks_are_their_task_owner_s_alone_and_never_show_their_credentials() {
    let (host, inbox) = serve(Puppet::new().server().auth(keys())).await;
    for wire in WIRES {
        let (a, b) = (host.client_as("a", wire).await, host.client_as("b", wire).await);
        let task = run(&a, "ask").await;
        let made = a.create_push_config(secret(on(&task, "mine", inbox.url("/")))).await.unwrap();
        let mut shown = on(&task, "mine", inbox.url("/"));
        shown.authentication = Some(AuthenticationInfo::new("Bearer", ""));
        assert_eq!(made, shown);
        assert_eq!(a.get_push_config(&task.id, "mine").await.unwrap(), shown);
        assert_eq!(a.list_push_configs(&*task.id).await.unwrap().configs, [shown]);

        for kind in [
            refusal(b.create_push_config(on(&task, "mine", inbox.url("/b"))).await),
            refusal(b.get_push_config(&task.id, "mine").await),
            refusal(b.list_push_configs(&*task.id).await),
            refusal(b.delete_push_config(&task.id, "mine").await),
            refusal(a.get_push_config(&task.id, "other").await),
        ] {
            assert_eq!(kind, ErrorKind::TaskNotFound, "{wire:?}");
        }
        for _ in 0..2 {
            a.delete_push_config(&task.id, "mine").await.unwrap();
        }
        run(&a, follow_up(&task, "done")).await;
    }
    caught_up(&host).await;
    assert!(inbox.posts("/").is_empty());
}

#[tokio::test]
async fn two_with_no_id_are_both_kept_and_a_slow_one_delays_neither_the_task_nor_the_other() {
    let (host, inbox) = serve(Puppet::new().server()).await;
    let client = host.client(WIRES[0]).await;
    let task = run(&client, "ask").await;
    for path in ["/slow", "/quick"] {
        client.create_push_config(on(&task, "", inbox.url(path))).await.unwrap();
    }
    let all = ids(&client, &task).await;
    assert!(all.len() == 2 && all[0] == "default");
    let mut page = ListTaskPushNotificationConfigsRequest::from(&*task.id);
    page.page_size = 1;
    page.page_token = client.list_push_configs(page.clone()).await.unwrap().next_page_token;
    let last = client.list_push_configs(page).await.unwrap();
    assert_eq!((&last.configs[0].id, &*last.next_page_token), (&all[1], ""));

    run(&client, follow_up(&task, "done")).await;
    assert_eq!(kinds(&inbox.until("/quick", "COMPLETED").await), WHOLE_TURN[1..]);
    assert!(inbox.posts("/slow").len() <= 1);
    inbox.mend();
    assert_eq!(kinds(&inbox.until("/slow", "COMPLETED").await), WHOLE_TURN[1..]);
}

#[tokio::test]
async fn one_sent_with_each_turn_is_one_webhook_and_hears_of_a_cancel() {
    let (host, inbox) = serve(Puppet::new().server()).await;
    let (client, config) = (host.client(WIRES[0]).await, Config::new(inbox.url("/")));
    let task = run(&client, with_hook("ask", config.clone())).await;
    let mut held = with_hook(follow_up(&task, "hold"), config);
    held.configuration.return_immediately = true;
    run(&client, held).await;
    client.cancel_task(&*task.id).await.unwrap();
    let posts = inbox.until("/", "CANCELED").await;
    assert_eq!(kinds(&posts), ["SUBMITTED", "WORKING", "INPUT_REQUIRED", "WORKING", "CANCELED"]);
    assert_eq!(ids(&client, &task).await, ["default"]);
}

#[tokio::test]
async fn a_failed_event_is_tried_again_under_the_same_key_after_a_restart_too() {
    let (host, inbox) = serve(Puppet::new().server()).await;
    run(&host.client(WIRES[0]).await, with_hook("hello", Config::new(inbox.url("/down")))).await;
    until(async || inbox.posts("/down").len() >= 2).await;
    let off = Host::start_in(host.stop().await, Puppet::new().server().webhooks(false)).await;
    let directory = off.stop().await;
    inbox.mend();
    let _host = Host::start_in(directory, Puppet::new().server().egress_allow(inbox.rule())).await;
    let posts = inbox.until("/down", "COMPLETED").await;
    let (tries, rest) = posts.split_at(posts.len() - 3);
    assert!(tries.len() >= 3 && kinds(rest) == WHOLE_TURN[1..]);
    for again in tries {
        assert_eq!(again.body, tries[0].body);
        assert_eq!(again.header("idempotency-key"), tries[0].header("idempotency-key"));
    }
}

#[tokio::test]
async fn a_webhook_is_given_up_in_the_end_and_takes_up_where_it_was_when_it_is_set_anew() {
    let (host, inbox) =
        serve(limited(|all| all.webhook_retries = Duration::from_millis(100))).await;
    let client = host.client(WIRES[0]).await;
    for (path, tries) in [("/gone", 1), ("/moved", 2), ("/down", 2)] {
        let task = run(&client, with_hook("hello", Config::new(inbox.url(path)))).await;
        caught_up(&host).await;
        assert_eq!(kinds(&inbox.posts(path)), vec!["SUBMITTED"; tries]);
        let anew = &format!("/anew{path}");
        client.create_push_config(on(&task, "default", inbox.url(anew))).await.unwrap();
        assert_eq!(kinds(&inbox.until(anew, "COMPLETED").await), WHOLE_TURN);
    }
    assert!(inbox.posts("/elsewhere").is_empty());
}

#[tokio::test]
async fn a_post_that_is_not_answered_in_time_is_tried_again() {
    let (host, inbox) =
        serve(limited(|all| all.webhook_timeout = Duration::from_millis(100))).await;
    run(&host.client(WIRES[0]).await, with_hook("hello", Config::new(inbox.url("/slow")))).await;
    until(async || inbox.posts("/slow").len() >= 2).await;
    inbox.mend();
    let posts = inbox.until("/slow", "COMPLETED").await;
    assert_eq!(posts[0].header("idempotency-key"), posts[1].header("idempotency-key"));
}

#[tokio::test]
async fn deliveries_in_flight_are_capped_for_a_receiver_for_a_caller_and_for_a_host() {
    let server = limited(|all| all.max_deliveries_per_host = 4).auth(keys().public(true));
    let (host, inbox) = serve(server).await;
    let (a, b) = (host.client_as("a", WIRES[0]).await, host.client_as("b", WIRES[0]).await);
    let send = async |client, path: &str| {
        run(client, with_hook("read hi", Config::new(inbox.url(path)))).await
    };
    let held = async |count| {
        until(async || inbox.posts("/slow").len() >= count).await;
        assert_eq!(inbox.posts("/slow").len(), count);
    };
    for _ in 0..4 {
        send(&a, "/slow").await;
    }
    send(&a, "/quick/a").await;
    inbox.until("/quick/a", "COMPLETED").await;
    held(1).await;
    for n in 0..4 {
        send(&a, &format!("/slow/{n}")).await;
    }
    send(&b, "/quick/b").await;
    inbox.until("/quick/b", "COMPLETED").await;
    held(2).await;
    let anonymous = host.client(WIRES[0]).await;
    for n in 0..4 {
        send([&b, &anonymous][n % 2], &format!("/slow/{n}")).await;
    }
    held(4).await;
    inbox.mend();
    caught_up(&host).await;
    assert_eq!(inbox.posts("/slow").len(), 12 * WHOLE_TURN.len());
}

#[tokio::test]
async fn webhooks_are_capped_for_a_task_and_for_a_caller_that_is_behind() {
    let server = limited(|all| (all.max_webhooks, all.max_webhook_backlog) = (1, 1));
    let (host, inbox) = serve(server).await;
    for wire in WIRES {
        let client = host.client(wire).await;
        let task = run(&client, "ask").await;
        client.create_push_config(on(&task, "one", inbox.url("/1"))).await.unwrap();
        let another = client.create_push_config(on(&task, "two", inbox.url("/2"))).await;
        assert!(another.unwrap_err().to_string().contains("limits.max_webhooks"));
        let inline =
            client.send(with_hook(follow_up(&task, "x"), Config::new(inbox.url("/2")))).await;
        assert_eq!(refusal(inline), ErrorKind::LimitExceeded);
        assert_eq!(client.get_task(&*task.id).await.unwrap().status, task.status);
    }
    let client = host.client(WIRES[0]).await;
    let task = run(&client, with_hook("hi", Config::new(inbox.url("/slow")))).await;
    let refused = client.send(with_hook("hi", Config::new(inbox.url("/")))).await;
    assert!(refused.unwrap_err().to_string().contains("limits.max_webhook_backlog"));
    client.create_push_config(on(&task, "default", inbox.url("/mended"))).await.unwrap();
    inbox.until("/mended", "COMPLETED").await;
    caught_up(&host).await;
}

#[tokio::test]
async fn a_private_address_or_a_header_that_cannot_be_sent_is_refused_and_starts_nothing() {
    let (puppet, inbox) = (Puppet::new(), Inbox::start().await);
    let host = Host::start(puppet.server()).await;
    let task = run(&host.client(WIRES[0]).await, "ask").await;
    let spellings = ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"];
    let private = spellings.map(|host| inbox.url("/").replace("127.0.0.1", host));
    for wire in WIRES {
        let client = host.client(wire).await;
        for url in private.iter().map(String::as_str).chain(["file:///tmp/x", "no url"]) {
            let created = client.create_push_config(on(&task, "", url.to_owned())).await;
            let inline = client.send(with_hook("hi", Config::new(url))).await;
            assert_eq!([refusal(created), refusal(inline)], [ErrorKind::InvalidParams; 2], "{url}");
        }
    }
    assert_eq!(puppet.runs(), 1);

    let (host, inbox) = serve(puppet.server()).await;
    let client = host.client(WIRES[0]).await;
    let mut broken = Config::new(inbox.url("/"));
    broken.token = "secret\r\nx-injected: 1".to_owned();
    for config in [broken, Config::new(inbox.url("/").replace("//", "//me:secret@"))] {
        let error = client.send(with_hook("hi", config)).await.unwrap_err().to_string();
        assert!(
            error.contains("taskPushNotificationConfig.") && !error.contains("secret"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn adoption_deletes_an_anonymous_caller_s_webhooks() {
    let (host, inbox) = serve(Puppet::new().server().auth(keys().public(true))).await;
    let config = Config::new(inbox.url("/"));
    let task = run(&host.client(WIRES[0]).await, with_hook(Message::user(["hi"]), config)).await;
    inbox.until("/", "AUTH_REQUIRED").await;
    let owner = host.client_as("a", WIRES[0]).await;
    run(&owner, follow_up(&task, "private")).await;
    caught_up(&host).await;
    assert_eq!(kinds(&inbox.posts("/")), ["SUBMITTED", "WORKING", "AUTH_REQUIRED"]);
    assert!(ids(&owner, &task).await.is_empty());
}

#[tokio::test]
async fn a_webhook_that_comes_with_the_adoption_gets_the_rest_of_the_task() {
    let (host, inbox) = serve(Puppet::new().server().auth(keys().public(true))).await;
    let hooked = |message, path| with_hook(message, Config::new(inbox.url(path)));
    let task = run(&host.client(WIRES[0]).await, hooked(Message::user(["hi"]), "/before")).await;
    inbox.until("/before", "AUTH_REQUIRED").await;
    run(&host.client_as("a", WIRES[0]).await, hooked(follow_up(&task, "private"), "/after")).await;
    assert!(kinds(&inbox.until("/after", "COMPLETED").await).ends_with(&WHOLE_TURN[1..]));
    assert_eq!(kinds(&inbox.posts("/before")).last(), Some(&"AUTH_REQUIRED"));
}

#[tokio::test]
async fn the_library_s_receiver_takes_each_genuine_event_of_an_expected_task_once() {
    let (host, inbox) = serve(Puppet::new().server()).await;
    let stranger = Host::start(Puppet::new().server()).await;
    for (n, wire) in WIRES.into_iter().enumerate() {
        let (client, path) = (host.client(wire).await, &format!("/{n}"));
        let url = inbox.url(path);
        let task = run(&client, with_hook("hello", Config::new(&url))).await;
        caught_up(&host).await;
        let posts = inbox.posts(path);
        let refusal = async |receiver: &WebhookReceiver, body: &[u8]| {
            receiver.receive(&posts[0].headers, body).await.unwrap_err().status().as_u16()
        };

        let receiver = WebhookReceiver::new(&client, &url).unwrap();
        assert_eq!(refusal(&receiver, &posts[0].body).await, 404);
        receiver.expect(&task.id);
        assert_eq!(refusal(&receiver, &posts[1].body).await, 401);
        for (agent, url) in [(&client, &inbox.url("/other")), (&stranger.client(wire).await, &url)]
        {
            let wrong = WebhookReceiver::new(agent, url).unwrap();
            wrong.expect(&task.id);
            assert_eq!(refusal(&wrong, &posts[0].body).await, 401);
        }

        let mut heard = Task::default();
        for post in &posts {
            let receive = async || receiver.receive(&post.headers, &post.body).await.unwrap();
            drop(receive().await.unwrap());
            heard.apply(receive().await.unwrap().handled());
            assert!(receive().await.is_none());
        }
        assert!(receiver.receive(&posts[0].headers, &posts[0].body).await.unwrap().is_none());
        assert_eq!((heard.status.state, heard.text()), (task.status.state, task.text()));
    }
}
