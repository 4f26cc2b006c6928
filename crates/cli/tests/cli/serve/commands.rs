//! The `exec` and `echo` sources.

use serde_json::{Value, json};

use super::http::{Http, message, state, text, until};
use crate::call::shell::Shell;
use crate::harness::Served;

async fn script(shell: &Shell, script: &str, more: &str) -> (Served, Http) {
    shell.write("work/script.sh", script);
    let served =
        Served::config(shell, &format!("[[agents.a.sources]]\nexec = \"sh script.sh\"\n{more}"))
            .await;
    let http = Http::new(&served.url);
    (served, http)
}

fn parts(reply: &Value) -> &Value {
    assert_eq!(reply["task"]["artifacts"].as_array().unwrap().len(), 1, "{reply}");
    &reply["task"]["artifacts"][0]["parts"]
}

#[tokio::test]
async fn echo_repeats_every_part_as_it_came() {
    let shell = Shell::new();
    let served = Served::start(&shell, "serve --echo").await;
    let mut all = message(json!({ "text": r#"{"skill": "other", "input": {}} echo a=1"# }));
    let others = [
        json!({ "data": [1, null] }),
        json!({ "raw": "+/8=", "filename": "a.bin" }),
        json!({ "url": "https://example.com/a" }),
    ];
    all["parts"].as_array_mut().unwrap().extend(others);
    assert_eq!(parts(&Http::new(&served.url).send(all.clone()).await), &all["parts"]);
}

#[tokio::test]
async fn a_command_gets_text_or_data_on_stdin_untouched_and_json_output_is_also_data() {
    let shell = Shell::new();
    let served = Served::start(&shell, "serve --exec cat").await;
    let http = Http::new(&served.url);
    for plain in ["$(touch pwned); `id` 'é\"\n", "run a=1", "", &"é".repeat(1 << 20)] {
        assert!(text(&http.say(plain).await) == plain);
    }
    assert_eq!(text(&http.say(r#"{"skill": "run", "input": "inner"}"#).await), "inner");
    let data = json!({ "big": 9_007_199_254_740_993_u64, "skill": "juggling" });
    let reply = http.send(message(json!({ "data": data }))).await;
    assert_eq!(
        (text(&reply), &parts(&reply).as_array().unwrap().last().unwrap()["data"]),
        (data.to_string(), &data)
    );
    assert_eq!(
        http.send(message(json!({ "raw": "AA==" }))).await["error"]["details"][0]["reason"],
        "CONTENT_TYPE_NOT_SUPPORTED"
    );
}

#[tokio::test]
async fn a_command_sees_only_the_variables_that_it_is_promised() {
    let shell = Shell::new().with("SECRET", "hidden").with("GIVEN", "shown");
    let config = "[[auth.api_keys]]\ncaller = 'acme'\nkey = 'k'\n[[agents.a.sources]]\nexec = ['env']\nenv = { MINE = '${GIVEN} $${x}' }";
    let served = Served::config(&shell, config).await;
    let reply = Http::new(&served.url).with("x-api-key", "k").say(&"unread".repeat(100_000)).await;
    let (output, task) = (text(&reply), &reply["task"]);
    let seen: Value = output.lines().filter_map(|line| line.split_once('=')).collect();
    let expected = json!({
        "PATH": seen["PATH"], "HOME": seen["HOME"], "MINE": "shown ${x}",
        "DUTA_TASK_ID": task["id"], "DUTA_CALLER": "key:acme",
        "DUTA_CONTEXT_ID": seen["DUTA_CONTEXT_ID"], "DUTA_CALLER_ID": seen["DUTA_CALLER_ID"],
        "DUTA_ACTORS": "[]", "TRACEPARENT": seen["TRACEPARENT"],
    });
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn output_streams_while_the_command_runs_and_a_split_character_stays_whole() {
    let shell = Shell::new();
    let (_served, http) = script(
        &shell,
        r"printf 'one \303'; while [ ! -e go ]; do sleep 0.02; done; printf '\251 two'",
        "",
    )
    .await;
    let mut events = http
        .events("POST /message:stream", json!({ "message": message(json!({ "text": "" })) }))
        .await;
    let mut chunks = Vec::new();
    while let Some((_, mut event)) = events.next().await {
        chunks.extend(event.get_mut("artifactUpdate").map(Value::take));
        if !chunks.is_empty() {
            shell.write("work/go", "");
        }
    }
    let texts: Vec<_> = chunks
        .iter()
        .map(|chunk| chunk["artifact"]["parts"][0]["text"].as_str().unwrap())
        .collect();
    assert_eq!((texts[0], &*texts.concat()), ("one ", "one é two"));
    assert!(chunks[1]["append"] == true && chunks.last().unwrap()["lastChunk"] == true);
}

#[tokio::test]
async fn output_that_is_not_utf_8_is_a_file_of_its_exact_bytes_however_it_ends() {
    let shell = Shell::new();
    let (_served, http) = script(&shell, "read -r line; eval \"$line\"", "").await;
    for (line, ending, raw) in [
        (r"printf 'M\374ller'", "COMPLETED", "TfxsbGVy"),
        (r"printf 'ab\303'", "COMPLETED", "YWLD"),
        (r"printf 'M\374ller'; exit 1", "FAILED", "TfxsbGVy"),
    ] {
        let reply = http.say(line).await;
        let file = &reply["task"]["artifacts"][0]["parts"][1];
        assert_eq!((state(&reply), &file["raw"]), (ending, &json!(raw)), "{reply}");
        assert!(text(&reply).starts_with("The output is not UTF-8 text."), "{reply}");
    }

    let id =
        http.begin(r"printf M; while [ ! -e go ]; do sleep 0.02; done; printf '\374ller'").await;
    until(async || text(&http.get(&format!("/tasks/{id}")).await.json) == "M").await;
    shell.write("work/go", "");
    let late = http.once(&id, "COMPLETED").await;
    assert_eq!(
        late["artifacts"][0]["parts"].as_array().unwrap().last().unwrap()["raw"],
        "TfxsbGVy"
    );
    assert!(text(&late).ends_with("The attached file has all 6 bytes."), "{late}");

    let huge = http.say(r"printf '\374'; head -c 17000000 /dev/zero").await;
    assert!(state(&huge) == "FAILED" && text(&huge).contains("not UTF-8"), "{huge}");
}

#[tokio::test]
async fn close_numbers_reach_a_command_as_they_were_written() {
    let shell = Shell::new();
    let served = Served::start(&shell, "serve --exec cat").await;
    let input = r#"{"a":0.1,"b":0.10000000000000001}"#;
    let reply = Http::new(&served.url).say(&format!(r#"{{"skill":"run","input":{input}}}"#)).await;
    assert_eq!(text(&reply), input);
}

#[tokio::test]
async fn a_failing_command_fails_its_task_and_its_stderr_goes_only_to_the_log_as_text() {
    let shell = Shell::new();
    let (served, http) =
        script(&shell, r"echo partial; printf 'private\033[2J\n' >&2; exit 3", "").await;
    let reply = http.say("").await;
    assert_eq!(state(&reply), "FAILED");
    assert!(
        parts(&reply).is_array()
            && text(&reply).starts_with("partial\n")
            && text(&reply).contains("status: 3")
    );
    assert!(!reply.to_string().contains("private"));
    assert!(!served.logged("private").await.contains('\x1b'));
}

#[tokio::test]
async fn a_flood_on_stderr_is_cut_short_in_the_log_and_the_command_goes_on() {
    let shell = Shell::new();
    let (served, http) = script(&shell, "yes flood | head -n 100000 >&2; echo done", "").await;
    assert_eq!(text(&http.say("").await).trim(), "done");
    let log = served.stop().await.stderr;
    assert!(log.contains("the rest are dropped"));
    assert!((1000..50_000).contains(&log.matches("flood").count()));
}

#[tokio::test]
async fn a_cancel_or_a_timeout_ends_the_whole_group_even_if_it_ignores_sigterm() {
    for limits in ["", "[limits]\nturn_timeout = '1 s'"] {
        let shell = Shell::new();
        // The pipe's reader sees its end only once every process that holds it open has gone.
        let pipe = shell.write("work/.keep", "").with_file_name("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let (_served, http) =
            script(&shell, "trap '' TERM; exec 3> pipe; sleep 600 & sleep 600", limits).await;
        let id = http.begin("").await;
        let mut pipe = tokio::fs::File::open(pipe).await.unwrap();
        if limits.is_empty() {
            assert_eq!(
                state(&http.call(&format!("POST /tasks/{id}:cancel"), "").await.json),
                "CANCELED"
            );
        } else {
            assert!(text(&http.once(&id, "FAILED").await).contains("turn_timeout"));
        }
        super::http::in_time(tokio::io::copy(&mut pipe, &mut tokio::io::sink())).await.unwrap();
    }
}

#[tokio::test]
async fn commands_past_the_limit_queue() {
    let shell = Shell::new();
    let (_served, http) = script(
        &shell,
        "mkdir alone || exit 1; sleep 0.05; rmdir alone",
        "[limits]\nmax_commands = 1",
    )
    .await;
    futures_util::future::join_all((0..8).map(|_| http.begin(""))).await;
    let count = async |state: &str| {
        http.get(&format!("/tasks?status=TASK_STATE_{state}")).await.json["totalSize"].take()
    };
    until(async || count("SUBMITTED").await == 0 && count("WORKING").await == 0).await;
    assert_eq!(count("COMPLETED").await, 8);
}

#[tokio::test]
async fn a_task_ends_with_its_command_although_a_child_keeps_stdout_open() {
    let shell = Shell::new();
    let (_served, http) =
        script(&shell, "while [ -e script.sh ]; do sleep 0.1; done & echo started", "").await;
    assert_eq!(text(&http.say("").await), "started\n");
}
