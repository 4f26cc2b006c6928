//! `duta demo`, as a newcomer meets it.

use duta_net::{Connector, Egress, Request};
use serde_json::{Value, json};

use crate::call::shell::Shell;
use crate::harness::Served;

struct Demo {
    served: Served,
    banner: String,
    anyone: Shell,
    member: Shell,
}

impl Demo {
    async fn start() -> Self {
        let served = Served::start(&Shell::new(), "demo").await;
        let banner = served.said("Nothing is kept").await;
        let member =
            Shell::of(&served.url).with("A2ACLI_API_KEY", word_after(&banner, "Member key:"));
        Self { anyone: Shell::of(&served.url), member, served, banner }
    }
}

fn word_after<'a>(text: &'a str, words: &str) -> &'a str {
    text.split_once(words).unwrap().1.split_whitespace().next().unwrap()
}

async fn send(shell: &Shell, text: &str) -> Value {
    shell.json(&format!("send {}", shlex::try_quote(text).unwrap())).await["task"].take()
}

async fn data(shell: &Shell, text: &str) -> Value {
    let mut task = send(shell, text).await;
    assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED", "{text}: {task}");
    task["artifacts"][0]["parts"][1]["data"].take()
}

fn text(task: &Value) -> &str {
    task["artifacts"][0]["parts"][0]["text"].as_str().unwrap()
}

async fn get(url: &str, headers: &[(&'static str, &str)]) -> (u16, String) {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let request = Request::get(url.parse().unwrap()).headers(headers.collect());
    let connector = Connector::new(Egress::default()).unwrap();
    let response = connector.send(request, duta_net::UrlSource::Operator).await.unwrap();
    let status = response.status().as_u16();
    (status, String::from_utf8(response.bytes(1 << 20).await.unwrap().into()).unwrap())
}

#[tokio::test]
async fn every_example_on_the_card_runs_as_it_is_and_the_card_fits_a_registry() {
    let demo = Demo::start().await;
    let (_, card) = get(&format!("{}/.well-known/agent-card.json", demo.served.url), &[]).await;
    assert!(card.len() <= 10_000, "{} bytes", card.len());
    let card: Value = serde_json::from_str(&card).unwrap();
    assert!(card["description"].as_str().unwrap().contains("invented"));

    let skills = card["skills"].as_array().unwrap();
    let is_public = |skill: &Value| skill["securityRequirements"].is_null();
    assert_eq!((skills.iter().filter(|skill| is_public(skill)).count(), skills.len()), (5, 9));
    for skill in skills {
        let shell = if is_public(skill) { &demo.anyone } else { &demo.member };
        assert!(skill["examples"][0].is_string(), "{skill}");
        for example in skill["examples"].as_array().unwrap() {
            assert!(data(shell, example.as_str().unwrap()).await.is_object());
        }
    }
}

#[tokio::test]
async fn a_bulky_parcel_pays_by_volume_and_its_link_leads_to_the_same_price() {
    let demo = Demo::start().await;
    for (call, chargeable, total, shown) in [
        ("quote weight_kg=2.1 mode=air", json!(2.5), json!(33.25), "$33.25 by air"),
        (
            "quote weight_kg=2 mode=air length_cm=60 width_cm=40 height_cm=30",
            json!(12),
            json!(114),
            "$114.00 by air",
        ),
        (
            "quote weight_kg=2 mode=sea length_cm=130 width_cm=20 height_cm=20",
            json!(13),
            json!(49.6),
            "$49.60 by sea",
        ),
    ] {
        let task = send(&demo.anyone, call).await;
        let quote = &task["artifacts"][0]["parts"][1]["data"];
        assert_eq!((&quote["chargeable_kg"], &quote["total_usd"]), (&chargeable, &total), "{call}");
        let link = text(&task).split_whitespace().find(|word| word.starts_with("http://")).unwrap();
        let (status, page) = get(link, &[]).await;
        assert!(status == 200 && page.contains(shown), "{page}");
        assert!(page.contains(&call.replace("quote", "book")), "{page}");
    }
    let partial = send(&demo.anyone, "quote weight_kg=2 mode=air length_cm=60").await;
    assert!(text(&partial).contains("give all of length_cm, width_cm and height_cm"), "{partial}");
}

#[tokio::test]
async fn a_product_leads_to_its_tariff_and_its_duty() {
    let demo = Demo::start().await;
    let found = data(&demo.anyone, "search_tariffs product=\"Leather shoe\"").await;
    assert_eq!(found["tariffs"][0]["code"], "6403.99");
    assert_eq!(data(&demo.anyone, "get_tariff code=640399").await["tariff"], found["tariffs"][0]);
    let due = data(&demo.anyone, "import_duty code=6403.99 value_usd=19.99").await;
    assert_eq!([&due["duty_usd"], &due["tax_usd"], &due["total_usd"]], [2.2, 2.22, 4.42]);

    let unknown = send(&demo.anyone, "get_tariff code=0000.00").await;
    assert_eq!(unknown["status"]["state"], "TASK_STATE_FAILED");
    assert!(text(&unknown).contains("404 Not Found"), "{unknown}");
}

#[tokio::test]
async fn the_tariffs_come_in_pages_and_the_duty_is_a_job() {
    let demo = Demo::start().await;
    let page = send(&demo.anyone, "search_tariffs").await;
    assert!(text(&page).starts_with("This is not the whole list. It has 5 of 16 items."), "{page}");
    let all = data(&demo.anyone, "search_tariffs duta_pages=9").await;
    assert_eq!(all["tariffs"].as_array().unwrap().len(), 16);

    let assessed = send(&demo.anyone, "import_duty code=8712.00 value_usd=400").await;
    assert_eq!(assessed["artifacts"][0]["parts"][1]["data"]["duty_usd"], 56);
    assert!(assessed["history"].to_string().contains("Accepted, not finished"), "{assessed}");
}

#[tokio::test]
async fn the_surcharge_starts_just_past_each_limit() {
    let demo = Demo::start().await;
    for (input, expected) in [
        ("weight_kg=32 length_cm=45 width_cm=120 height_cm=45", 0),
        ("weight_kg=32.5 length_cm=10 width_cm=10 height_cm=10", 18),
        ("weight_kg=1 length_cm=45 width_cm=121 height_cm=45", 65),
    ] {
        let reply = data(&demo.anyone, &format!("oversize_surcharge {input}")).await;
        assert_eq!(reply["surcharge_usd"], expected, "{input}");
    }
}

#[tokio::test]
async fn a_member_books_and_sees_only_their_own_parcels_and_invoices() {
    let demo = Demo::start().await;
    for call in ["list_parcels", "list_invoices", "book weight_kg=1 mode=sea"] {
        assert_eq!(send(&demo.anyone, call).await["status"]["state"], "TASK_STATE_AUTH_REQUIRED");
    }
    let booked = data(&demo.member, "book weight_kg=1 mode=sea contents=Tea").await;
    assert_eq!(booked["invoice"]["total_usd"], 10.2);
    for (call, list, key) in
        [("list_parcels", "parcels", "id"), ("list_invoices", "invoices", "parcel")]
    {
        let reply = data(&demo.member, call).await;
        let ids: Vec<_> = reply[list].as_array().unwrap().iter().map(|one| &one[key]).collect();
        assert_eq!(ids, ["P-1001", "P-1002", "P-1004"]);
    }
    let anothers = send(&demo.member, "track_parcel id=P-1003").await;
    assert_eq!(anothers["status"]["state"], "TASK_STATE_FAILED");
    assert_eq!(text(&anothers), text(&send(&demo.member, "track_parcel id=P-9999").await));
}

#[tokio::test]
async fn the_api_believes_no_caller_who_comes_without_the_secret() {
    let demo = Demo::start().await;
    let parcels = word_after(&demo.banner, "described at").replace("openapi.yaml", "parcels");
    let caller = ("duta-caller", "key:acme");
    assert_eq!(get(&parcels, &[caller]).await.0, 401);
    assert_eq!(get(&parcels, &[caller, ("gateway-secret", "a guess")]).await.0, 401);
}

#[tokio::test]
async fn it_answers_to_its_alias_and_leaves_nothing_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let shell = Shell::new().with("TMPDIR", scratch.path().to_str().unwrap());
    let served = Served::start(&shell, "demo-server").await;
    let entries = || scratch.path().read_dir().unwrap().count();
    assert_eq!(entries(), 1);
    assert_eq!((served.stop().await.code, entries()), (0, 0));
}
