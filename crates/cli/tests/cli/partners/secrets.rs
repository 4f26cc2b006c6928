//! A secret or a header for each caller, from variables and from files that change.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{api_config, calling_as, last_header, refusal};
use crate::call::mock::{Mock, ok, status};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::{Provider, claims};
use crate::serve::http::{Http, state, text, until};

const CALLERS: &str = "headers = { Authorization = 'token the-shared-secret', X-Tenant = 'all' }
    callers.acme.headers = { Authorization = 'token ${file:secrets/acme}' }
    callers.globex.headers = { Authorization = 'token ${GLOBEX_TOKEN}', X-Tenant = 'g' }";

async fn start(more: &str) -> (Shell, Mock, Served) {
    let (shell, api) =
        (Shell::new().with("GLOBEX_TOKEN", "the-secret-of-globex"), Mock::start().await);
    shell.write("work/secrets/acme", "\u{feff}the-secret-of-acme\r\n");
    let served = Served::config(&shell, &api_config(&shell, &api, more)).await;
    (shell, api, served)
}

/// The header `name` that the API gets for a call of `caller`'s.
async fn header_sent(api: &Mock, caller: &Http, name: &str) -> String {
    api.reply(ok(json!({})));
    let reply = caller.say("look").await;
    assert_eq!(state(&reply), "COMPLETED");
    last_header(api, name).unwrap()
}

#[tokio::test]
async fn each_caller_sends_its_own_headers_over_the_shared_ones_and_any_other_is_refused() {
    let (shell, api, served) = start(CALLERS).await;
    for (caller, tenant) in [("acme", "all"), ("globex", "g"), ("acme", "all")] {
        let sent = header_sent(&api, &calling_as(&served, caller), "authorization").await;
        assert_eq!(sent, format!("token the-secret-of-{caller}"));
        assert_eq!(last_header(&api, "x-tenant").unwrap(), tenant);
    }
    let refused = calling_as(&served, "stranger").say("look").await;
    assert!(refusal(&refused).contains("no credential for the caller `key:stranger`"), "{refused}");
    assert_eq!(api.seen().len(), 3);

    for reply in [ok, |body| status(401, body)] {
        api.reply(reply(json!({ "got": "the-secret-of-acme" })));
        assert!(text(&calling_as(&served, "acme").say("look").await).contains("[hidden]"));
    }
    assert!(!shell.has_stored("the-secret-of"));
}

#[tokio::test]
async fn a_secret_that_is_swapped_as_kubernetes_does_applies_with_no_restart() {
    let (shell, api, served) = start(CALLERS).await;
    let acme = calling_as(&served, "acme");
    let next = shell.write("work/secrets/..2/acme", "the-next-secret-of-acme\n");
    symlink(next, shell.path("work/secrets/new")).unwrap();
    // The document is not read again, so its loss does not matter.
    std::fs::remove_file(shell.path("work/api.json")).unwrap();
    std::fs::rename(shell.path("work/secrets/new"), shell.path("work/secrets/acme")).unwrap();
    until(async || header_sent(&api, &acme, "authorization").await.contains("next")).await;
    api.reply(ok(json!({ "got": "the-next-secret-of-acme" })));
    assert!(text(&acme.say("look").await).contains("[hidden]"));

    shell.write("work/secrets/..2/acme", "");
    served.logged("secrets/acme is empty").await;
    assert!(refusal(&acme.say("look").await).contains("no credential"));
}

#[tokio::test]
async fn a_partner_is_added_and_removed_with_no_restart() {
    let (shell, api, served) = start(CALLERS).await;
    let changed = CALLERS.replace("callers.acme", "callers.stranger");
    shell.write("work/duta.toml", api_config(&shell, &api, &changed));
    served.logged("the configuration was reloaded").await;
    header_sent(&api, &calling_as(&served, "stranger"), "authorization").await;
    assert!(refusal(&calling_as(&served, "acme").say("look").await).contains("no credential"));
}

#[tokio::test]
async fn a_reload_that_fails_still_takes_a_partner_away() {
    let (shell, api, served) = start(CALLERS).await;
    let is_refused = async |caller| {
        refusal(&calling_as(&served, caller).say("look").await).contains("no credential")
    };
    std::fs::remove_file(shell.path("work/secrets/acme")).unwrap();
    served.logged("the last configuration stays in use").await;
    assert!(is_refused("acme").await);
    header_sent(&api, &calling_as(&served, "globex"), "authorization").await;

    shell.write("work/secrets/acme", "the-secret-of-acme");
    served.logged("the configuration was reloaded").await;
    header_sent(&api, &calling_as(&served, "acme"), "authorization").await;

    shell.write("work/duta.toml", api_config(&shell, &api, CALLERS.lines().next().unwrap()));
    served.logged("now all would share one").await;
    for caller in ["acme", "globex", "stranger"] {
        assert!(is_refused(caller).await, "{caller}");
    }
}

#[tokio::test]
async fn a_file_in_an_address_or_an_api_key_applies_with_no_restart() {
    let (shell, api) = (Shell::new(), Mock::start().await);
    shell.write("work/query", "the-first-query-key");
    shell.write("work/key", super::key_of("acme"));
    let config = api_config(&shell, &api, "")
        .replace(&api.url, &format!("{}/?key=${{file:query}}", api.url))
        .replace(&super::key_of("acme"), "${file:key}");
    let served = Served::config(&shell, &config).await;
    shell.write("work/query", "the-second-query-key");
    shell.write("work/key", super::key_of("renewed"));
    until(async || calling_as(&served, "acme").get("/tasks").await.status == 401).await;
    api.reply(ok(json!({})));
    assert_eq!(state(&calling_as(&served, "renewed").say("look").await), "COMPLETED");
    assert_eq!(api.seen()[0].line, "GET /a?key=the-second-query-key");
}

#[tokio::test]
async fn a_header_is_worked_out_from_the_caller_and_no_input_sets_it() {
    let more = r#"headers.Authorization = 'token the-shared-secret'
        caller_headers.Sudo = "{'acme': 'ann', 'stranger': ' admin'}[caller.subject]""#;
    let (_shell, api, served) = start(more).await;
    let acme = calling_as(&served, "acme");
    assert_eq!(header_sent(&api, &acme, "sudo").await, "ann");
    assert!(acme.say("look Sudo=admin").await["task"].is_null());
    for caller in ["globex", "stranger"] {
        let refused = calling_as(&served, caller).say("look").await;
        assert!(refusal(&refused).contains("cannot tell which user"), "{refused}");
    }
    assert_eq!(api.seen().len(), 1);
}

#[tokio::test]
async fn an_anonymous_caller_gets_no_user_at_the_api() {
    let more = "caller_headers.Sudo = 'caller.subject'\n[agents.a.skills.look]\npublic = true";
    let (shell, api) = (Shell::new(), Mock::start().await);
    shell.write("work/duta.toml", api_config(&shell, &api, more));
    let served = Served::start(&shell, "serve --public").await;
    assert!(refusal(&Http::new(&served.url).say("look").await).contains("has signed in"));
    assert!(api.seen().is_empty());
}

#[tokio::test]
async fn a_caller_s_token_is_exchanged_once_by_a_client_that_signs_in_with_a_key() {
    let provider = Provider::start().await;
    for algorithm in ["RS256", "ES256"] {
        let (shell, api) = (Shell::new(), Mock::start().await);
        shell.write("work/key.pem", provider.client_key(algorithm).await);
        let more = format!(
            "oauth = {{ grant = 'token_exchange', issuer = '{0}', client_id = 'signer', \
             client_key = '${{file:key.pem}}', resource = 'urn:api' }}\n\
             [[auth.issuers]]\nurl = '{0}'\naudience = 'urn:signer'",
            provider.url
        );
        let served =
            Served::config(&shell, &api_config(&shell, &api, &more).replace(super::KEYS, "")).await;
        let before = provider.grants().await.len();
        let mut callers = Vec::new();
        for user in ["ann", "bob"] {
            let token =
                provider.mint(json!({ "sub": user, "aud": "urn:signer", "scope": "read" })).await;
            callers.push((
                user,
                Http::new(&served.url).with("authorization", &format!("Bearer {token}")),
            ));
        }
        for (user, http) in callers.iter().chain(&callers) {
            let sent = claims(&header_sent(&api, http, "authorization").await);
            assert_eq!([&sent["sub"], &sent["aud"]], [*user, "urn:api"]);
        }
        assert_eq!(provider.grants().await.len(), before + 2);
    }
}

#[tokio::test]
async fn a_wrong_credential_gets_its_line_and_cause() {
    let (shell, api) = (Shell::new(), Mock::start().await);
    shell.write("work/lines", "one\ntwo\n");
    shell.write("work/token", "17a546f4db0e8c7a546f4db0e8c7");
    let oauth = "oauth = { issuer = 'https://id.example', client_id = 'a'";
    for (more, line, cause) in [
        ("callers.acme.headers.A = '${file:absent}'".to_owned(), 10, "cannot read absent"),
        ("callers.acme.headers.A = '${file:lines}'".to_owned(), 10, "has a line break"),
        ("callers.acme.header.A = 'a'".to_owned(), 10, "did you mean `headers`"),
        ("callers.acme.headers.Authorisation = 'a'".to_owned(), 10, "mean `Authorization`"),
        ("caller_headers.Sudo = '${file:token}'".to_owned(), 10, "[hidden]"),
        ("callers.acme.env.A = 'a'".to_owned(), 6, "takes only `headers`"),
        ("caller_headers.Sudo = 'caller.user'".to_owned(), 10, "`caller` has no `user`"),
        ("caller_headers.Sudo = 'input.user'".to_owned(), 10, "only `caller` and `actors`"),
        (format!("{oauth} }}"), 6, "needs `client_secret` or `client_key`"),
        (format!("{oauth}, client_key = 'key.pem' }}"), 6, "For a file, write"),
        (format!("{oauth}, grant = 'authorization_code' }}"), 6, "`encryption_key` must be"),
        ("[agents.a.skills.book]\nset.seat = 'aisle'".to_owned(), 11, "takes quotes of its own"),
        ("[agents.a.skills.book]\nset.saet = 1".to_owned(), 11, "did you mean `seat`"),
    ] {
        shell.write("work/duta.toml", api_config(&shell, &api, &more));
        let said = shell.run("serve --dry-run").await.stderr;
        assert!(said.contains(&format!("line {line}:")) && said.contains(cause), "{more}: {said}");
    }
    shell.write("work/duta.toml", api_config(&shell, &api, "callers.acmee = {}"));
    assert!(shell.run("serve --dry-run").await.stderr.contains("did you mean `acme`"));
    let more = "headers.Authorization = 'a'\ncallers.acme.headers.X-Token = 'b'";
    shell.write("work/duta.toml", api_config(&shell, &api, more));
    assert!(shell.run("serve --dry-run").await.stderr.contains("`acme` has no `Authorization`"));
    assert!(api.seen().is_empty());
}
