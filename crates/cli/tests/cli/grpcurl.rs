//! grpcurl, which knows of the server only what reflection tells it.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::call::shell::{Shell, in_time};
use crate::harness::Served;

const NEW: &str = "lf.a2a.v1.A2AService";
const OLD: &str = "a2a.v1.A2AService";

/// Its exit code, and all that it printed.
async fn grpcurl(server: &Served, flags: &[&str], words: &[&str]) -> (i32, String) {
    let program =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/interop/grpcurl/bin/grpcurl");
    assert!(program.exists(), "grpcurl is not installed: run testing/interop/grpcurl/setup");
    let mut command = Command::new(program);
    command.env_clear().arg("-plaintext").args(flags).arg(server.url.trim_start_matches("http://"));
    let output = in_time(command.args(words).kill_on_drop(true).output()).await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

async fn call(server: &Served, service: &str, method: &str, request: Value) -> Vec<Value> {
    let (code, printed) =
        grpcurl(server, &["-d", &request.to_string()], &[&format!("{service}/{method}")]).await;
    assert_eq!(code, 0, "{printed}");
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn it_lists_and_describes_every_service() {
    let home = Shell::new();
    let server = Served::start(&home, "serve --echo").await;
    let (_, services) = grpcurl(&server, &[], &["list"]).await;
    let reflection = ["v1", "v1alpha"].map(|it| format!("grpc.reflection.{it}.ServerReflection"));
    assert_eq!(
        services.lines().collect::<Vec<_>>(),
        [OLD, "grpc.health.v1.Health", &reflection[0], &reflection[1], NEW]
    );
    let (code, described) = grpcurl(&server, &[], &["describe"]).await;
    assert_eq!(
        (code, described.matches("  rpc ").count()),
        (0, 11 + 10 + 2 + 1 + 1),
        "{described}"
    );
    for (symbol, line) in [
        ("lf.a2a.v1.Part", ".google.protobuf.Value data = 4;"),
        ("lf.a2a.v1.GetTaskRequest", "optional int32 history_length = 3;"),
        ("lf.a2a.v1.SecurityRequirement", "map<string, .lf.a2a.v1.StringList> schemes = 1;"),
        ("a2a.v1.TaskState", "TASK_STATE_CANCELLED = 5;"),
    ] {
        let (_, described) = grpcurl(&server, &[], &["describe", symbol]).await;
        assert!(described.contains(line), "{described}");
    }
}

#[tokio::test]
async fn it_sends_streams_and_reads_in_both_versions_and_shows_an_error_s_details() {
    let home = Shell::new();
    let server = Served::start(&home, "serve --echo").await;
    let parts = json!([{ "text": "hi" }, { "data": { "n": [1, 2.5, null] } }, { "raw": "+/8=" }]);
    let send = json!({ "message": { "messageId": "m", "role": "ROLE_USER", "parts": parts } });
    let task = call(&server, NEW, "SendMessage", send.clone()).await[0]["task"].take();
    assert_eq!(task["artifacts"][0]["parts"], parts);
    let events = call(&server, NEW, "SendStreamingMessage", send).await;
    assert_eq!(events.last().unwrap()["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");

    let name = format!("tasks/{}", task["id"].as_str().unwrap());
    let old = call(&server, OLD, "GetTask", json!({ "name": name })).await;
    assert_eq!(old[0]["history"][0]["content"][2], json!({ "file": { "fileWithBytes": "+/8=" } }));
    let send = json!({ "message": { "messageId": "n", "role": "ROLE_USER", "content": [{ "text": "hi" }] } });
    let events = call(&server, OLD, "SendStreamingMessage", send).await;
    assert_eq!(events.last().unwrap()["statusUpdate"]["final"], true);
    assert_eq!(
        call(&server, "grpc.health.v1.Health", "Check", json!({})).await,
        [json!({ "status": "SERVING" })]
    );

    for (request, shown) in [
        (r#"{"id":"none"}"#, ["NotFound", "\"TASK_NOT_FOUND\"", "a2a-protocol.org"]),
        ("{}", ["InvalidArgument", "google.rpc.BadRequest", "\"field\": \"id\""]),
    ] {
        let (code, printed) =
            grpcurl(&server, &["-d", request], &[&format!("{NEW}/GetTask")]).await;
        assert!(code != 0 && shown.iter().all(|text| printed.contains(text)), "{printed}");
    }
}
