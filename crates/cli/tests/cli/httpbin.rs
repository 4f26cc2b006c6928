//! httpbin, a service that others wrote, published from its own Swagger 2.0 document.

use std::path::Path;
use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use tokio::process::Command;

use crate::call::shell::Shell;
use crate::harness::Served;

async fn httpbin() -> Served {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let venv = root.join("target/interop/httpbin");
    assert!(
        venv.join("pins").exists(),
        "httpbin is not installed: run testing/interop/httpbin/setup"
    );
    let mut command = Command::new(venv.join("bin/python"));
    command.arg(root.join("testing/interop/httpbin/serve.py"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    Served::spawn(command).await
}

/// Its document names the public httpbin as its host, so the base URL must be given.
fn serve(httpbin: &Served) -> String {
    format!("serve --openapi {0}/spec.json --base-url {0}", httpbin.url)
}

/// The parts of the one artifact of a task that ends in `state`.
async fn parts(shell: &Shell, text: &str, state: &str) -> Value {
    let mut task = shell.json(&format!("send '{text}'")).await["task"].take();
    assert_eq!(task["status"]["state"], format!("TASK_STATE_{state}"), "{text}: {task}");
    task["artifacts"][0]["parts"].take()
}

#[tokio::test]
async fn reads_give_json_text_files_and_failures() {
    let (httpbin, home) = (httpbin().await, Shell::new());
    let agent = Served::start(&home, &serve(&httpbin)).await;
    let shell = Shell::of(&agent.url);

    let echoed = parts(&shell, "get_anything_anything anything=parcel", "COMPLETED").await;
    assert_eq!(echoed[1]["data"]["url"], "/anything/parcel");
    for (skill, flag) in
        [("get_gzip", "gzipped"), ("get_deflate", "deflated"), ("get_brotli", "brotli")]
    {
        assert_eq!(parts(&shell, skill, "COMPLETED").await[1]["data"][flag], true);
    }
    assert_eq!(
        parts(&shell, "get_base64_value value=Y2Fmw6lz", "COMPLETED").await[0]["text"],
        "cafés"
    );

    let image = parts(&shell, "get_image_png", "COMPLETED").await;
    assert_eq!(image[1]["mediaType"], "image/png");
    assert!(
        BASE64_STANDARD.decode(image[1]["raw"].as_str().unwrap()).unwrap().starts_with(b"\x89PNG")
    );

    let failure = parts(&shell, "get_status_codes codes=404", "FAILED").await;
    assert!(failure[0]["text"].as_str().unwrap().contains("404 Not Found"), "{failure}");
}

#[tokio::test]
async fn a_write_is_published_only_when_allowed_and_then_arrives() {
    let (httpbin, home) = (httpbin().await, Shell::new());
    let card = home.text(&format!("{} --dry-run", serve(&httpbin))).await;
    assert!(card.contains("\"get_anything\"") && !card.contains("\"put_anything\""));

    let agent = Served::start(&home, &format!("{} --allow-writes", serve(&httpbin))).await;
    let shell = Shell::of(&agent.url);
    let echoed = parts(&shell, "put_anything_anything anything=parcel", "COMPLETED").await;
    assert_eq!(echoed[1]["data"]["method"], "PUT");
    assert_eq!(echoed[1]["data"]["url"], "/anything/parcel");
    let echoed =
        parts(&shell, r#"post_response_headers freeform={"X-Note":"a&b"}"#, "COMPLETED").await;
    assert_eq!(echoed[1]["data"]["X-Note"], "a&b");
}
