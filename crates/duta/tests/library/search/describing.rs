//! What a caller is told of a skill's fields, and the examples that it gets.

use duta::SkillSettings;

use super::*;

/// An API whose one operation, `put`, takes this `body`.
async fn taking(body: Value) -> Api {
    let user = json!({ "properties": { "login": {}, "email": {} } });
    let result = json!({ "properties": { "revision": {}, "author": user, "editor": user } });
    let operation = json!({
        "operationId": "put",
        "requestBody": { "required": true, "content": { "application/json": { "schema": body } } },
        "responses": { "200": { "content": { "application/json": { "schema": result } } } },
    });
    let other = json!({ "operationId": "ping" });
    Api::start([("post", "/kv".to_owned(), operation), ("get", "/ping".to_owned(), other)]).await
}

#[tokio::test]
async fn fields_come_with_their_descriptions_formats_choices_and_item_types() {
    let api = taking(json!({ "type": "object", "required": ["key"], "properties": {
        "ids": { "type": "array", "items": { "type": "integer" } },
        "key": { "type": "string", "format": "byte", "description": "<p>The [key](http://a/b).</p>" },
        "mode": { "type": "string", "enum": ["sea", "air"], "default": "sea" },
        "lease": { "type": "object", "properties": { "ttl": { "type": "integer", "maximum": 60 } } },
    }}))
    .await;
    let hiding = SkillSettings::new().hide(["author.email", "editor.email"]);
    let agent = as_ada(api.publisher().configure("put", hiding)).await;
    let lines = "- key (base64 string, required): The key.\n- ids (array of integer)\n\
                 - mode (\"sea\" or \"air\", default \"sea\")\n";
    let (brief, whole) = (said(&agent, "put").await, said(&agent, "duta_describe skill=put").await);
    assert!(brief.contains(&format!("{lines}- lease (object {{ttl}})\n")), "{brief}");
    assert!(
        whole.contains(&format!("{lines}- lease (object)\n  - ttl (integer, at most 60)\n")),
        "{whole}"
    );
    assert!(whole.contains(": revision, author, editor\n- In author, editor: login\n"), "{whole}");
}

#[tokio::test]
async fn paging_fields_are_never_cut_and_a_description_stays_bounded() {
    let filter =
        |n| (format!("filter_{n}"), json!({ "type": "string", "description": "word ".repeat(90) }));
    let paging = ["page", "limit"].map(|name| (name.to_owned(), json!({ "type": "integer" })));
    let fields: Value = (0..400).map(filter).chain(paging).collect();
    let api = taking(json!({ "type": "object", "properties": fields })).await;
    let agent = as_ada(api.publisher()).await;
    for (message, most) in [("duta_search query=put", 2000), ("duta_describe skill=put", 20_000)] {
        let reply = text(&agent.send(message).await);
        assert!(reply.contains("- page (integer)\n- limit (integer)\n"), "{reply}");
        assert!(reply.len() <= most, "{message}: {}", reply.len());
    }
}

#[tokio::test]
async fn an_example_fits_its_schema() {
    let text = |pattern| json!({ "type": "string", "pattern": pattern });
    for field in [
        text("^AC[0-9a-fA-F]{32}$"),
        text(r"^\+?[1-9]\d{1,14}$"),
        text(r"^(v\d+\.\d+|latest)$"),
        text(r"^(?=.*[A-Z])(?=.*\d)[A-Za-z\d]{8,}$"),
        json!({ "type": "string", "pattern": "^[A-Z]*$", "minLength": 5, "example": "wrong" }),
        json!({ "type": "string", "enum": ["a", "b"], "default": "c" }),
        json!({ "type": "integer", "minimum": 10, "default": 0 }),
        json!({ "type": "array", "items": { "type": "integer" }, "minItems": 3, "uniqueItems": true }),
        json!({ "type": "object", "minProperties": 1, "properties": { "a": { "type": "boolean" } } }),
    ] {
        let body = json!({ "type": "object", "required": ["v"], "properties": { "v": field } });
        let api = taking(body).await;
        let agent = as_ada(api.publisher()).await;
        let whole = said(&agent, "duta_describe skill=put").await;
        let reply = said(&agent, whole.lines().last().unwrap()).await;
        assert!(reply.starts_with("{}"), "{field}: {reply}");
    }
}
