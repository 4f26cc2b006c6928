//! Accounts that people connect, at a real issuer.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{api_config, calling_as, id, key_of, last_header, link};
use crate::call::mock::{Mock, ok, status};
use crate::call::shell::{Ran, Shell};
use crate::harness::Served;
use crate::provider::{Provider, claims};
use crate::serve::http::{Http, message, state, text, until};
use crate::serve::scratch::Scratch;

const KEY: &str = "a-key-that-is-long-enough-for-this-test";

pub(super) fn oauth(provider: &Provider) -> String {
    format!(
        "oauth = {{ grant = 'authorization_code', issuer = '{}', client_id = 'accounts', \
         client_secret = 'accounts-secret', scopes = ['read'], resource = 'urn:api', encryption_key = '{KEY}' }}\n",
        provider.url
    )
}

pub(super) struct Setup {
    pub(super) provider: Provider,
    pub(super) api: Mock,
    shell: Shell,
    config: String,
}

impl Setup {
    pub(super) async fn new(more: &str) -> Self {
        let (provider, api, shell) = (Provider::start().await, Mock::start().await, Shell::new());
        let config = api_config(&shell, &api, &(oauth(&provider) + more));
        shell.write("work/duta.toml", &config);
        Self { provider, api, shell, config }
    }

    pub(super) async fn serve(&self) -> Served {
        Served::start(&self.shell, "serve").await
    }

    /// Connects the account of `user` for `caller`, by a call of `look`.
    async fn connect(&self, caller: &Http, user: &str) {
        let waiting = caller.say("look").await;
        self.api.reply(ok(json!({})));
        let page = self.provider.browse(link(&waiting), Some(user)).await;
        assert!(page.contains("Your account is connected"), "{page}");
        caller.once(id(&waiting), "COMPLETED").await;
    }

    /// The user that the API sees for a call of `caller`'s.
    async fn user_of(&self, caller: &Http) -> Value {
        self.api.reply(ok(json!({})));
        assert_eq!(state(&caller.say("look").await), "COMPLETED");
        claims(&last_header(&self.api, "authorization").unwrap())["sub"].take()
    }
}

async fn follow_up(caller: &Http, task: &str) -> Value {
    let mut again = message(json!({ "text": "book seat=other" }));
    again["taskId"] = task.into();
    caller.send(again).await
}

#[tokio::test]
async fn each_caller_calls_as_its_own_account_whose_token_is_never_stored_or_shown() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let [acme, globex] = ["acme", "globex"].map(|name| calling_as(&served, name));
    setup.connect(&acme, "ann").await;
    setup.connect(&globex, "bob").await;
    assert_eq!([setup.user_of(&acme).await, setup.user_of(&globex).await], ["ann", "bob"]);

    let token = last_header(&setup.api, "authorization").unwrap().replace("Bearer ", "");
    setup.api.reply(ok(json!({ "got": token })));
    assert!(text(&globex.say("look").await).contains("[hidden]"));
    assert!(!setup.shell.has_stored(&token[token.len() - 20..]) && !setup.shell.has_stored(KEY));
    assert_eq!(setup.shell.text("audit export").await.matches("ConnectAccount").count(), 2);
}

#[tokio::test]
async fn a_link_names_its_caller_and_works_once_and_only_from_the_browser_that_saw_its_page() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let waiting = calling_as(&served, "acme").say("look").await;
    let (link, stranger) = (link(&waiting), Http::new(""));
    let page = stranger.get(link).await;
    assert!(page.text.contains("Let <bdi>acme</bdi> use your account?"), "{}", page.text);
    let action = page.text.split("action=\"").nth(1).unwrap().split('"').next().unwrap();
    let cookie = page.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let browser = stranger.with("cookie", cookie);
    assert_eq!(stranger.call(&format!("POST {link}{action}"), "").await.status, 403);
    assert_eq!(browser.call(&format!("POST {link}"), "").await.status, 403);

    let begun = browser.call(&format!("POST {link}{action}"), "").await;
    assert_eq!(browser.call(&format!("POST {link}{action}"), "").await.status, 410);
    assert_eq!(browser.get(link).await.status, 410);
    // Somebody who is sent straight to the issuer has not seen who would get access.
    let page =
        setup.provider.browse(begun.headers["location"].to_str().unwrap(), Some("ann")).await;
    assert!(page.contains("began in another browser"), "{page}");
    assert!(setup.provider.grants().await.is_empty() && setup.api.seen().is_empty());
    assert_eq!(stranger.get(&format!("{}/oauth/connect/guess", served.url)).await.status, 410);
}

#[tokio::test]
async fn a_waiting_call_outlasts_a_kill_gives_a_new_link_and_runs_as_it_was_sent() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let waiting = calling_as(&served, "acme").say("book seat=aisle").await;
    served.kill().await;
    let served = setup.serve().await;
    let acme = calling_as(&served, "acme");
    let again = follow_up(&acme, id(&waiting)).await;
    assert_ne!(link(&again), link(&waiting));
    setup.api.reply(ok(json!({})));
    setup.provider.browse(link(&again), Some("ann")).await;
    acme.once(id(&waiting), "COMPLETED").await;
    assert_eq!(
        Vec::from_iter(setup.api.seen().into_iter().map(|it| it.line)),
        ["POST /a?seat=aisle"]
    );
}

#[tokio::test]
async fn every_waiting_call_goes_on_but_a_write_that_was_sent_again() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let acme = calling_as(&served, "acme");
    let mut waiting = Vec::new();
    for call in ["book seat=a", "look", "book seat=b", "book seat=a"] {
        waiting.push(acme.say(call).await);
        setup.api.reply(ok(json!({})));
    }
    let others = calling_as(&served, "globex").say("look").await;
    setup.provider.browse(link(&waiting[3]), Some("ann")).await;
    for task in &waiting[1..] {
        acme.once(id(task), "COMPLETED").await;
    }
    assert_eq!(
        state(&acme.get(&format!("/tasks/{}", id(&waiting[0]))).await.json),
        "AUTH_REQUIRED"
    );
    assert_eq!(setup.api.seen().len(), 3);
    assert_eq!(Http::new("").get(link(&others)).await.status, 200);
}

#[tokio::test]
async fn a_refusal_at_the_issuer_cancels_the_call_and_a_canceled_call_s_link_is_gone() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let acme = calling_as(&served, "acme");
    let waiting = acme.say("look").await;
    assert!(setup.provider.browse(link(&waiting), None).await.contains("did not give access"));
    acme.once(id(&waiting), "CANCELED").await;

    let waiting = acme.say("look").await;
    acme.call(&format!("POST /tasks/{}:cancel", id(&waiting)), "{}").await;
    assert_eq!(Http::new("").get(link(&waiting)).await.status, 410);
}

#[tokio::test]
async fn an_approval_holds_across_the_wait_and_a_rule_that_is_new_is_applied() {
    let setup = Setup::new("[agents.a.skills.book]\napproval = true").await;
    let served = setup.serve().await;
    let acme = calling_as(&served, "acme");
    let (held, other) = (acme.say("book seat=a").await, acme.say("look").await);
    setup.shell.text(&format!("approval grant {}", id(&held))).await;
    let task = async || json!({ "task": acme.get(&format!("/tasks/{}", id(&held))).await.json });
    until(async || task().await.to_string().contains("duta/connect")).await;
    setup.shell.write(
        "work/duta.toml",
        format!("{}\n[agents.a.skills.look]\nallow = 'false'", setup.config),
    );
    served.logged("the configuration was reloaded").await;

    setup.api.reply(ok(json!({})));
    setup.provider.browse(link(&task().await), Some("ann")).await;
    acme.once(id(&held), "COMPLETED").await;
    assert!(super::refusal(&follow_up(&acme, id(&other)).await).contains("not allowed"));
    assert_eq!(setup.api.seen().len(), 1);
}

#[tokio::test]
async fn a_refused_token_is_refreshed_once_across_replicas() {
    let (setup, database) = (Setup::new("").await, Scratch::new().await);
    let replica = async |name: &str| {
        Served::start(
            &setup.shell,
            &format!("serve --database '{}' --data-dir {name}", database.url()),
        )
        .await
    };
    let replicas = [replica("one").await, replica("two").await];
    let callers = replicas.each_ref().map(|served| calling_as(served, "acme"));
    setup.connect(&callers[0], "ann").await;

    // This API refuses the first token, and answers slowly so that the calls overlap.
    let first = last_header(&setup.api, "authorization").unwrap();
    let api = axum::Router::new().fallback(async move |headers: http::HeaderMap| {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        status(if headers["authorization"] == first { 401 } else { 200 }, json!({}))
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, api).await });
    setup.shell.write("work/duta.toml", setup.config.replace(&setup.api.url, &url));
    for served in &replicas {
        served.logged("the configuration was reloaded").await;
    }

    let replies = join_all((0..20).map(|call| callers[call % 2].say("look"))).await;
    assert!(replies.iter().all(|reply| state(reply) == "COMPLETED"), "{replies:?}");
    let grants =
        Vec::from_iter(setup.provider.grants().await.into_iter().map(|mut it| it["type"].take()));
    assert_eq!(grants, ["authorization_code", "refresh_token"]);
    assert_eq!(setup.provider.revocations().await, 0);
}

#[tokio::test]
async fn a_wrong_key_stops_the_start_and_loses_nothing_and_a_key_can_be_changed() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    setup.connect(&calling_as(&served, "acme"), "ann").await;
    served.stop().await;
    let (old, new) = (format!("'{KEY}'"), "'another-key-that-is-long-enough-as-well'");
    let with_keys =
        |keys: &str| setup.shell.write("work/duta.toml", setup.config.replace(&old, keys));

    with_keys(new);
    let Ran { code, stderr, .. } = setup.shell.run("serve --listen 127.0.0.1:0").await;
    assert!(code != 0 && stderr.contains("is not the one that its connected accounts"), "{stderr}");
    for keys in [&format!("{new}, other_encryption_keys = [{old}]"), new] {
        with_keys(keys);
        let served = setup.serve().await;
        assert_eq!(setup.user_of(&calling_as(&served, "acme")).await, "ann");
        served.stop().await;
    }

    with_keys(&old);
    setup.shell.text("account revoke --all --agent a").await;
    link(&calling_as(&setup.serve().await, "acme").say("look").await);
}

#[tokio::test]
async fn an_account_is_listed_revoked_at_its_issuer_and_erased() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let [acme, globex] = ["acme", "globex"].map(|name| calling_as(&served, name));
    setup.connect(&acme, "ann").await;
    setup.connect(&globex, "bob").await;
    let listed = setup.shell.text("account list").await;
    assert!(listed.contains("connected  key:acme  a") && listed.contains("key:globex"), "{listed}");

    setup.shell.text("account revoke acme").await;
    link(&acme.say("look").await);
    until(async || setup.provider.revocations().await == 1).await;
    assert_eq!(setup.shell.json("account list").await["caller"], "key:globex");
    assert_eq!(setup.user_of(&globex).await, "bob");
    assert_ne!(setup.shell.run("account revoke acme").await.code, 0);
    setup.connect(&acme, "amy").await;
    assert_eq!(setup.user_of(&acme).await, "amy");

    assert!(setup.shell.text("erase --caller globex").await.contains("1 connected account"));
    link(&globex.say("look").await);
    assert_eq!(setup.shell.json("account list").await["caller"], "key:acme");
}

#[tokio::test]
async fn the_client_shows_the_link_and_waits_for_the_result() {
    let setup = Setup::new("").await;
    let served = setup.serve().await;
    let flags = format!("-a {} --api-key {}", served.url, key_of("acme"));
    let sent = setup.shell.text(&format!("send {flags} look")).await;
    let word = |start: &str| sent.split(start).nth(1).unwrap().split_whitespace().next().unwrap();
    let (task, link) = (word("Task ID:"), word("sign in:"));
    let mut waiting =
        setup.shell.command(&format!("task subscribe {flags} {task}")).spawn().unwrap();
    let mut notes = BufReader::new(waiting.stderr.take().unwrap()).lines();
    assert!(notes.next_line().await.unwrap().unwrap().contains(link));
    setup.api.reply(ok(json!({ "seats": 7 })));
    setup.provider.browse(link, Some("ann")).await;
    assert!(Ran::of(waiting).await.stdout.contains("seats"));
}
