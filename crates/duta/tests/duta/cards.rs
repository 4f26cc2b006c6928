//! The two forms of the card, its headers, and the schemas on it.

use base64::Engine;
use duta::types::Json;
use duta::{Agent, Failure, Outcome, Policy, Profile, Server, SkillProfile, Turn};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::host::{Host, keys};
use crate::puppet::Puppet;

const CARD: &str = "/.well-known/agent-card.json";

struct Listing(Vec<SkillProfile>);

impl Agent for Listing {
    fn profile(&self) -> Profile {
        self.0.iter().cloned().fold(Profile::new("Listing", "Lists skills."), Profile::with_skill)
    }

    async fn run(&self, _: Turn) -> Result<Outcome, Failure> {
        Ok(Outcome::completed())
    }
}

#[tokio::test]
async fn the_card_is_pure_for_1_0_and_readable_by_0_3_otherwise_and_each_can_be_cached() {
    let host = Host::start(Puppet::new().server()).await;
    let (pure, both) = (
        host.http.get(CARD).await,
        host.http.without("a2a-version").get("/.well-known/agent.json").await,
    );
    let interface = |binding, version| json!({ "url": host.url, "protocolBinding": binding, "protocolVersion": version });
    let address = host.url.trim_start_matches("http://");
    let interfaces = json!([
        interface("JSONRPC", "1.0"),
        interface("HTTP+JSON", "1.0"),
        { "url": address, "protocolBinding": "GRPC", "tenant": "agent", "protocolVersion": "1.0" },
        interface("JSONRPC", "0.3"),
        interface("HTTP+JSON", "0.3"),
        { "url": address, "protocolBinding": "GRPC", "protocolVersion": "0.3" },
    ]);
    assert_eq!(
        (&pure.json["supportedInterfaces"], &both.json["supportedInterfaces"]),
        (&interfaces, &interfaces)
    );
    for (key, value) in
        [("url", &*host.url), ("preferredTransport", "JSONRPC"), ("protocolVersion", "0.3.0")]
    {
        assert_eq!((pure.json.get(key), &both.json[key]), (None, &json!(value)));
    }
    assert_eq!(pure.json["skills"][0]["tags"].as_array().unwrap().len(), 1);

    assert!(
        pure.headers["cache-control"].to_str().unwrap().contains("max-age=")
            && pure.headers["vary"] == "A2A-Version, User-Agent, Accept-Signature, Accept-Encoding"
    );
    let again = async |name, value: &http::HeaderValue| {
        host.http.with(name, value.to_str().unwrap()).get(CARD).await.status
    };
    assert_eq!(again("if-none-match", &pure.headers["etag"]).await, 304);
    assert_eq!(again("if-none-match", &both.headers["etag"]).await, 200);
    assert_eq!(again("if-modified-since", &pure.headers["last-modified"]).await, 304);
}

#[tokio::test]
async fn the_card_has_the_public_url_whatever_the_request_claims() {
    let server = Server::named("one", Puppet::new()).agent("two", Puppet::new()).auth(keys());
    let host = Host::start(server.public_url("https://agents.example.com/a/x/")).await;
    let lying = host.http.with("host", "evil.example").with("x-forwarded-host", "evil.example");
    let card = lying.get(&format!("/two{CARD}")).await.json;
    assert_eq!(card["supportedInterfaces"][0]["url"], "https://agents.example.com/a/x/two");
    let rootless = host.http.get(CARD).await;
    assert!(rootless.status == 404 && rootless.text.contains("/one or /two"));
}

#[tokio::test]
async fn exactly_the_skills_that_need_sign_in_say_so_in_both_versions() {
    let policies = [Policy::read_only(), Policy::effects(), Policy::read_only().scopes(["member"])];
    let skills = || {
        Listing(
            (0..)
                .zip(policies.clone())
                .map(|(n, policy)| SkillProfile::new(format!("s{n}"), "", policy))
                .collect(),
        )
    };
    let needs =
        |scopes: Value| json!([{ "apiKey": scopes }, { "bearer": scopes }, { "basic": scopes }]);
    for public in [true, false] {
        let host = Host::start(Server::new(skills()).auth(keys().public(public))).await;
        let card = host.http.without("a2a-version").get(CARD).await.json;
        let any = needs(json!(["authenticated"]));
        let unless_public = if public { Value::Null } else { any.clone() };
        assert_eq!(card["security"], unless_public);
        let security: Vec<_> = card["skills"]
            .as_array()
            .unwrap()
            .iter()
            .map(|skill| skill["security"].clone())
            .collect();
        assert_eq!(security, [unless_public, any, needs(json!(["member"]))]);
        assert_eq!(
            card["skills"][2]["securityRequirements"][0]["schemes"]["apiKey"]["list"],
            json!(["member"])
        );
        assert_eq!(card["securitySchemes"]["apiKey"]["apiKeySecurityScheme"]["name"], "X-API-Key");
    }
}

#[tokio::test]
async fn large_schemas_go_by_url_and_digest_to_keep_the_card_small() {
    let skill = |id: &str, bytes| {
        let mut skill = SkillProfile::new(id, "A skill.", Policy::read_only());
        skill.input_schema =
            Some(Json::from(json!({ "type": "object", "description": "é".repeat(bytes) })));
        skill
    };
    let host =
        Host::start(Server::new(Listing(vec![skill("repos/Get", 5000), skill("repos/get", 500)])))
            .await;
    let card = host.http.without("a2a-version").get(CARD).await;
    assert!(card.text.len() <= 10_000);
    let params = &card.json["capabilities"]["extensions"][0]["params"];
    let [linked, inline] = [0, 1].map(|n| &params["schemas"][n]);
    assert!(
        inline["schema"].is_object()
            && linked.get("schema").is_none()
            && linked["mediaType"] != inline["mediaType"]
    );
    assert_eq!(
        params["skills"][0],
        json!({ "skillId": "repos/Get", "canonicalInputMode": linked["mediaType"] })
    );
    assert!(
        card.json["skills"][0]["inputModes"].as_array().unwrap().contains(&linked["mediaType"])
    );

    let schema =
        host.http.get(linked["url"].as_str().unwrap().strip_prefix(&host.url).unwrap()).await;
    let digest = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(&schema.text));
    assert_eq!(
        (&linked["digest"], &schema.json["type"]),
        (&json!(format!("sha256-{digest}")), &json!("object"))
    );
}

#[tokio::test]
async fn for_google_s_adk_every_interface_is_a_url_of_the_card_s_own_origin() {
    let host = Host::start(crate::puppet::Puppet::new().server()).await;
    let all_urls = async |http: crate::http::Http| {
        let interfaces =
            http.get("/.well-known/agent-card.json").await.json["supportedInterfaces"].take();
        assert_eq!(interfaces.as_array().unwrap().len(), 6);
        interfaces.as_array().unwrap().iter().all(|one| one["url"] == host.url)
    };
    let python = host.http.with("user-agent", "python-httpx/0.28.1");
    assert!(all_urls(python.clone()).await);
    assert!(!all_urls(python.without("a2a-version")).await && !all_urls(host.http.clone()).await);
}
