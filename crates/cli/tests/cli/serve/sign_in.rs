//! Signing in to the binary, with the tokens of a real provider.

use serde_json::json;

use super::http::Http;
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::provider::Provider;

const AUDIENCE: &str = "https://agents.example";
const WHO: &str = r#"
[[agents.a.sources]]
exec = ["printenv", "DUTA_CALLER"]

[agents.a.skills.run]
scopes = ["member"]
"#;

#[tokio::test]
async fn a_real_provider_s_tokens_sign_in_on_every_wire_and_no_refused_one_is_logged() {
    let (provider, shell) = (Provider::start().await, Shell::new());
    let issuer = &provider.url;
    let config = format!("auth.issuers = [{{ url = {issuer:?}, audience = {AUDIENCE:?} }}]\n{WHO}");
    let served = Served::config(&shell, &config).await;
    assert!(served.said("--bearer").await.contains(&format!("needs a token from {issuer}.")));

    let token = provider.token("service", AUDIENCE, "member").await;
    let send = |token: &str| format!("send -a {} --bearer {token} hello", served.url);
    for binding in ["JSONRPC", "HTTP+JSON", "GRPC"] {
        for version in ["1.0", "0.3"] {
            let line = format!("{} --transport {binding} --a2a-version {version}", send(&token));
            assert!(shell.text(&line).await.contains(&format!("{issuer}#service")));
        }
    }
    let card = Http::new(&served.url).get("/.well-known/agent-card.json").await.json;
    for (scheme, flow, member, path) in [
        ("oauthClient", "clientCredentials", "tokenUrl", "token"),
        ("oauthCode", "authorizationCode", "authorizationUrl", "auth"),
        ("oauthDevice", "deviceCode", "deviceAuthorizationUrl", "device/auth"),
    ] {
        let flows = &card["securitySchemes"][scheme]["oauth2SecurityScheme"]["flows"];
        assert_eq!(flows[flow][member], format!("{issuer}/{path}"));
    }

    let refused = [
        (provider.token("service", "https://other.example", "member").await, "another audience"),
        (provider.mint(json!({ "sub": "ann", "aud": AUDIENCE, "exp": 1 })).await, "has expired"),
        (format!("{}AAAA", &token[..token.len() - 4]), "signature is wrong"),
    ];
    for (token, why) in &refused {
        assert_eq!(shell.run(&send(token)).await.code, 4);
        served.logged(why).await;
    }
    let log = served.stop().await.stderr;
    assert!(refused.iter().flat_map(|(token, _)| token.split('.')).all(|it| !log.contains(it)));
}

#[tokio::test]
async fn on_agentcore_the_card_has_the_runtime_s_url() {
    const URL: &str = "https://runtime.example/runtimes/arn%3Aaws%3Aone/invocations";
    let shell = Shell::new().with("AGENTCORE_RUNTIME_URL", &format!("{URL}/"));
    let served = Served::config(&shell, &format!("auth.front = true\n{WHO}")).await;
    served.said("leaves sign-in to the platform").await;
    let http = Http::new(&served.url).with("x-forwarded-for", "192.0.2.1");
    let card = http.get("/.well-known/agent-card.json").await.json;
    assert!(card["supportedInterfaces"][0]["url"].as_str().unwrap().starts_with(URL));
    assert_eq!(super::http::text(&http.say("hello").await), "front\n");
}

#[tokio::test]
async fn sign_in_that_cannot_work_is_refused_at_start_and_shows_no_password() {
    let shell = Shell::new();
    for (table, why) in [
        (
            "[[auth.issuers]]\nurl = 'https://u:hunter2@x'\naudience = 'a'",
            "line 2: an issuer cannot",
        ),
        ("[[auth.issuers]]\nurl = 'https://x'", "missing field `audience`"),
        ("[[auth.workloads]]\nid = 'a.example'\nscopes = []", "set `tls.client_ca`"),
        ("[auth]\nfront = true\npublic = true", "`auth.front`"),
    ] {
        shell.write("work/duta.toml", format!("{table}\n[[agents.a.sources]]\necho = true"));
        let refusal = shell.run("serve --dry-run").await.stderr;
        assert!(refusal.contains(why) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[tokio::test]
async fn an_id_token_is_refused_where_one_application_is_both_client_and_api() {
    const APP: &str = "6e74172b-be56-4843-9ff4-e66a39bb12e3";
    let (provider, shell) = (Provider::start().await, Shell::new());
    let config =
        format!("auth.issuers = [{{ url = {:?}, audience = {APP:?} }}]\n{WHO}", provider.url);
    let served = Served::config(&shell, &config).await;
    let entra = json!({ "sub": "ann", "aud": APP, "tid": "t", "ver": "2.0", "roles": ["member"] });
    for (more, status) in
        [("nonce", 401), ("preferred_username", 401), ("azp", 200), ("appid", 200)]
    {
        let mut claims = entra.clone();
        claims[more] = APP.into();
        let bearer = format!("Bearer {}", provider.mint(claims).await);
        let reply = Http::new(&served.url).with("authorization", &bearer).get("/tasks").await;
        assert_eq!((reply.status, reply.text.contains("an ID token")), (status, status == 401));
    }
}
