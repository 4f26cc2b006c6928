//! Versions, routes, and requests that are malformed.

use duta::Server;
use duta::types::Version;
use serde_json::json;

use crate::host::Host;
use crate::http::{Http, message, text};
use crate::puppet::Puppet;

const OPERATIONS: [(&str, &str); 6] = [
    ("SendMessage", "POST /message:send"),
    ("SendStreamingMessage", "POST /message:stream"),
    ("GetTask", "GET /tasks/x"),
    ("ListTasks", "GET /tasks"),
    ("CancelTask", "POST /tasks/x:cancel"),
    ("SubscribeToTask", "GET /tasks/x:subscribe"),
];

#[tokio::test]
async fn a_wrong_or_missing_version_is_refused_on_every_operation_and_names_the_header() {
    let host = Host::start(Puppet::new().server()).await;
    for http in [
        host.http.with("a2a-version", "99.0"),
        host.http.with("a2a-version", ""),
        host.http.without("a2a-version"),
    ] {
        for (method, line) in OPERATIONS {
            let (rpc, rest) = (http.rpc(method, json!({})).await, http.call(line, "").await);
            assert_eq!(
                (rpc.status, &rpc.json["error"]["code"], &rpc.json["id"]),
                (200, &json!(-32009), &json!(7))
            );
            assert_eq!((rest.status, rest.reason()), (400, "VERSION_NOT_SUPPORTED"));
            assert!(
                rpc.text.contains("A2A-Version: 1.0") && rest.text.contains("A2A-Version: 1.0")
            );
        }
    }
    assert_eq!(host.http.with("a2a-version", "1.0.7").get("/tasks").await.status, 200);
    assert_eq!(host.http.without("a2a-version").get("/tasks?A2A-Version=1.0").await.status, 200);
    assert_eq!(
        host.http.with("a2a-version", "").rpc("tasks/get", json!({ "id": "x" })).await.json["error"]
            ["code"],
        -32001
    );
    assert_eq!(
        host.http.rpc("tasks/get", json!({ "id": "x" })).await.json["error"]["code"],
        -32601
    );

    let host = Host::start(Puppet::new().server().versions([Version::V1_0])).await;
    let old = host.http.without("a2a-version");
    assert_eq!(old.rpc("tasks/get", json!({ "id": "x" })).await.json["error"]["code"], -32009);
    assert!(!old.get("/.well-known/agent-card.json").await.text.contains("0.3"));
}

#[tokio::test]
async fn malformed_requests_get_their_binding_s_error_and_start_nothing() {
    let puppet = Puppet::new();
    let host = Host::start(puppet.server()).await;
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let with_parts = |parts: &str| {
        format!(r#"{{"message":{{"messageId":"m","role":"ROLE_USER","parts":{parts}}}}}"#)
    };
    let requests = [
        ("{".to_owned(), -32700, "not valid JSON"),
        (with_parts(&format!(r#"[{{"data":{deep}}}]"#)), -32700, "128"),
        ("{}".to_owned(), -32602, "message"),
        (with_parts("[]"), -32602, "message.parts"),
        (with_parts(r#"[{"text":"a","url":"b"}]"#), -32602, "message.parts[0]"),
        (with_parts(r#"[{"raw":"!"}]"#), -32602, "message.parts[0].raw"),
        (with_parts(r#"[{"text":"a"}]"#).replace("USER", "AGENT"), -32602, "message.role"),
    ];
    for (params, code, cause) in requests {
        let rest = host.http.call("POST /message:send", &params).await;
        let rpc = host
            .http
            .call(
                "POST /",
                format!(r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{params}}}"#),
            )
            .await;
        assert_eq!(
            (rest.status, rpc.status, &rpc.json["error"]["code"]),
            (400, 200, &json!(code)),
            "{cause}"
        );
        assert!(rest.text.contains(cause) && rpc.text.contains(cause), "{rest:?} {rpc:?}");
    }
    for (body, code) in [
        ("", -32700),
        ("[]", -32600),
        (r#"{"id":1,"method":"GetTask"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"x"}"#, -32601),
    ] {
        assert_eq!(host.http.call("POST /", body).await.json["error"]["code"], code, "{body}");
    }
    assert_eq!(
        (puppet.runs(), text(&host.http.say("still here").await)),
        (0, "still here".to_owned())
    );
}

#[tokio::test]
async fn what_the_card_does_not_offer_is_refused_as_the_specification_says() {
    let host = Host::start(Puppet::new().server().webhooks(false)).await;
    let inline = json!({ "message": message(json!({ "text": "a" })), "configuration": { "taskPushNotificationConfig": { "url": "https://example.com" } } });
    for reply in [
        host.http.rpc("SendMessage", inline).await,
        host.http.rpc("CreateTaskPushNotificationConfig", json!({ "taskId": "x" })).await,
        host.http.get("/tasks/x/pushNotificationConfigs").await,
    ] {
        assert_eq!(reply.reason(), "PUSH_NOTIFICATION_NOT_SUPPORTED");
    }
    assert_eq!(host.http.get("/extendedAgentCard").await.reason(), "UNSUPPORTED_OPERATION");
    let wrong_method = host.http.call("DELETE /tasks/x", "").await;
    assert_eq!(
        (wrong_method.status, wrong_method.headers["allow"].to_str().unwrap()),
        (405, "GET, HEAD")
    );
    assert_eq!(host.http.get("/nowhere").await.status, 404);
}

#[tokio::test]
async fn json_is_taken_under_either_type_but_not_as_a_web_page_could_post_it() {
    let host = Host::start(Puppet::new().server()).await;
    let send = async |http: Http| {
        let reply = http
            .call("POST /message:send", json!({ "message": message(json!({ "text": "a" })) }))
            .await;
        (reply.status, reply.headers["content-type"].to_str().unwrap().to_owned())
    };
    let typed = |media_type| host.http.with("content-type", media_type);
    assert_eq!(send(typed("application/a2a+json")).await, (200, "application/a2a+json".to_owned()));
    assert_eq!(
        send(typed("Application/JSON; charset=utf-8")).await,
        (200, "application/json".to_owned())
    );
    for name in ["a2a-extensions", "x-a2a-extensions"] {
        assert_eq!(send(host.http.with(name, "urn:unknown")).await.0, 200);
    }
    let curl = typed("application/x-www-form-urlencoded");
    assert_eq!(send(curl.clone()).await.0, 200);
    assert_eq!(send(curl.with("origin", "http://localhost")).await.0, 415);
    assert_eq!(send(typed("text/plain")).await.0, 415);
}

#[tokio::test]
async fn numbers_and_bytes_come_back_from_the_store_exactly() {
    let host = Host::start(Puppet::new().server()).await;
    let data = r#"{"n":1,"f":1.0,"big":9007199254740993,"huge":123456789012345678901234567890.5}"#;
    let body = format!(
        r#"{{"message":{{"message_id":"m","role":1,"parts":[{{"data":{data}}},{{"raw":"-_8"}}]}}}}"#
    );
    let id = host.http.call("POST /message:send", body).await.json["task"]["id"].take();
    let old = host.http.without("a2a-version").rpc("tasks/get", json!({ "id": id })).await;
    for reply in [host.http.rpc("GetTask", json!({ "id": id })).await, old] {
        assert!(reply.text.contains(data) && reply.text.contains("\"+/8=\""), "{reply:?}");
    }
}

#[tokio::test]
async fn a_path_or_a_tenant_routes_and_the_two_must_agree() {
    let (one, two) = (Puppet::new(), Puppet::new());
    let host =
        Host::start(Server::named("t1", one.clone()).agent("t2", two.clone()).root("t1")).await;
    let send = async |path: &str, tenant: &str| {
        let params = json!({ "tenant": tenant, "message": message(json!({ "text": "a" })) });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params });
        let reply = host
            .http
            .call(&format!("POST {path}"), if path.contains("send") { params } else { call })
            .await;
        (reply.json.get("error").is_none(), one.runs(), two.runs())
    };
    assert_eq!(send("/", "").await, (true, 1, 0));
    assert_eq!(send("/t2", "").await, (true, 1, 1));
    assert_eq!(send("/t2/", "t2").await, (true, 1, 2));
    assert_eq!(send("/", "t2").await, (true, 1, 3));
    assert_eq!(send("/t1/message%3Asend", "").await, (true, 2, 3));
    assert_eq!(send("/t1/message:send", "t2").await, (false, 2, 3));
    assert_eq!(send("/", "t3").await, (false, 2, 3));

    for name in ["tasks", "v1", "mcp", "Ping", "a/b", ".well-known", ""] {
        assert!(Server::named(name, Puppet::new()).cards("127.0.0.1:0").is_err(), "{name}");
    }
}
