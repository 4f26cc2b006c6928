//! The ways in which APIs say that a list goes on.

use axum::response::IntoResponse;
use duta_openapi::{ListPage, MergedPages};
use duta_types::{ExactJson, Json};
use serde_json::{Value, json};

use crate::mock::*;

/// What is read of a reply to `input`, from an operation with these query `parameters`.
async fn page(parameters: &[&str], input: Value, sent: &[(&str, &str)], body: Value) -> ListPage {
    let sent = headers(sent);
    let mock =
        Mock::answering(move |_| (sent.clone(), axum::Json(body.clone())).into_response()).await;
    let parameter = |name: &&str| {
        let is_number =
            ["page", "limit", "offset", "startAt", "page[number]", "startIndex", "start"];
        let (name, schema) = match *name {
            "page from 0" => ("page", json!({ "anyOf": [{ "type": "integer", "minimum": 0.0 }] })),
            "offset as text" => ("offset", json!({ "type": "string" })),
            name if is_number.contains(&name) => (name, json!({ "type": "integer" })),
            name => (name, json!({ "type": "string" })),
        };
        json!({ "name": name, "in": "query", "schema": schema })
    };
    let operation = mock.operation(get("/list", parameters.iter().map(parameter).collect())).await;
    let reply = call(&operation, &input).await.unwrap();
    operation.page(&ExactJson::from(input), &reply, None)
}

/// The next page's input, or a word for a list that ends or has no input for that.
fn next(page: ListPage) -> Value {
    match page.next {
        None => "end".into(),
        Some(next) if !next.is_certain => json!({ "maybe": next.input.map(|it| it.value) }),
        Some(next) => next
            .input
            .map_or(if next.link.is_some() { "link" } else { "more" }.into(), |it| it.value),
    }
}

fn rows(count: usize) -> Value {
    (1..=count).map(|id| json!({ "id": format!("r{id}") })).collect()
}

#[tokio::test]
async fn a_link_header_becomes_an_input() {
    for (link, expected) in [
        (
            r#"<http://elsewhere.invalid/list?q=a%2Cb&page=3>; rel="next", </list?page=9>; rel=last"#,
            json!({ "q": "a,b", "page": 3 }),
        ),
        (r#"</list?q=a,b&page=1>; title="x, rel=next"; rel="prev first""#, json!("end")),
        ("</v2/7/list?q=a,b&page=3&after=undeclared>; REL=Next", json!({ "q": "a,b", "page": 3 })),
        ("<?cursor=abc>; rel=next", json!({ "cursor": "abc" })),
        ("<?q=a,b&page=2&undeclared=abc>; rel=next", json!("link")),
        ("<http://elsewhere.invalid/other>; rel=next", json!("more")),
    ] {
        let input = json!({ "q": "a,b", "page": 2 });
        let page = page(&["q", "page", "cursor"], input, &[("link", link)], rows(10)).await;
        assert_eq!(next(page), expected, "{link}");
    }
}

#[tokio::test]
async fn so_does_a_link_or_a_cursor_in_the_body() {
    let some = rows(2);
    for (parameter, body, expected) in [
        ("pageToken", json!({ "files": some, "nextPageToken": "007" }), json!("007")),
        (
            "cursor",
            json!({ "members": some, "response_metadata": { "next_cursor": "a/b+=" } }),
            json!("a/b+="),
        ),
        ("continue", json!({ "items": some, "metadata": { "continue": "t" } }), json!("t")),
        (
            "$skiptoken",
            json!({ "value": some, "@odata.nextLink": "/list?$skiptoken=t" }),
            json!("t"),
        ),
        (
            "page[number]",
            json!({ "data": some, "links": { "next": "?page%5Bnumber%5D=2" } }),
            json!(2),
        ),
        (
            "page",
            json!({ "_embedded": { "rows": some }, "_links": { "next": { "href": "/list?page=2" } } }),
            json!(2),
        ),
        (
            "offset",
            json!({ "items": some, "links": [{ "rel": "next", "href": "/list?offset=2" }] }),
            json!(2),
        ),
        ("starting_after", json!({ "data": some, "has_more": true }), json!("r2")),
        (
            "after",
            json!({ "nodes": some, "pageInfo": { "hasNextPage": true, "endCursor": "e" } }),
            json!("e"),
        ),
        ("page", json!({ "rows": some, "meta": { "next_page": 2 } }), json!(2)),
        ("page", json!({ "rows": some, "page": 1, "total_pages": 3 }), json!(2)),
        ("startAt", json!({ "issues": some, "startAt": 0, "total": 5 }), json!(2)),
        ("page", json!({ "hits": some, "page": 0, "nbPages": 3 }), json!(1)),
        ("page from 0", json!({ "rows": some, "total": 5 }), json!(1)),
        ("startIndex", json!({ "Resources": some, "startIndex": 1, "totalResults": 5 }), json!(3)),
        ("start", json!({ "response": { "docs": some, "start": 0, "numFound": 5 } }), json!(2)),
        ("offset as text", json!({ "records": some, "offset": "itr/rec2" }), json!("itr/rec2")),
        ("pageToken", json!({ "nextPageToken": "t" }), json!("t")),
        ("page", json!({ "pages": some, "has_more": true }), json!(2)),
    ] {
        let page = page(&[parameter], json!({}), &[], body.clone()).await;
        let field = parameter.split(' ').next().unwrap();
        assert_eq!(next(page), json!({ field: expected }), "{body}");
    }
}

#[tokio::test]
async fn a_whole_list_or_a_single_resource_has_no_next_page() {
    for (parameters, body) in [
        (&["cursor"][..], json!({ "rows": rows(10), "next_cursor": "" })),
        (&["page"], json!({ "rows": rows(10), "next": null })),
        (&["after"], json!({ "rows": rows(10), "has_more": false, "end_cursor": "e" })),
        (&["page"], json!({ "rows": rows(7), "total": 7 })),
        (&["page"], rows(4)),
        (&["offset as text"], json!({ "records": rows(7) })),
        (&["limit"], json!({ "lines": rows(2), "total": 120 })),
        (&[], json!({ "items": rows(2), "total_items": 7 })),
        (&["page"], rows(0)),
        (&[], rows(50)),
        (&[], json!({ "lines": rows(2), "total": 450, "count": 9 })),
        (&[], json!({ "tags": ["a"], "next": "/posts/8" })),
        (&[], json!({ "weekdays": ["mon"], "next": "tuesday" })),
    ] {
        assert_eq!(next(page(parameters, json!({}), &[], body.clone()).await), "end", "{body}");
    }
}

#[tokio::test]
async fn a_count_tells_the_last_page_even_where_the_api_gives_fewer_than_it_is_asked_for() {
    for (input, items, expected) in [
        (json!({ "limit": 100 }), 50, json!({ "limit": 100, "page": 2 })),
        (json!({ "limit": 100, "page": 2 }), 50, json!({ "maybe": { "limit": 100, "page": 3 } })),
        (json!({ "limit": 100, "page": 2 }), 30, json!("end")),
        (json!({ "limit": 50, "page": 3 }), 30, json!("end")),
        (json!({ "limit": 10, "page": 13 }), 10, json!("end")),
        (json!({ "limit": 30, "page": 4 }), 30, json!({ "limit": 30, "page": 5 })),
    ] {
        let page =
            page(&["limit", "page"], input.clone(), &[("x-total-count", "130")], rows(items)).await;
        assert_eq!((page.items, page.total), (Some(items as u64), Some(130)));
        assert_eq!(next(page), expected, "{input}");
    }
    assert_eq!(next(page(&[], json!({}), &[("content-range", "0-9/130")], rows(10)).await), "more");
}

#[tokio::test]
async fn a_full_page_with_no_word_from_the_api_may_have_a_next() {
    let page = page(&["limit", "offset"], json!({ "limit": 3, "offset": 6 }), &[], rows(3)).await;
    assert_eq!(next(page), json!({ "maybe": { "limit": 3, "offset": 9 } }));
}

#[tokio::test]
async fn a_total_that_is_a_full_pages_own_length_does_not_end_the_list() {
    let body = json!({ "items": rows(10), "total": 10 });
    let page = page(&["limit", "offset"], json!({ "limit": 10 }), &[], body).await;
    assert_eq!(page.total, None);
    assert_eq!(next(page), json!({ "maybe": { "limit": 10, "offset": 10 } }));
}

#[tokio::test]
async fn a_list_that_is_read_backward_gets_no_call_that_turns_round() {
    let (input, body) =
        (json!({ "ending_before": "r9" }), json!({ "data": rows(2), "has_more": true }));
    assert_eq!(next(page(&["starting_after", "ending_before"], input, &[], body).await), "more");
}

#[test]
fn lists_that_run_side_by_side_stay_of_one_length() {
    let json = |text| Json::parse(text).unwrap();
    let mut merged = MergedPages::new(&json(r#"{"day":["01-01","01-02"],"rain":[0,0]}"#)).unwrap();
    merged.add(&json(r#"{"day":["01-03","01-04"],"rain":[0,0]}"#));
    let whole = r#"{"day":["01-01","01-02","01-03","01-04"],"rain":[0,0,0,0]}"#;
    assert_eq!(merged.finish().as_str(), whole);
}

#[test]
fn each_list_is_merged_with_its_numbers_exact_and_the_rest_is_the_last_pages() {
    let json = |text| Json::parse(text).unwrap();
    let first = json(r#"{"columns":["m","n"],"data":{"rows":[1.1000000000]},"included":["a"]}"#);
    let mut merged = MergedPages::new(&first).unwrap();
    assert!(merged.ends_with(&first));
    merged.add(&json(r#"{"columns":["m","n"],"data":{"rows":null},"links":[1],"next":"b"}"#));
    merged.add(&json(r#"{"data":{"rows":[1e400]},"included":["b"],"links":[2]}"#));
    let whole = r#"{"columns":["m","n"],"data":{"rows":[1.1000000000,1e400]},"included":["a","b"],"links":[2]}"#;
    assert_eq!(merged.finish().as_str(), whole);
}
