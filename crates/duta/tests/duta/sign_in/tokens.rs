//! Which tokens sign a caller in, and as whom.

use duta::Auth;
use duta::types::ErrorKind;
use serde_json::{Value, json};

use super::issuer::{AUDIENCE, Issuer, Key, now};
use super::{Visitor, challenge, lenient, no_lockout};
use crate::host::{Host, follow_up, refusal, run};
use crate::http::text;

#[tokio::test]
async fn a_token_names_its_caller_and_grants_its_scopes() {
    let issuer = Issuer::start().await;
    let host = Host::start(lenient(issuer.auth())).await;
    let name = format!("{}#ann in ", issuer.url);
    for claims in [
        json!({ "scope": "read member" }),
        json!({ "scp": ["member"], "aud": ["other", AUDIENCE], "nbf": now() + 20 }),
        json!({ "scope": "member", "aud": null, "token_use": "access", "client_id": AUDIENCE }),
        json!({ "scope": null, "tid": "tenant", "roles": ["member"] }),
    ] {
        let visitor = Visitor::bearing(&host, &issuer.token(claims)).await;
        visitor.assert_answered("member who", &name).await;
    }
    for claims in [
        json!({ "scope": "members" }),
        json!({ "scope": null, "roles": ["member"] }),
        json!({ "scope": null, "scp": "read", "tid": "tenant", "roles": ["member"] }),
    ] {
        let visitor = Visitor::bearing(&host, &issuer.token(claims)).await;
        let on_mcp = visitor.assert_refused("member who", ErrorKind::PermissionDenied).await;
        assert!(challenge(&on_mcp).contains(r#"error="insufficient_scope", scope="member""#));
    }
}

#[tokio::test]
async fn a_bad_token_is_refused_with_its_reason_and_is_never_anonymous() {
    let issuer = Issuer::start().await;
    let host = Host::start(lenient(issuer.auth().public(true))).await;
    let good = issuer.claims(json!({}));
    let headed = |header| issuer.key.sign(header, &good);
    let (stolen, admin) = (issuer.token(json!({})), issuer.token(json!({ "sub": "admin" })));
    let spliced = [admin.rsplit_once('.').unwrap().0, stolen.rsplit_once('.').unwrap().1].join(".");
    let forger = Key::new("first");
    for (token, why) in [
        (spliced, "signature"),
        (forger.sign(json!({ "jwk": forger.public(), "kid": null }), &good), "signature"),
        (Key::new("other").sign(json!({}), &good), "not one of its issuer's"),
        (headed(json!({ "alg": "none" })), "algorithm"),
        (headed(json!({ "alg": "HS256", "kid": "shared" })), "algorithm"),
        (headed(json!({ "alg": "RS256" })), "signature"),
        (headed(json!({ "typ": "oauth-id-jag+jwt" })), "another type"),
        (headed(json!({ "crit": ["b64"] })), "well-formed"),
        (issuer.token(json!({ "at_hash": "x" })), "another type"),
        (issuer.token(json!({ "exp": now() - 1 })), "has expired"),
        (issuer.token(json!({ "exp": null })), "no expiry"),
        (issuer.token(json!({ "exp": 1e300 })), "well-formed"),
        (issuer.token(json!({ "nbf": now() + 3000 })), "not valid yet"),
        (issuer.token(json!({ "aud": format!("{AUDIENCE}.evil") })), "another audience"),
        (issuer.token(json!({ "aud": null, "client_id": AUDIENCE })), "another audience"),
        (
            issuer.token(json!({ "aud": "other", "token_use": "access", "client_id": AUDIENCE })),
            "another audience",
        ),
        (issuer.token(json!({ "iss": format!("{}/tenant", issuer.url) })), "not trusted"),
        (issuer.token(json!({ "sub": "ann\r\nX-Admin: yes" })), "subject"),
        (issuer.token(json!({ "cnf": { "jkt": "x" } })), "bound to a key"),
        ("a.b.c".to_owned(), "well-formed"),
    ] {
        let visitor = Visitor::bearing(&host, &token).await;
        let reply = visitor.assert_refused("read who", ErrorKind::Unauthenticated).await;
        assert!(reply.text.contains(why) && !reply.text.contains(&token), "{why}: {reply:?}");
        assert!(challenge(&reply).contains(r#"error="invalid_token""#));
    }
}

#[tokio::test]
async fn one_subject_at_two_issuers_is_two_callers_and_neither_issuer_signs_for_the_other() {
    let (one, two) = (Issuer::start().await, Issuer::start().await);
    let host = Host::start(lenient(one.auth().issuer(duta::Issuer::new(&two.url, AUDIENCE)))).await;
    let owner = Visitor::bearing(&host, &one.token(json!({}))).await;
    let renewed = Visitor::bearing(&host, &one.token(json!({ "jti": "2" }))).await;
    let other = Visitor::bearing(&host, &two.token(json!({}))).await;
    let task = run(&owner.clients[0], "ask").await;
    for (renewed, other) in renewed.clients.iter().zip(&other.clients) {
        assert_eq!(renewed.get_task(&*task.id).await.unwrap().id, task.id);
        let refusals = [
            refusal(other.get_task(&*task.id).await),
            refusal(other.cancel_task(&*task.id).await),
            refusal(other.subscribe(&*task.id).await),
            refusal(other.send(follow_up(&task, "mine")).await),
        ];
        assert_eq!(refusals, [ErrorKind::TaskNotFound; 4]);
    }
    let crossed = Visitor::bearing(&host, &two.token(json!({ "iss": one.url }))).await;
    crossed.assert_refused("who", ErrorKind::Unauthenticated).await;
}

#[tokio::test]
async fn the_first_caller_stays_known_through_its_actors() {
    let (issuer, mut limits) = (Issuer::start().await, no_lockout());
    limits.max_delegation_depth = 2;
    let host = Host::start(lenient(issuer.auth()).request_limits(limits)).await;
    let chain = json!({ "sub": "second", "act": { "sub": "first" } });
    let known = format!(r#"{}#ann through ["second", "first"]"#, issuer.url);
    for may_act in [Value::Null, json!({ "sub": "second", "iss": issuer.url })] {
        let token = issuer.token(json!({ "act": chain, "may_act": may_act }));
        Visitor::bearing(&host, &token).await.assert_answered("actors", &known).await;
    }
    for (claims, why) in [
        (json!({ "act": chain, "may_act": { "sub": "first" } }), "may_act"),
        (json!({ "act": chain, "may_act": { "sub": "second", "iss": "https://x" } }), "may_act"),
        (json!({ "act": { "sub": "third", "act": chain } }), "2 (limits.max_delegation_depth)"),
        (json!({ "act": { "act": { "sub": "first" } } }), "subject"),
    ] {
        let visitor = Visitor::bearing(&host, &issuer.token(claims)).await;
        let reply = visitor.assert_refused("actors", ErrorKind::Unauthenticated).await;
        assert!(reply.text.contains(why), "{reply:?}");
    }
}

#[tokio::test]
async fn a_jwt_svid_names_a_workload_of_its_own_trust_domain_only() {
    const ID: &str = "spiffe://example.org/billing";
    let (bundle, oauth) = (Issuer::start().await, Issuer::start().await);
    bundle.state.lock().keys[1]["use"] = json!("jwt-svid");
    let domain = duta::Issuer::new("spiffe://example.org", AUDIENCE);
    let auth = oauth.auth().issuer(domain.clone().jwks_url(format!("{}/keys", bundle.url)));
    let host = Host::start(lenient(auth.workload(ID, ["member"]))).await;
    let svid = |id| bundle.token(json!({ "iss": null, "sub": id, "scope": "member" }));
    let visitor = Visitor::bearing(&host, &svid(ID)).await;
    visitor.assert_answered("member who", &format!("spiffe://example.org#{ID} in ")).await;
    for (token, kind) in [
        (svid("spiffe://example.org/other"), ErrorKind::PermissionDenied),
        (oauth.token(json!({ "sub": ID })), ErrorKind::PermissionDenied),
        (svid("spiffe://example.org.evil/billing"), ErrorKind::Unauthenticated),
    ] {
        Visitor::bearing(&host, &token).await.assert_refused("member who", kind).await;
    }

    for (auth, why) in [
        (Auth::default().issuer(domain), "needs the `jwks_url`"),
        (oauth.auth().workload(ID, ["member"]), "could not sign in"),
        (Auth::default().issuer(duta::Issuer::new("login.example", AUDIENCE)), "`url` must be"),
        (Auth::default().issuer(duta::Issuer::new(&oauth.url, "")), "`audience` is empty"),
    ] {
        assert!(lenient(auth).cards("127.0.0.1:0").unwrap_err().to_string().contains(why), "{why}");
    }
}

#[tokio::test]
async fn an_api_key_in_the_shape_of_a_token_is_still_a_key() {
    let auth = Issuer::start().await.auth().api_key(duta::ApiKey::new("a", "a.b.c"));
    let host = Host::start(lenient(auth)).await;
    let answer = host.http.with("authorization", "Bearer a.b.c").say("who").await;
    assert!(text(&answer).starts_with("key:a in "));
}

#[tokio::test]
async fn a_token_that_has_come_back_to_an_actor_is_a_loop() {
    let issuer = Issuer::start().await;
    let host = Host::start(lenient(issuer.auth())).await;
    for (actors, status) in [(["a", "b", "a"], 401), (["a", "a", "b"], 200)] {
        let chain = actors.iter().fold(Value::Null, |act, sub| json!({ "sub": sub, "act": act }));
        let bearer = format!("Bearer {}", issuer.token(json!({ "act": chain })));
        assert_eq!(host.http.with("authorization", &bearer).get("/tasks").await.status, status);
    }
}

#[tokio::test]
async fn forged_tokens_lock_out_no_good_one_and_cost_the_issuer_few_fetches() {
    let issuer = Issuer::start().await;
    let host = Host::start(crate::puppet::Puppet::new().server().auth(issuer.auth())).await;
    let status = async |token: &str| {
        host.http.with("authorization", &format!("Bearer {token}")).get("/tasks").await.status
    };
    let (expired, good) = (issuer.claims(json!({ "exp": now() - 1 })), issuer.token(json!({})));
    let (start, fetches) = (std::time::Instant::now(), issuer.state.lock().requests);
    for (key, is_limited) in [(&issuer.key, false), (&Key::new("unknown"), true)] {
        let mut statuses = Vec::new();
        for _ in 0..70 {
            statuses.push(status(&key.sign(json!({}), &expired)).await);
        }
        assert_eq!((statuses.contains(&200), statuses.contains(&429)), (false, is_limited));
        assert_eq!(status(&good).await, 200);
    }
    let periods = start.elapsed().as_secs() as usize / 10 + 1;
    assert!(issuer.state.lock().requests - fetches <= 2 * periods);
}
