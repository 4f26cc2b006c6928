//! Sources that are silent, down, or ask for a pause.

use std::time::{Duration, Instant};

use super::api::Api;
use super::{Shared, assert_refused, begin, said};
use crate::call::shell::Shell;
use crate::serve::http::{state, until};
use crate::serve::mcp_source::Site;

const SILENT: &str = "sent nothing for 1 s (timeout)";

#[tokio::test]
async fn silence_ends_a_call_and_a_slow_reply_that_keeps_coming_does_not() {
    let (shell, api) = (Shell::new(), Api::start());
    let config = format!("{}timeout = 1\n[agents.a.skills.drip]\ntimeout = 3", api.source(&shell));
    let server = Shared::start(&shell, &config).await;
    let http = &server.greedy;
    let (read, write, slow) =
        tokio::join!(http.say("hold"), http.say("book"), http.say("drip n=40"));
    assert!(said(&read).contains(SILENT) && !said(&read).contains("effect"), "{read}");
    assert!(
        said(&write).contains(SILENT) && said(&write).ends_with("may have taken effect."),
        "{write}"
    );
    assert_eq!(state(&slow), "COMPLETED", "{slow}");
}

#[tokio::test]
async fn every_kind_of_source_has_a_timeout() {
    for transport in ["stdio", "http"] {
        let site = Site::new(&format!("mock.py {transport} new")).await;
        let (_served, http) = site.serve("timeout = 1").await;
        assert!(said(&http.say("hang").await).contains(SILENT), "{transport}");
    }
    let (behind, front) = (Shell::new(), Shell::new());
    let command = "[[agents.a.sources]]\nexec = ['sleep', '60']\n";
    let upstream = crate::harness::Served::config(&behind, command).await;
    for source in
        [command.to_owned(), format!("[[agents.a.sources]]\nupstream = '{}'\n", upstream.url)]
    {
        let server = Shared::start(&front, &format!("{source}timeout = 1")).await;
        assert!(said(&server.greedy.say("go").await).contains(SILENT), "{source}");
        server.served.stop().await;
    }
}

#[tokio::test]
async fn an_api_that_is_down_fails_fast_for_all_and_is_found_again_by_a_probe() {
    let (shell, mut api) = (Shell::new(), Api::down());
    let server = Shared::start(&shell, &api.source(&shell)).await;
    for _ in 0..5 {
        assert!(said(&server.greedy.say("ok").await).contains("could not be reached"));
    }
    let mut refusal = None;
    until(async || refusal.insert(begin(&server.quiet, "ok").await).status != 200).await;
    assert_refused(&refusal.unwrap(), 503, "is not answering, so nothing was run");
    assert_eq!(server.metric("duta_source_down{agent=\"a\",source=\"openapi\"}").await, Some(1));
    server.served.logged("the openapi source of `a` keeps failing").await;

    api.come_up();
    until(async || begin(&server.quiet, "ok").await.status == 200 && api.calls() > 0).await;
    server.until_metric("duta_source_down", 0).await;
    assert_eq!(state(&server.greedy.say("ok").await), "COMPLETED");
}

#[tokio::test]
async fn a_caller_whose_own_calls_fail_shuts_the_api_for_nobody_else() {
    let (shell, api) = (Shell::new(), Api::start());
    let server = Shared::start(&shell, &api.source(&shell)).await;
    until(async || begin(&server.greedy, "gateway").await.status == 503).await;
    assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
}

#[tokio::test]
async fn a_short_retry_after_is_waited_out_and_a_long_one_is_passed_on() {
    let (shell, api) = (Shell::new(), Api::start());
    let server = Shared::start(&shell, &api.source(&shell)).await;
    let start = Instant::now();
    assert!(said(&server.greedy.say("limited n=1").await).contains("429"));
    assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
    assert!(start.elapsed() >= Duration::from_secs(1));

    server.greedy.say("limited n=600").await;
    let refusal = begin(&server.quiet, "limited n=1").await;
    assert_refused(&refusal, 429, "has asked not to be called");
    assert!(refusal.headers["retry-after"].to_str().unwrap().parse::<u32>().unwrap() > 400);
    assert_eq!(api.calls(), 3);
    assert_eq!(state(&server.quiet.say("ok").await), "COMPLETED");
}

#[tokio::test]
async fn a_limit_that_cannot_apply_is_refused_at_start() {
    for (table, cause) in [
        ("echo = true\nmax_calls = 2", "`max_calls` does not apply to an `echo` source"),
        ("echo = true\n[agents.a.skills.echo]\ntimeout = 1", "`timeout` applies only to"),
        ("exec = ['cat']\nmax_calls = 0", "duta.toml, line 3"),
        ("exec = ['cat']\ntimeout = 0", "duta.toml, line 3"),
    ] {
        let shell = Shell::new().with("PATH", &std::env::var("PATH").unwrap());
        shell.write("work/duta.toml", format!("[[agents.a.sources]]\n{table}"));
        let ran = shell.run("serve --dry-run").await;
        assert!(ran.code != 0 && ran.stderr.contains(cause), "{ran:?}");
    }
}
