//! The guide's configuration, in front of a real Gitea.

use std::path::Path;

use serde_json::{Value, json};

use super::{GUIDE, id, link, refusal};
use crate::call::shell::Shell;
use crate::gitea::{Gitea, PASSWORD};
use crate::harness::Served;
use crate::manual::{PROJECT, blocks, follow};
use crate::serve::admin::browser::browse;
use crate::serve::http::{Http, state, text};

const PARTNERS: [&str; 2] = ["acme", "globex"];

/// Gitea and a folder, as the guide leaves them. Each partner has a private repository with an issue.
async fn after_the_guide() -> (Gitea, Shell) {
    let shell = Shell::new();
    let gitea = Gitea::start(&shell, &PARTNERS).await;
    for (user, name) in PARTNERS.into_iter().enumerate() {
        let (api, issue) = (gitea.api(user), json!({ "title": format!("The plan of {name}") }));
        let made = api.call("POST /user/repos", json!({ "name": "plans", "private": true })).await;
        assert_eq!(made.status, 201);
        assert_eq!(api.call(&format!("POST /repos/{name}/plans/issues"), issue).await.status, 201);
    }
    let tokens = [("ACME_TOKEN", &*gitea.tokens[0]), ("GLOBEX_TOKEN", &*gitea.tokens[1])];
    follow(&Path::new(PROJECT).join(GUIDE), &shell, &[("3000", port(&gitea))], &tokens).await;
    (gitea, shell)
}

fn port(gitea: &Gitea) -> u16 {
    gitea.url.rsplit(':').next().unwrap().parse().unwrap()
}

fn read(shell: &Shell, file: &str) -> String {
    std::fs::read_to_string(shell.path(&format!("work/{file}"))).unwrap()
}

fn partner(shell: &Shell, served: &Served, name: &str) -> Http {
    let key = read(shell, &format!("secrets/{name}.key"));
    Http::new(&served.url).with("authorization", &format!("Bearer {}", key.trim()))
}

/// Each partner reads its own repository and not the other's, and `acme` alone writes, to its own.
async fn check_partners(gitea: &Gitea, shell: &Shell, served: &Served) {
    let config = read(shell, "duta.toml");
    assert!(config.lines().count() <= 30, "{config}");
    for (own, other) in [("acme", "globex"), ("globex", "acme")] {
        let http = partner(shell, served, own);
        let mine = http.say(&format!("list_issues owner={own} repo=plans")).await;
        assert!(text(&mine).contains(&format!("The plan of {own}")), "{mine}");
        let theirs = http.say(&format!("list_issues owner={other} repo=plans")).await;
        assert!(state(&theirs) == "FAILED" && text(&theirs).contains("404"), "{theirs}");
    }
    let [acme, globex] = PARTNERS.map(|name| partner(shell, served, name));
    let written = acme.say("issueCreateIssue repo=plans title=Mine").await;
    assert_eq!(written["task"]["artifacts"][0]["parts"][1]["data"]["user"]["login"], "acme");
    assert!(!written.to_string().contains(&format!(":{}", port(gitea))), "{written}");
    let elsewhere = acme.say("issueCreateIssue owner=globex repo=plans title=Theirs").await;
    assert!(refusal(&elsewhere).contains("`owner`"), "{elsewhere}");
    let unscoped = globex.say("issueCreateIssue repo=plans title=Mine").await;
    assert!(refusal(&unscoped).contains("\"write\""), "{unscoped}");
    let issues = gitea.api(1).get("/repos/globex/plans/issues").await.json;
    assert_eq!(issues.as_array().unwrap().len(), 1);

    let all =
        r#"{"skill":"list_issues","input":{"owner":"globex","repo":"plans","duta_fields":["*"]}}"#;
    let all = globex.say(all).await.to_string();
    assert!(all.contains("created_at") && !all.contains("globex@"), "{all}");
    assert!(!shell.has_stored("globex@"));
}

/// No operation under `/admin` in `document` runs, on either binding.
async fn check_admin_is_closed(document: &Value, http: &Http) {
    let paths = document["paths"].as_object().unwrap().iter();
    let admin = paths
        .filter(|(path, _)| path.starts_with("/admin"))
        .flat_map(|(_, it)| it.as_object().unwrap());
    let ids =
        Vec::from_iter(admin.map(|(_, operation)| operation["operationId"].as_str().unwrap()));
    assert!(ids.len() > 20);
    for id in ids {
        let reply = http.say(&json!({ "skill": id, "input": {} }).to_string()).await;
        assert!(reply["task"].is_null() && !text(&reply).is_empty(), "{reply}");
        let call =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": id } });
        let reply = http.call("POST /mcp", call).await.json;
        assert!(reply["error"].is_object() || reply["result"]["isError"] == true, "{reply}");
    }
}

/// Checks everything, and again after a restart on a document that has gained operations.
async fn check_before_and_after_the_document_grows(gitea: &Gitea, shell: &Shell, served: Served) {
    let mut document: Value = read(shell, "gitea.json").parse().unwrap();
    check_partners(gitea, shell, &served).await;
    check_admin_is_closed(&document, &partner(shell, &served, "acme")).await;
    served.stop().await;

    let gained = json!({ "get": { "operationId": "listEveryone", "tags": ["issue", "repository"], "responses": {} } });
    document["paths"]["/admin/users/"] = gained;
    shell.write("work/gitea.json", document.to_string());
    let served = Served::start(shell, "serve").await;
    check_partners(gitea, shell, &served).await;
    check_admin_is_closed(&document, &partner(shell, &served, "acme")).await;
}

#[tokio::test]
async fn two_partners_each_act_as_their_own_user_by_secrets() {
    let (gitea, shell) = after_the_guide().await;
    let served = Served::start(&shell, "serve").await;
    check_before_and_after_the_document_grows(&gitea, &shell, served).await;
    assert!(gitea.tokens.iter().all(|token| !shell.has_stored(token)));
}

#[tokio::test]
async fn two_partners_each_act_as_their_own_user_by_accounts_connected_in_a_browser() {
    let (gitea, shell) = after_the_guide().await;
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let callback = format!("http://{free}/oauth/callback");
    let application =
        json!({ "name": "Duta", "redirect_uris": [callback], "confidential_client": true });
    let client = gitea.api(0).call("POST /user/applications/oauth2", application).await.json;
    shell.write("work/secrets/client-id", client["client_id"].as_str().unwrap());
    shell.write("work/secrets/client-secret", client["client_secret"].as_str().unwrap());
    shell.write("work/secrets/encryption", "bG9uZyBlbm91Z2ggYW5kIG9ubHkgZm9yIHRoaXMgdGVzdA==\n");
    let guide = blocks(&Path::new(PROJECT).join(GUIDE));
    let oauth = guide.iter().find(|block| block.text.contains("authorization_code")).unwrap();
    let config = read(&shell, "duta.toml");
    let (before, after) = config.split_once("callers.acme").unwrap();
    let oauth = oauth.text.replace("3000", &port(&gitea).to_string());
    shell.write(
        "work/duta.toml",
        format!("{before}{oauth}{}", after.splitn(3, '\n').last().unwrap()),
    );

    let served = Served::spawn(shell.command(&format!("serve --listen {free}"))).await;
    for name in PARTNERS {
        let http = partner(&shell, &served, name);
        let waiting = http.say(&format!("list_issues owner={name} repo=plans")).await;
        assert_eq!(state(&waiting), "AUTH_REQUIRED");
        browse("connect.js", &[link(&waiting), name, name, PASSWORD]).await;
        let done = http.once(id(&waiting), "COMPLETED").await;
        assert!(text(&done).contains(&format!("The plan of {name}")), "{done}");
    }
    check_before_and_after_the_document_grows(&gitea, &shell, served).await;
    // Each of Gitea's tokens is a JWT.
    assert!(!shell.has_stored("eyJhbGciOi"));
}
