//! No source shows or stores the operator's secrets, in a successful reply either.

use serde_json::json;

use super::{Published, Service, assert_says, data};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, state, text};

const KEY: &str = "k3y/with+odd=characters";

#[tokio::test]
async fn an_api_that_repeats_its_request_gives_away_the_tenant_and_no_credential() {
    let headers = format!("headers = {{ X-Api-Key = '{KEY}', X-Tenant = 'north' }}");
    let site = Published::start(|it| it.config("", &format!("{}, {headers}", it.with_key()))).await;
    let reply = site.http.say("echo").await;
    let seen = &data(&reply)["headers"];
    assert_eq!((&seen["x-api-key"], &seen["x-tenant"]), (&json!("[hidden]"), &json!("north")));
    assert!(
        site.shell.has_stored("north")
            && !site.shell.has_stored(KEY)
            && !site.shell.has_stored("SECRET")
    );
}

#[tokio::test]
async fn a_command_that_prints_its_secrets_in_pieces_gives_none_away() {
    let script =
        r#"printf 'in %s: k3y/with' "$REGION"; sleep 0.2; printf '+odd=characters %s k3y' "$1""#;
    let shell = Shell::new().with("SHOP_TOKEN", "opensesame");
    shell.write("work/leak.sh", script);
    let config = format!(
        "[[agents.a.sources]]\nexec = ['sh', 'leak.sh', '${{SHOP_TOKEN}}']\n\
         env = {{ API_KEY = '{KEY}', REGION = 'eu-west-1' }}"
    );
    let served = Served::config(&shell, &config).await;
    let reply = Http::new(&served.url).say("go").await;
    assert_eq!(text(&reply), "in eu-west-1: [hidden] [hidden] k3y");
}

#[tokio::test]
async fn nor_does_an_upstream_or_an_mcp_server() {
    let (service, shell) = (Service::start().await, Shell::new());
    // It sends the key on as a tenant, which it does not hide, and the service repeats that.
    let inner = service.config("", &format!("{}, headers.X-Tenant = '{KEY}'", service.with_key()));
    let inner = Served::config(&shell, &inner).await;
    for source in [format!("upstream = '{}'", inner.url), format!("mcp = '{}/mcp'", inner.url)] {
        let config = format!("agents.a.sources = [{{ {source}, headers.X-Shop-Token = '{KEY}' }}]");
        let site = Published::start(|_| config).await;
        let reply = site.http.say("echo").await;
        assert_eq!(state(&reply), "COMPLETED");
        assert_says(&text(&reply), &[r#""x-tenant":"[hidden]""#]);
        assert!(!reply.to_string().contains(KEY) && !site.shell.has_stored(KEY), "{source}");
    }
}
