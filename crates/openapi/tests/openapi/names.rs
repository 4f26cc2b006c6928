//! The names that an input adds to a query, a form or the cookies stand in for no others.

use duta_openapi::{ApiOperation, ApiOptions};
use serde_json::{Value, json};

use crate::mock::{Mock, assert_says, call, fields, get, headers, load, post};

async fn pinned(mock: &Mock, document: Value) -> ApiOperation {
    let base_url = mock.url.join("?tenant_id=acme&scope%5Bowner%5D=me").ok();
    let options =
        ApiOptions { base_url, headers: headers(&[("cookie", "sid=1")]), ..mock.options() };
    load(document, options).await.unwrap().operations.remove(0)
}

async fn assert_refused(operation: &ApiOperation, inputs: impl IntoIterator<Item = Value>) {
    for input in inputs {
        let outcome = call(operation, &input).await.map(|_| format!("{input} was sent"));
        assert_says(outcome.unwrap_or_else(|error| error.to_string()), &["may not set"]);
    }
}

#[tokio::test]
async fn an_exploded_object_shadows_no_pinned_or_declared_name_in_any_spelling() {
    let mock = Mock::start().await;
    let mut document = get(
        "/",
        json!([
            { "name": "limit", "in": "query" },
            { "name": "Tenant_Id", "in": "query" },
            { "name": "extra", "in": "query" },
            { "name": "filter", "in": "query", "schema": { "properties": { "size": {} } } },
            { "name": "scope", "in": "query", "style": "deepObject" },
            { "name": "jar", "in": "cookie" },
        ]),
    );
    let key = json!({ "type": "apiKey", "in": "query", "name": "token" });
    document["components"] = json!({ "securitySchemes": { "key": key } });
    let operation = pinned(&mock, document).await;
    assert_eq!(fields(&operation), ["extra", "filter", "jar", "limit", "scope"]);
    let names = ["TENANT_ID", "tenant.id", "tenant_id[]", "Limit", "ſize", "to\u{212a}en", "scope"];
    assert_refused(&operation, names.map(|name| json!({ "extra": { name: 1 } }))).await;
    let others = [
        json!({ "scope": { "Owner": 1 } }),
        json!({ "filter": { "colour": 1 }, "extra": { "Colour": 2 } }),
        json!({ "jar": { "SID": 2 } }),
    ];
    assert_refused(&operation, others).await;
    assert!(mock.requests().is_empty());

    let input =
        json!({ "extra": { "a": 1, "A": 2 }, "filter": { "size": 3 }, "scope": { "b": 4 } });
    let target = mock.sent(&operation, input).await.target;
    assert_says(target, &["a=1", "A=2", "size=3", "scope%5Bb%5D=4"]);
}

#[tokio::test]
async fn a_form_and_the_query_shadow_neither_each_other_nor_themselves() {
    let mock = Mock::start().await;
    for media_type in ["application/x-www-form-urlencoded", "multipart/form-data"] {
        let schema =
            json!({ "properties": { "amount": {}, "more": {} }, "additionalProperties": true });
        let encoding = json!({ "more": { "explode": true } });
        let mut document = post(media_type, json!({ "schema": schema, "encoding": encoding }));
        document["paths"]["/things"]["post"]["parameters"] =
            json!([{ "name": "limit", "in": "query" }, { "name": "extra", "in": "query" }]);
        let operation = pinned(&mock, document).await;
        let inputs = [
            json!({ "tenant_id": "other" }),
            json!({ "Limit": 9999 }),
            json!({ "more": { "amount": 9999 } }),
            json!({ "amount": 1, "extra": { "Amount": 9999 } }),
        ];
        assert_refused(&operation, inputs).await;
        let input = json!({ "amount": 1, "note": 2, "more": { "colour": 3 }, "limit": 4 });
        assert_says(mock.sent(&operation, input).await.text(), &["amount", "note", "colour"]);
    }
}

#[tokio::test]
async fn a_member_of_an_object_in_a_header_cannot_start_another() {
    let mock = Mock::start().await;
    let parameter = json!([{ "name": "who", "in": "header", "explode": true }]);
    let operation = mock.operation(get("/", parameter)).await;
    let sent = mock.sent(&operation, json!({ "who": { "role": "a=b" } })).await;
    assert_eq!(sent.header("who"), Some("role=a=b"));
    for who in [json!({ "name": "a,role=admin" }), json!({ "role=admin,name": "a" })] {
        assert_says(call(&operation, json!({ "who": who })).await.unwrap_err(), &["cannot hold"]);
    }
}
