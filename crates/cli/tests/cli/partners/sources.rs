//! Callers' own credentials at MCP servers, commands and upstreams.

use serde_json::json;

use super::accounts::oauth;
use super::{KEYS, calling_as, id, last_header, link, refusal};
use crate::call::mock::{Mock, REST, Then, sse, task};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::Provider;
use crate::serve::http::{Http, message, state, text, until};
use crate::serve::mcp_source::Site;

/// The text of `call`, in a context that each caller names alike.
async fn answer(served: &Served, caller: &str, call: &str) -> String {
    let mut message = message(json!({ "text": call }));
    message["contextId"] = "ours".into();
    text(&calling_as(served, caller).send(message).await)
}

async fn serve(site: &Site, more: &str) -> Served {
    let served = Served::config(&site.shell, &format!("{KEYS}\n{}", site.config(more))).await;
    let http = Http::new(&served.url);
    until(async || http.get("/.well-known/agent-card.json").await.text.contains("whoami")).await;
    served
}

#[tokio::test]
async fn an_mcp_server_gets_each_caller_s_own_headers_or_variables() {
    for (server, table) in [
        ("server_v2.py http", "headers.X-User"),
        ("server_v1.py http", "headers.X-User"),
        ("server_v2.py stdio", "env.USER"),
    ] {
        let site = Site::new(server).await;
        site.shell.write("work/user", "ann");
        let more = format!(
            "{table} = 'nobody'\ncallers.acme.{table} = '${{file:user}}'\ncallers.globex.{table} = 'bob'"
        );
        let served = serve(&site, &more).await;
        for (caller, user) in [("acme", "ann"), ("globex", "bob"), ("acme", "ann")] {
            assert_eq!(answer(&served, caller, "whoami").await, user, "{server}");
        }
        assert!(
            refusal(&calling_as(&served, "stranger").say("whoami").await).contains("no credential")
        );
        site.shell.write("work/user", "amy");
        until(async || answer(&served, "acme", "whoami").await == "amy").await;
    }
}

#[tokio::test]
async fn an_mcp_server_is_called_with_a_connected_account() {
    let (provider, site) = (Provider::start().await, Site::new("server_v2.py http").await);
    let served = serve(&site, &oauth(&provider)).await;
    for (caller, user) in [("acme", "ann"), ("globex", "bob")] {
        let http = calling_as(&served, caller);
        let waiting = http.say("whoami").await;
        provider.browse(link(&waiting), Some(user)).await;
        assert_eq!(text(&http.once(id(&waiting), "COMPLETED").await), user);
    }
    assert_eq!(answer(&served, "acme", "whoami").await, "ann");
}

#[tokio::test]
async fn a_command_gets_its_caller_s_own_variables_and_shows_no_secret() {
    let config = format!(
        "{KEYS}\n[[agents.a.sources]]\nexec = ['sh', '-c', 'echo $USER $API_TOKEN; echo got $API_TOKEN >&2']\n\
         env.USER = 'nobody'\ncallers.globex = {{}}\n\
         callers.acme.env = {{ USER = 'ann', API_TOKEN = 'the-secret-of-acme' }}"
    );
    let shell = Shell::new();
    let served = Served::config(&shell, &config).await;
    assert_eq!(answer(&served, "acme", "go").await.trim(), "ann [hidden]");
    served.logged("got [hidden]").await;
    assert_eq!(answer(&served, "globex", "go").await.trim(), "nobody");
    assert!(refusal(&calling_as(&served, "stranger").say("go").await).contains("no credential"));
}

#[tokio::test]
async fn an_upstream_is_told_who_calls_and_gets_that_caller_s_secret() {
    let done =
        || sse(format!("data: {}\n\n", json!({ "task": task("COMPLETED", &[]) })), Then::Close);
    let (upstream, shell) = (Mock::agent(&[REST], [done(), done()]).await, Shell::new());
    shell.write("work/token", "the-first");
    let config = format!(
        "{KEYS}\n[[agents.a.sources]]\nupstream = '{}'\nheaders.Authorization = 'Bearer the-shared'\n\
         callers.acme.headers.Authorization = 'Bearer ${{file:token}}'",
        upstream.url
    );
    let served = Served::config(&shell, &config).await;
    for secret in ["the-first", "the-second"] {
        assert_eq!(state(&calling_as(&served, "acme").say("hello").await), "COMPLETED");
        let sent = upstream.seen().pop().unwrap();
        assert_eq!(
            Vec::from_iter(sent.headers.get_all("authorization")),
            [&format!("Bearer {secret}")]
        );
        assert_eq!(last_header(&upstream, "duta-caller").unwrap(), "key:acme");
        shell.write("work/token", "the-second");
        served.logged("the configuration was reloaded").await;
    }
    assert_eq!(state(&calling_as(&served, "globex").say("hello").await), "REJECTED");
}
