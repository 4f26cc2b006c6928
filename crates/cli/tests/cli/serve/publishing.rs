//! Which operations of an API become skills, for whom, and what the API then sees.

use axum::extract::Request;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::http::{Http, message, state, text};
use crate::call::shell::Shell;
use crate::harness::Served;

pub(super) const DOCUMENT: &str = "
openapi: 3.0.3
info: { title: Café, version: 2.1.0, description: Sells coffee. }
servers: [{ url: 'http://127.0.0.1:1' }]
paths:
  /items/{id}:
    parameters: [{ name: id, in: path, required: true, schema: { type: string } }]
    get: { operationId: item, responses: { 200: { description: ok } } }
    delete: { operationId: remove, responses: { 204: { description: ok } } }
  /quote:
    post:
      operationId: quote
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [cups], properties: { cups: { type: integer, default: 2 } } }
      responses: { 200: { description: ok } }
  /broken:
    get: { operationId: broken, parameters: [{ $ref: '#/nowhere' }], responses: { 200: { description: ok } } }
";

/// An API that answers with what it was sent, but for a few items.
async fn api() -> String {
    let answer = async |request: Request| {
        let (head, body) = request.into_parts();
        let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap());
        let body = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap().into())
            .unwrap();
        let headers = ["authorization", "x-api-key", "duta-caller"].map(header);
        let seen = json!({ "path": head.uri.path(), "body": body, "headers": headers });
        match head.uri.path() {
            "/items/gone" => {
                (StatusCode::NOT_FOUND, [("content-type", "text/plain")], "no such item".to_owned())
            }
            "/items/done" => (StatusCode::SEE_OTHER, [("location", "/items/gone")], String::new()),
            "/items/moved" => {
                (StatusCode::MOVED_PERMANENTLY, [("location", "/items/1")], String::new())
            }
            "/items/photo" => (StatusCode::OK, [("content-type", "image/png")], "PNG".to_owned()),
            _ => (StatusCode::OK, [("content-type", "application/json")], seen.to_string()),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    url
}

/// Each published skill's id, and whether it needs sign-in.
async fn published(source: &str, flags: &str) -> Vec<(String, bool)> {
    let shell = Shell::new();
    shell.write("work/api.yaml", DOCUMENT);
    shell.write("work/duta.toml", format!("[[agents.a.sources]]\nopenapi = 'api.yaml'\n{source}"));
    let card: Value =
        serde_json::from_str(&shell.text(&format!("serve --dry-run --public {flags}")).await)
            .unwrap();
    let skills = card["skills"].as_array().unwrap().iter();
    skills
        .map(|skill| {
            (skill["id"].as_str().unwrap().to_owned(), skill.get("securityRequirements").is_some())
        })
        .collect()
}

#[tokio::test]
async fn reads_are_published_and_public_by_default_and_each_skill_can_say_otherwise() {
    let secret = "headers = { Authorization = 'Bearer y' }\n";
    let cases: [(&str, &str, &[_]); 8] = [
        ("", "", &[("item", false)]),
        ("", "--allow-writes", &[("item", false), ("remove", true), ("quote", true)]),
        ("[agents.a.skills.remove]", "", &[("item", false), ("remove", true)]),
        (
            "[agents.a.skills]\nquote.read_only = true\nitem.publish = false",
            "",
            &[("quote", false)],
        ),
        (
            "[agents.a.skills]\nitem.scopes = ['member']\nquote.public = true",
            "",
            &[("item", true), ("quote", false)],
        ),
        (secret, "", &[("item", true)]),
        (&format!("{secret}[agents.a.skills.item]\npublic = true"), "", &[("item", false)]),
        (
            "[[agents.a.sources]]\nopenapi = 'api.yaml'\nprefix = 'b_'",
            "",
            &[("item", false), ("b_item", false)],
        ),
    ];
    for (source, flags, expected) in cases {
        let expected: Vec<_> =
            expected.iter().map(|(id, signed_in)| (id.to_string(), *signed_in)).collect();
        assert_eq!(published(source, flags).await, expected, "{source} {flags}");
    }
}

#[tokio::test]
async fn the_api_sees_its_own_credential_and_the_caller_s_name_and_its_replies_become_results() {
    let shell = Shell::new().with("API", &api().await);
    shell.write("work/api.yaml", DOCUMENT);
    let config = "
        auth = { public = true, api_keys = [{ caller = 'acme', key = 'x' }] }
        [[agents.a.sources]]
        openapi = 'api.yaml'
        base_url = '${API}'
        headers = { Authorization = 'Bearer y' }
        [agents.a.skills]
        item.public = true
        quote = { continue_url = 'https://example.com/?cups={cups}', example = { cups = 9 } }";
    let served = Served::config(&shell, config).await;
    let anonymous = Http::new(&served.url);
    let member = anonymous.with("authorization", "Bearer x").with("duta-caller", "key:root");
    let last_part = |mut reply: Value| reply["task"]["artifacts"][0]["parts"][1].take();

    assert_eq!(
        last_part(anonymous.with("duta-caller", "key:root").say("item id=1").await)["data"]["headers"],
        json!(["[hidden]", null, null])
    );
    assert_eq!(state(&anonymous.say("quote cups=1").await), "AUTH_REQUIRED");
    let quoted = member.say("quote cups=3.0").await;
    assert!(text(&quoted).ends_with("https://example.com/?cups=3"));
    assert_eq!(
        last_part(quoted)["data"],
        json!({ "path": "/quote", "body": r#"{"cups":3}"#, "headers": ["[hidden]", null, "key:acme"] })
    );
    assert!(text(&member.say("quote").await).contains(r#"{"cups":9}"#));

    let gone = member.say("item id=gone").await;
    assert!(
        state(&gone) == "FAILED"
            && text(&gone).contains("404")
            && text(&gone).contains("no such item")
    );
    assert_eq!(
        last_part(member.say("item id=photo").await),
        json!({ "raw": "UE5H", "mediaType": "image/png" })
    );
    assert!(text(&member.say("remove id=1").await).contains("Nothing was run"));
}

#[tokio::test]
async fn a_read_follows_a_redirect_and_only_a_declared_303_completes_a_write() {
    let shell = Shell::new();
    let archive = "    put: { operationId: archive, responses: { 303: { description: ok } } }\n";
    shell.write("work/api.yaml", DOCUMENT.replace("  /quote:", &format!("{archive}  /quote:")));
    let served = Served::start(
        &shell,
        &format!("serve --openapi api.yaml --allow-writes --base-url {}", api().await),
    )
    .await;
    let http = Http::new(&served.url);
    for (call, outcome, detail) in [
        ("item id=moved", "COMPLETED", "/items/1"),
        ("remove id=done", "FAILED", "pointed to /items/gone"),
        ("archive id=done", "COMPLETED", "is at /items/gone"),
        ("remove id=moved", "FAILED", "301 Moved Permanently and pointed to /items/1"),
        (&format!("item id={}", "x".repeat(70_000)), "FAILED", "too long for a URL"),
    ] {
        let reply = http.say(call).await;
        assert!(state(&reply) == outcome && text(&reply).contains(detail), "{}", text(&reply));
    }

    shell.write("work/api.yaml", format!("{DOCUMENT}  /quote:\n    get: {{ responses: {{}} }}\n"));
    assert!(
        shell
            .run("serve --openapi api.yaml --dry-run")
            .await
            .stderr
            .contains("/quote is given twice")
    );
}

#[tokio::test]
async fn a_file_part_fills_the_operation_s_file_field_by_its_bytes_or_an_allowed_url() {
    let upload = "  /upload:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            schema: { required: [scan], properties: { title: { type: string }, scan: { type: string, format: binary } } }
      responses: { 200: { description: ok } }";
    let (shell, api, files) = (Shell::new(), api().await, api().await);
    shell.write("work/api.yaml", format!("{DOCUMENT}{upload}"));
    let allowed = files.trim_start_matches("http://");
    let served = Served::start(
        &shell,
        &format!(
            "serve --openapi api.yaml --allow-writes --base-url {api} --egress-allow {allowed}"
        ),
    )
    .await;
    let send = async |files: &[Value]| {
        let mut call = message(json!({ "text": "upload title=Bill" }));
        call["parts"].as_array_mut().unwrap().extend_from_slice(files);
        Http::new(&served.url).send(call).await
    };
    let raw = json!({ "raw": "UE5H", "filename": "a.png", "mediaType": "image/png" });
    for file in [raw.clone(), json!({ "url": format!("{files}/items/photo"), "filename": "a.png" })]
    {
        let reply = send(&[file]).await;
        let body = reply["task"]["artifacts"][0]["parts"][1]["data"]["body"]
            .as_str()
            .unwrap_or_else(|| panic!("{reply}"));
        assert!(
            ["Bill", "filename=\"a.png\"", "image/png", "\r\n\r\nPNG\r\n"]
                .iter()
                .all(|piece| body.contains(piece)),
            "{body}"
        );
    }
    assert_eq!(send(&[json!({ "url": format!("{api}/items/photo") })]).await["error"]["code"], 400);
    assert_eq!(send(&[raw.clone(), raw]).await["error"]["code"], 400);
}
