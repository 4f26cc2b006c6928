//! What a search finds, and in which order.

use duta::{Agent, Listing, SkillSettings};

use super::*;

#[tokio::test]
async fn everyday_words_find_the_skill_first() {
    let api = Api::tracker().await;
    let agent = as_ada(api.publisher()).await;
    for (query, id) in [
        ("add label to issue", "issueAddLabel"),
        ("show the issues", "issueList"),
        ("show issue 17", "issueGet"),
        ("get rid of ticket 4", "issueDelete"),
        ("change an issue", "issueEdit"),
        ("open an issue called \"labels are missing\"", "issueCreate"),
        ("which labels does this issue have?", "issueGetLabels"),
        ("milestones", "milestoneList"),
        ("list milestnoes", "milestoneList"),
        ("label_create", "labelCreate"),
    ] {
        assert_eq!(found(&agent, query).await[0], id, "{query}");
        let reply = said(&agent, query).await;
        assert!(reply.contains(&format!("The nearest skills:\n\n`{id}`")), "{query}: {reply}");
    }
}

#[tokio::test]
async fn indonesian_and_chinese_documents_are_searched_in_their_own_words() {
    let indonesian = Api::of(&[
        ["get", "/a", "a", "Daftar surat untuk desa"],
        ["post", "/b", "b", "Kirim surat ke kecamatan"],
        ["delete", "/c", "c", "Menghapus data penduduk"],
    ]);
    let api = indonesian.await;
    let agent = as_ada(api.publisher()).await;
    for (query, id) in
        [("mengirimkan suratnya", "b"), ("tampilkan surat", "a"), ("hapus warga", "c")]
    {
        assert_eq!(found(&agent, query).await[0], id, "{query}");
    }
    assert!(said(&agent, "duta_search query=letters").await.contains("which is Indonesian"));

    let with_prefixes = Api::of(&[
        ["post", "/a", "a", "Pembatalan pesanan"],
        ["post", "/b", "b", "Membuat pesanan baru"],
        ["get", "/c", "c", "Pelacakan pengiriman"],
    ]);
    let api = with_prefixes.await;
    let agent = as_ada(api.publisher()).await;
    for (query, id) in [("buat pesanan", "b"), ("lacak kiriman", "c")] {
        assert_eq!(found(&agent, query).await[0], id, "{query}");
    }

    let chinese = Api::of(&[
        ["post", "/a", "a", "分页获取用户列表"],
        ["post", "/b", "b", "删除用户"],
        ["post", "/c", "c", "创建API角色"],
    ]);
    let api = chinese.await;
    let agent = as_ada(api.publisher()).await;
    for (query, id) in [("系统里有哪些用户", "a"), ("把账号42删掉", "b"), ("新建一个角色", "c")]
    {
        assert_eq!(found(&agent, query).await[0], id, "{query}");
    }
    assert!(said(&agent, "duta_search query=people").await.contains("which is Chinese"));
}

#[tokio::test]
async fn a_search_that_matches_nothing_names_the_groups() {
    let api = Api::tracker().await;
    let agent = as_ada(api.publisher()).await;
    let (text, data) = search(&agent, json!({ "query": "list the penguins" })).await;
    assert!(
        text.starts_with("No skill matches.") && text.contains("issues (7), labels (1)"),
        "{text}"
    );
    assert_eq!(data, json!({ "skills": [] }));
}

#[tokio::test]
async fn the_keywords_of_every_matching_table_find_a_skill() {
    let keywords = |word| SkillSettings::new().keywords([word]);
    let api = Api::tracker().await;
    let publisher = api
        .publisher()
        .configure("tag:payroll", keywords("wages"))
        .configure("payrollList", keywords("gaji"));
    let agent = as_ada(publisher).await;
    assert_eq!(found(&agent, "her wage").await, ["payrollList"]);
    assert_eq!(found(&agent, "gaji").await, ["payrollList"]);
}

#[tokio::test]
async fn pages_of_at_most_four_kilobytes_go_through_thousands_of_skills() {
    let operations = (0..1600).map(|n| {
        let operation = json!({ "operationId": format!("report{n}"), "summary": "Get a report" });
        ("get", format!("/reports/{n}"), operation)
    });
    let agent = as_ada(Api::start(operations).await.publisher()).await;
    // So large an index is not built on the path of a wrong try.
    let reply = said(&agent, "a report, please").await;
    assert!(said(&agent, reply.lines().last().unwrap()).await.starts_with("`report"), "{reply}");
    for query in [json!(null), json!("report")] {
        let (mut ids, mut cursor) = (Vec::new(), json!(""));
        while !cursor.is_null() {
            let (text, data) = search(&agent, json!({ "query": query, "cursor": cursor })).await;
            assert!(text.len() + data.to_string().len() <= 4000);
            ids.extend(data["skills"].as_array().unwrap().clone());
            cursor = data["cursor"].clone();
        }
        assert_eq!(ids, Vec::from_iter((0..1600).map(|n| json!(format!("report{n}")))));
    }
    assert!(said(&agent, "duta_search cursor=next").await.contains("`cursor` is wrong"));
    assert!(said(&agent, "duta_search cursor=9999").await.contains("no more skills"));
}

#[tokio::test]
async fn a_compact_agents_description_leads_to_search() {
    let api = Api::tracker().await;
    let agent = api.publisher().listing(Listing::Compact).publish().await.unwrap();
    let description = agent.profile().description;
    assert!(
        description.contains(r#"{"skill": "duta_search""#) && !description.contains("issueList")
    );
    let agent = api.publisher().publish().await.unwrap();
    assert!(agent.profile().description.contains("issueList"));
    assert!(agent.profile().skills.iter().all(|skill| !skill.card.id.starts_with("duta_")));
}
