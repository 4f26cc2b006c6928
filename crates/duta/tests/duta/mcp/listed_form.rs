//! Schemas and names that some host refuses: how they are listed, and how a call is read back.

use duta::types::Part;
use duta::{Agent, Failure, Outcome, Policy, Profile, Server, SkillProfile, Skills, Turn};
use serde_json::{Value, json};

use super::{Mcp, text};
use crate::host::Host;

/// An agent whose one skill has this description and schema, and returns the input that it gets.
struct Mirror(String, Value);

impl Agent for Mirror {
    fn profile(&self) -> Profile {
        let mut skill = SkillProfile::new("show", &self.0, Policy::read_only());
        skill.input_schema = Some(self.1.clone().into());
        Profile::new("Mirror", "Shows.").with_skill(skill)
    }

    async fn run(&self, turn: Turn) -> Result<Outcome, Failure> {
        Ok(Outcome::result([Part::data(turn.message().parts[0].as_data().unwrap().clone())]))
    }
}

/// The listed schema, and a client. The host must be kept.
async fn listed(schema: Value) -> (Value, Mcp, Host) {
    let host = Host::start(Server::new(Mirror("Shows.".to_owned(), schema))).await;
    let mcp = Mcp::new(&host.http);
    (mcp.result("tools/list", json!({})).await["tools"][0]["inputSchema"].take(), mcp, host)
}

async fn received(mcp: &Mcp, arguments: Value) -> Value {
    mcp.call("show", arguments).await["structuredContent"].take()
}

#[tokio::test]
async fn alternatives_become_one_object_that_requires_what_all_of_them_do() {
    let pet = |kind: &str, field: &str| {
        let properties = json!({ "kind": { "const": kind }, field: { "type": "boolean" } });
        json!({ "type": "object", "properties": properties, "required": ["kind", field] })
    };
    let branches = json!([{ "$ref": "#/$defs/cat" }, pet("dog", "barks")]);
    let (schema, ..) =
        listed(json!({ "oneOf": branches, "$defs": { "cat": pet("cat", "purrs") } })).await;
    let (kind, flag) =
        (json!({ "type": "string", "enum": ["cat", "dog"] }), json!({ "type": "boolean" }));
    let expected = json!({
        "type": "object",
        "description": "Give purrs; or barks.",
        "properties": { "kind": kind, "purrs": flag, "barks": flag },
        "required": ["kind"],
    });
    assert_eq!(schema, expected);
}

#[tokio::test]
async fn what_a_host_refuses_moves_into_the_description_and_the_rest_stays() {
    let size = json!({ "type": "integer", "minimum": 1, "maximum": 9, "default": 3 });
    let (schema, ..) = listed(json!({ "properties": {
        "size": size,
        "level": { "enum": [1, 2] },
        "key": { "type": ["string", "null"], "format": "byte", "pattern": "^(?!a)" },
        "list": { "type": "array" },
        "pair": { "type": "array", "items": [{ "type": "number" }, { "type": "number" }] },
        "next": { "$ref": "#" },
    } }))
    .await;
    let fields = &schema["properties"];
    assert_eq!(fields["size"], size);
    assert_eq!(fields["level"], json!({ "type": "integer", "description": "Values: 1, 2." }));
    assert_eq!(
        fields["key"],
        json!({ "type": "string", "description": "Format: byte\nPattern: ^(?!a)" })
    );
    assert_eq!(fields["list"]["items"]["type"], "string");
    assert_eq!(fields["pair"]["items"], json!({ "type": "number" }));
    assert!(fields["next"]["type"] == "object" && fields["next"].get("properties").is_none());
}

#[tokio::test]
async fn json_text_is_read_only_where_text_does_not_fit() {
    let object = json!({ "type": "object", "properties": { "id": { "type": "string" } } });
    let (_, mcp, _host) = listed(json!({ "properties": {
        "owner": object,
        "owners": { "type": "array", "items": object },
        "note": { "type": "string" },
        "either": { "type": ["string", "object"] },
        "unsettable": { "anyOf": [object, { "type": "string", "enum": [""] }] },
        "when": { "anyOf": [{ "type": "string", "enum": ["now"] }, { "type": "integer" }] },
        "limit": { "type": "integer" },
    } }))
    .await;
    let (spelled, read) = (r#"{"id": "7"}"#, json!({ "id": "7" }));
    let sent = json!({ "owner": spelled, "owners": [spelled], "note": spelled, "either": spelled, "unsettable": spelled, "when": "5" });
    let expected = json!({ "owner": read, "owners": [read], "note": spelled, "either": spelled, "unsettable": read, "when": 5 });
    assert_eq!(received(&mcp, sent).await, expected);
    let sent = json!({ "note": "", "unsettable": "", "limit": "", "when": "now", "owner": "[1]" });
    let expected = json!({ "note": "", "unsettable": "", "when": "now", "owner": "[1]" });
    assert_eq!(received(&mcp, sent).await, expected);

    let long = "123456789012345678901234567890.5";
    let result = mcp.call("show", json!({ "owner": format!(r#"{{"n": {long}}}"#) })).await;
    assert!(text(&result).contains(long), "{result}");
}

#[tokio::test]
async fn a_large_field_gives_way_and_a_long_description_goes_on_in_the_schema() {
    let wordy = json!({ "type": "string", "description": "word ".repeat(100) });
    let many = |inner: &Value| {
        let fields = (0..30).map(|n| (format!("f{n}"), inner.clone()));
        json!({ "properties": serde_json::Map::from_iter(fields) })
    };
    let schema = json!({ "properties": { "large": many(&many(&wordy)), "small": { "properties": { "a": wordy } } } });
    let description = "A sentence. ".repeat(100) + "It costs a dollar.";
    let host = Host::start(Server::new(Mirror(description, schema))).await;
    let tool = Mcp::new(&host.http).result("tools/list", json!({})).await["tools"][0].take();
    let (schema, description) = (&tool["inputSchema"], tool["description"].as_str().unwrap());
    assert!(description.len() <= 1_024 && schema.to_string().len() <= 16_384);
    assert!(schema["description"].as_str().unwrap().ends_with("It costs a dollar."));
    assert_eq!(schema["properties"]["large"]["properties"]["f29"]["type"], "object");
    assert!(schema["properties"]["small"].to_string().len() > 500);
}

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Query {
    #[serde(rename = "page[size]")]
    size: u32,
    filters: Option<Vec<Filter>>,
}

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Filter {
    #[serde(rename = "Sent<")]
    before: String,
}

#[tokio::test]
async fn names_are_mapped_back_and_errors_use_the_listed_ones() {
    let skills =
        Skills::new("Files", "Lists.").read_only("files.list", "List", async |it: Query| Ok(it));
    let host = Host::start(Server::new(skills)).await;
    let mcp = Mcp::new(&host.http);
    let name = &mcp.names().await[0];
    assert!(name.starts_with("files_list_"), "{name}");

    let own = json!({ "page[size]": 2, "filters": [{ "Sent<": "May" }] });
    let as_listed = json!({ "page_size": 2, "filters": [{ "Sent_lt": "May" }] });
    assert_eq!(mcp.call(name, as_listed).await["structuredContent"], own);
    assert_eq!(mcp.call("files.list", own.clone()).await["structuredContent"], own);

    let lesson = mcp.call(name, json!({})).await;
    let said = text(&lesson);
    assert!(
        said.contains(name) && said.contains("`page_size`") && !said.contains("page["),
        "{said}"
    );
    let example = said.lines().last().unwrap().parse().unwrap();
    assert_eq!(mcp.call(name, example).await["isError"], false);
    let twice = mcp.call(name, json!({ "page_size": 1, "page[size]": 2 })).await;
    assert!(twice["isError"] == true && text(&twice).contains("the same field"), "{twice}");
}
