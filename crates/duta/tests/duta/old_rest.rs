//! HTTP+JSON in 0.3, which is the ProtoJSON of its proto and not the shape of its JSON-RPC.

use duta::types::Version;
use serde_json::{Value, json};

use crate::host::{Host, keys};
use crate::http::state;
use crate::puppet::Puppet;

fn sending(content: Value) -> Value {
    json!({ "message": { "messageId": "m", "role": "ROLE_USER", "content": content } })
}

#[tokio::test]
async fn parts_are_under_content_and_the_proto_s_own_names_are_read_too() {
    let host = Host::start(Puppet::new().server()).await;
    let old = host.http.without("a2a-version");
    let content = json!([
        { "text": "mirror" },
        { "file": { "fileWithBytes": "+/8=", "mimeType": "text/plain", "name": "a.txt" } },
        { "file": { "fileWithUri": "https://example.com/a" } },
        { "data": { "data": { "n": 1 } } },
    ]);
    let task =
        old.call("POST /v1/message:send", sending(content.clone())).await.json["task"].take();
    assert_eq!(
        (&task["history"][0]["content"], &task["artifacts"][0]["parts"]),
        (&content, &content)
    );
    assert_eq!(old.get(&format!("/v1/tasks/{}", task["id"].as_str().unwrap())).await.json, task);
    assert_eq!(old.get("/v1/tasks?includeArtifacts=true").await.json, json!([task]));

    let parts = json!([{ "text": "mirror" }, { "file": { "file_with_bytes": "-_8" } }]);
    let request = json!({ "request": { "message_id": "n", "role": 1, "content": parts } });
    let reply = old.call("POST /v1/message:send", request).await.json;
    assert_eq!(
        reply["task"]["artifacts"][0]["parts"][1],
        json!({ "file": { "fileWithBytes": "+/8=" } })
    );
}

#[tokio::test]
async fn a_configured_send_blocks_only_if_it_says_so_and_streams_have_no_ids() {
    let host = Host::start(Puppet::new().server()).await;
    let old = host.http.without("a2a-version");
    let mut request = sending(json!([{ "text": "hold" }]));
    request["configuration"] = json!({});
    let id = old.call("POST /v1/message:send", request).await.json["task"]["id"].take();
    let id = id.as_str().unwrap();
    let mut streams = Vec::new();
    for verb in ["GET", "POST"] {
        streams.push(old.events(&format!("{verb} /v1/tasks/{id}:subscribe"), "").await);
    }
    let cancel = format!("POST /v1/tasks/{id}:cancel");
    for body in [String::new(), json!({ "name": format!("tasks/{id}") }).to_string()] {
        assert_eq!(state(&old.call(&cancel, body).await.json), "CANCELLED");
    }
    assert_eq!(old.call(&cancel, json!({ "name": "tasks/another" })).await.status, 400);
    for stream in &mut streams {
        let events = stream.rest().await;
        let seen =
            events.iter().map(|(id, it)| (*id, state(it), it["statusUpdate"]["final"].as_bool()));
        assert_eq!(
            seen.collect::<Vec<_>>(),
            [(None, "WORKING", None), (None, "CANCELLED", Some(true))]
        );
    }
}

#[tokio::test]
async fn a_webhook_has_a_resource_name_and_comes_with_or_without_its_request_around_it() {
    let host = Host::start(Puppet::new().server().auth(keys())).await;
    let old = host.http_as("a").without("a2a-version");
    // A task that has ended has no event to deliver.
    let id = host.http_as("a").say("done").await["task"]["id"].take();
    let task = format!("tasks/{}", id.as_str().unwrap());
    let (all, hook) =
        (format!("{task}/pushNotificationConfigs"), json!({ "url": "https://a.invalid/" }));
    let stored = |id: &str| json!({ "name": format!("{all}/{id}"), "pushNotificationConfig": { "id": id, "url": hook["url"] } });
    let whole =
        json!({ "parent": task, "configId": "a", "config": { "pushNotificationConfig": hook } });
    let bare = json!({ "name": format!("{all}/b"), "pushNotificationConfig": hook });
    for (body, id) in [(whole, "a"), (bare, "b")] {
        assert_eq!(old.call(&format!("POST /v1/{all}"), body).await.json, stored(id));
        assert_eq!(old.get(&format!("/v1/{all}/{id}")).await.json, stored(id));
    }
    assert_eq!(old.call(&format!("DELETE /v1/{all}/a"), "").await.json, json!({}));
    assert_eq!(old.get(&format!("/v1/{all}")).await.json, json!({ "configs": [stored("b")] }));
}

#[tokio::test]
async fn an_error_has_the_code_and_the_name_that_the_sdks_of_0_3_look_for() {
    let host = Host::start(Puppet::new().server()).await;
    let old = host.http.without("a2a-version");
    let missing = old.get("/v1/tasks/x").await;
    assert_eq!(
        (missing.status, &missing.json["code"], &missing.json["type"]),
        (404, &json!(-32001), &json!("TaskNotFoundError"))
    );
    let misplaced =
        json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": [{ "text": "a" }] } });
    for (body, cause) in [
        (misplaced, "message.content"),
        (sending(json!([{ "file": {} }])), "message.content[0]"),
        (sending(json!([{ "data": { "data": 1 } }])), "must be an object"),
        (json!({}), "message: is required"),
    ] {
        let reply = old.call("POST /v1/message:send", body).await;
        assert!(
            reply.status == 400 && reply.json["code"] == -32602 && reply.text.contains(cause),
            "{reply:?}"
        );
    }

    let only_new = Host::start(Puppet::new().server().versions([Version::V1_0])).await;
    for http in
        [host.http.clone(), old.with("a2a-version", "99.0"), only_new.http.without("a2a-version")]
    {
        for line in [
            "POST /v1/message:send",
            "GET /v1/tasks/x",
            "GET /v1/tasks/x:subscribe",
            "GET /v1/card",
        ] {
            let reply = http.call(line, "").await;
            assert_eq!((reply.status, &reply.json["code"]), (400, &json!(-32009)));
        }
    }
}
