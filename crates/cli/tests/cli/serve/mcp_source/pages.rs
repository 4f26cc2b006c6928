//! A list of tools that comes in pages.

use super::*;

fn page(tool: &str, next: Option<&str>) -> Value {
    json!({ "tools": [{ "name": tool, "inputSchema": { "type": "object" } }], "nextCursor": next })
}

/// The skills that are published of `pages`, and the log.
async fn published(line: &str, pages: Value) -> (Vec<String>, String) {
    let site = Site::new(line).await;
    site.shell.write("work/pages.json", pages.to_string());
    let (served, http) = site.serve("").await;
    (skills(&http).await, served.stop().await.stderr)
}

#[tokio::test]
async fn an_empty_cursor_is_followed_since_2026_07_28() {
    let pages =
        json!({ "first": page("a", Some("2")), "2": page("b", Some("")), "": page("c", None) });
    assert_eq!(published("mock.py stdio new", pages.clone()).await.0, ["a", "b", "c"]);
    assert_eq!(published("mock.py stdio old", pages).await.0, ["a", "b"]);
}

#[tokio::test]
async fn a_server_that_means_the_end_by_an_empty_cursor_has_each_tool_listed_once() {
    let refusing = json!({ "first": page("a", Some("2")), "2": page("b", Some("")) });
    let mut restarting = refusing.clone();
    restarting[""] = refusing["first"].clone();
    for pages in [refusing, restarting] {
        let (skills, log) = published("mock.py stdio new", pages).await;
        assert_eq!(skills, ["a", "b"]);
        assert!(!log.contains("twice") && !log.contains("cursor"), "{log}");
    }
}

#[tokio::test]
async fn listing_stops_at_a_cursor_that_comes_again() {
    for last in ["3", "2"] {
        let pages = json!({
            "first": page("a", Some("2")), "2": page("b", Some("3")), "3": page("c", Some(last)),
        });
        let (skills, log) = published("mock.py http new", pages).await;
        assert_eq!(skills, ["a", "b", "c"]);
        assert!(log.contains("repeats a cursor"), "{log}");
    }
}
