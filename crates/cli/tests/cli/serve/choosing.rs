//! Choosing skills with `include`, `exclude` and the tables of selectors.

use serde_json::{Value, json};

use super::http::{Http, message, state};
use crate::call::shell::{Ran, Shell};
use crate::harness::Served;

/// An id, a method, a path and a tag.
pub(super) type Operation<'a> = [&'a str; 4];

pub(super) const OPERATIONS: [Operation<'static>; 7] = [
    ["listIssues", "get", "/repos/{repo}/issues", "issue"],
    ["createIssue", "post", "/repos/{repo}/issues", "issue"],
    ["listRepos", "get", "/repos", "Code hosting"],
    ["getRepo", "get", "/repos/{repo}", "Code hosting"],
    ["deleteRepo", "delete", "/repos/{repo}", "Code hosting"],
    ["adminUsers", "get", "/admin/users", "admin"],
    ["version", "get", "/version", "misc"],
];

/// The document of an API that nothing listens for.
pub(super) fn document(operations: &[Operation<'_>]) -> String {
    let mut paths = json!({});
    for [id, method, path, tag] in operations {
        let repo = json!({ "name": "repo", "in": "path", "required": true, "schema": { "type": "string" } });
        paths[path][method] = json!({
            "operationId": id,
            "tags": [tag],
            "parameters": Vec::from_iter(path.contains("{repo}").then_some(repo)),
            "responses": { "200": { "description": "ok" } },
        });
    }
    let (info, servers) =
        (json!({ "title": "Git", "version": "1" }), [json!({ "url": "http://127.0.0.1:1" })]);
    json!({ "openapi": "3.0.3", "info": info, "servers": servers, "paths": paths }).to_string()
}

/// The ids on a card, sorted, with spaces between them.
pub(super) fn ids(card: &Value) -> String {
    let skills = card["skills"].as_array().unwrap().iter();
    let mut ids = Vec::from_iter(skills.map(|skill| skill["id"].as_str().unwrap()));
    ids.sort_unstable();
    ids.join(" ")
}

fn site(more: &str) -> Shell {
    let shell = Shell::new();
    shell.write("work/api.json", document(&OPERATIONS));
    shell.write("work/duta.toml", format!("[[agents.a.sources]]\nopenapi = 'api.json'\n{more}"));
    shell
}

async fn dry_run(more: &str, flags: &str) -> Ran {
    site(more).run(&format!("serve --dry-run {flags}")).await
}

fn card(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

#[tokio::test]
async fn include_and_exclude_choose_and_only_a_table_publishes_a_write() {
    let issues = "include = ['tag:issue']\n[agents.a.skills]\n";
    for (more, flags, expected) in [
        (
            "include = ['tag:ISSUE', 'path:/repos/** method:GET']",
            "",
            "getRepo listIssues listRepos",
        ),
        ("include = ['path:/repos/{name}', 'createIssue']", "", "getRepo"),
        ("include = ['tag:\"code hosting\"']\nexclude = ['list*']", "", "getRepo"),
        (
            "prefix = 'git:'\ninclude = ['git:list*', 'git:version']",
            "",
            "git:listIssues git:listRepos git:version",
        ),
        (
            "exclude = ['version']",
            "--include 'method:GET' --exclude '*Repo*' --exclude tag:admin",
            "listIssues",
        ),
        (issues, "--allow-writes", "createIssue listIssues"),
        (&format!("{issues}'*' = {{ scopes = ['a'] }}"), "", "listIssues"),
        (&format!("{issues}'method:POST' = {{ read_only = true }}"), "", "listIssues"),
        (
            &format!("{issues}'*' = {{ publish = true }}\nversion = {{}}"),
            "",
            "createIssue listIssues",
        ),
        (
            &format!("{issues}'list*'.publish = false\n'*'.publish = true"),
            "",
            "createIssue listIssues",
        ),
        (&format!("{issues}'*'.publish = true\n'list*'.publish = false"), "", "createIssue"),
        (&format!("{issues}createIssue.publish = true\n'*'.publish = false"), "", "createIssue"),
        (
            &format!("{issues}createIssue.scopes = ['a']\n'method:POST'.publish = false"),
            "",
            "listIssues",
        ),
        (
            &format!("exclude = ['createIssue']\n{issues}createIssue.publish = true"),
            "",
            "listIssues",
        ),
    ] {
        assert_eq!(ids(&card(&dry_run(more, flags).await)), expected, "{more} {flags}");
    }
}

#[tokio::test]
async fn a_wrong_selector_gets_its_line_its_cause_and_the_nearest_right_one() {
    for (more, why) in [
        (
            "include = [\n'version',\n'method:GET tag:isue']",
            "line 5: in `include`, the selector `method:GET tag:isue` matches nothing: no skill has `tag:isue`; did you mean `tag:issue`?",
        ),
        ("include = ['path:/repo/**']", "did you mean `path:/repos/**`?"),
        ("include = ['method:DELET']", "did you mean `method:DELETE`?"),
        ("include = ['tag:admin method:POST']", "all must hold for the same one"),
        ("include = ['issue']", "did you mean `tag:issue`?"),
        ("include = ['Admn*']", "did you mean `adminUsers`?"),
        ("include = ['/admin/**']", "did you mean `path:/admin/**`?"),
        ("include = ['path:/admin']", "did you mean `path:/admin/**`?"),
        ("include = ['path:/api/v1/admin/**']", "did you mean `path:/admin/**`?"),
        ("[agents.a.skills]\ngetRepo.id = 'repo'\nrepo.publish = false", "must say `getRepo`"),
        ("exclude = ['repo']\n[agents.a.skills.getRepo]\nid = 'repo'", "must say `getRepo`"),
        (
            "[agents.a.skills]\ngetRepo.id = 'repo'\n'*'.allow = 'skill != \"getRepo\"'",
            "rules see its new id, `repo`",
        ),
        ("include = []", "`include` is empty"),
        ("exclude = ['tags:admin']", "line 3: in `exclude`, the selector `tags:admin` is wrong"),
        ("exclude = ['tag:Code hosting']", "goes in quotes"),
        ("exclude = ['path:admin/**']", "did you mean `path:/admin/**`?"),
        (
            "\n[agents.a.skills.'tag:code']\nscopes = ['a']",
            "line 4: the selector `tag:code` matches nothing",
        ),
        (
            "[agents.a.skills.'tag:admin']\ncontinue_url = 'https://example.com/{repo}'",
            "line 4: this suits no skill",
        ),
        (
            "[agents.a]\npublic = true\nscopes = ['a']",
            "an agent cannot be `public` and need `scopes`",
        ),
        ("[[agents.a.sources]]\necho = true\nexclude = ['echo']", "`exclude` does not apply"),
    ] {
        let ran = dry_run(more, "").await;
        assert!(ran.code == 1 && ran.stderr.contains(why), "{more}: {ran:?}");
    }
}

#[tokio::test]
async fn a_setting_that_comes_to_nothing_is_the_last_thing_that_a_dry_run_says() {
    for (more, warning) in [
        ("exclude = ['tag:admn']", "did you mean `tag:admin`?"),
        ("[agents.a.skills.verson]\npublish = false", "did you mean `version`?"),
        ("[agents.a.skills.'method:POST']\nscopes = ['a']", "only with `publish = true`"),
        ("include = ['version']\n[agents.a.skills.getRepo]", "not in its source's `include`"),
    ] {
        let ran = dry_run(more, "").await;
        let (_, last) = ran.stderr.split_once("warning: ").unwrap_or_else(|| panic!("{ran:?}"));
        assert!(ran.code == 0 && last.contains(warning) && last.lines().count() == 2, "{ran:?}");
    }
}

#[tokio::test]
async fn a_skill_that_may_take_a_set_value_under_another_name_is_withheld() {
    for (table, published) in [
        ("'*'.set.repo = \"'shop'\"", "listIssues version"),
        ("'*'.set.repo = \"'shop'\"\ngetRepo.publish = true", "getRepo listIssues version"),
        ("'*'.set.'repo?' = \"'shop'\"", "getRepo listIssues version"),
    ] {
        let include = "include = ['listIssues', 'getRepo', 'version']";
        let shell = site(&format!("{include}\n[agents.a.skills]\n{table}"));
        let mut api: Value = document(&OPERATIONS).parse().unwrap();
        let path = api["paths"].as_object_mut().unwrap().remove("/repos/{repo}").unwrap();
        api["paths"]["/repos/{name}"] =
            path.to_string().replace(r#""repo""#, r#""name""#).parse().unwrap();
        shell.write("work/api.json", api.to_string());
        let ran = shell.run("serve --dry-run").await;
        assert_eq!(ids(&card(&ran)), published, "{table}");
        assert_eq!(ran.stderr.contains("another name: `getRepo`"), !published.contains("getRepo"));
    }
}

#[tokio::test]
async fn restrictions_add_up_and_the_exact_id_wins_for_the_rest() {
    let shell = site("");
    let config = r#"
        auth.public = true
        auth.api_keys = [
            { caller = 'half', key = 'half', scopes = ['partner'] },
            { caller = 'full', key = 'full', scopes = ['partner', 'code'] },
        ]
        [agents.a]
        scopes = ['partner']
        allow = "!has(input.repo) || input.repo != 'one'"
        sources = [{ openapi = 'api.json' }]
        [agents.a.skills]
        getRepo = { public = true, description = 'Exact', allow = "input.repo != 'two'", approval = false }
        'path:/repos/**' = { description = 'Earlier', continue_url = 'https://example.com/{repo}' }
        '*Repo*' = { description = 'Later', scopes = ['code'] }
        'get*' = { allow = "input.repo != 'three'", approval = "input.repo == 'four'" }"#;
    let served = Served::config(&shell, config).await;
    let http = Http::new(&served.url);
    let [half, full] =
        ["half", "full"].map(|it| http.with("authorization", &format!("Bearer {it}")));
    let get = async |caller: &Http, repo: &str| {
        caller.send(message(json!({ "text": format!("getRepo repo={repo}") }))).await
    };
    assert_eq!(state(&get(&http, "five").await), "AUTH_REQUIRED");
    assert_eq!(get(&half, "five").await["error"]["code"], 403);
    for repo in ["one", "two", "three"] {
        assert_eq!(get(&full, repo).await["error"]["code"], 403, "{repo}");
    }
    assert!(get(&full, "four").await.to_string().contains("a person's approval"));
    assert_eq!(state(&get(&full, "five").await), "FAILED", "it is let through to the absent API");

    let card = card(&shell.run("serve --dry-run").await);
    for (id, description) in
        [("getRepo", "Exact"), ("listRepos", "Later"), ("listIssues", "Earlier")]
    {
        let skill = card["skills"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap();
        assert!(skill["description"].as_str().unwrap().starts_with(description), "{skill}");
    }
}

#[tokio::test]
async fn public_on_many_skills_opens_a_write_only_where_it_is_also_published() {
    let more = "allow_writes = true\nheaders = { Authorization = 'Bearer y' }\n[agents.a]\npublic = true\n\
        [agents.a.skills]\n'*Repo' = { public = true }\n'tag:issue' = { public = true, publish = true }\n\
        'tag:admin'.public = false";
    let mut card = card(&dry_run(more, "--public").await);
    card["skills"].as_array_mut().unwrap().retain(|it| it.get("securityRequirements").is_some());
    assert_eq!(ids(&card), "adminUsers deleteRepo");
}

#[tokio::test]
async fn a_dry_run_sums_up_by_tag_and_explains_single_skills() {
    let more = "exclude = ['tag:admin']\n[agents.a.skills.'tag:issue']\nscopes = ['member']";
    let ran = dry_run(more, "--public").await;
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let lines = Vec::from_iter(ran.stderr.lines().map(words));
    for row in [
        "Code hosting 2 1 0 anyone",
        "issue 1 1 0 signed-in callers with the scope member",
        "admin 0 0 1",
    ] {
        assert!(lines.iter().any(|line| line == row), "{}", ran.stderr);
    }
    let explained = dry_run(more, "--explain adminUsers").await.stderr;
    assert!(
        explained.contains("(GET /admin/users) is left out: `exclude` has `tag:admin`"),
        "{explained}"
    );

    let names = Vec::from_iter((0..300).map(|n| format!("/n{n}")));
    let many = Vec::from_iter(names.iter().map(|it| [&it[1..], "get", it, &it[1..]]));
    let shell = site("");
    shell.write("work/api.json", document(&many));
    let summary = shell.run("serve --dry-run").await.stderr;
    assert!(
        summary.lines().count() < 25 && words(&summary).contains("(286 more tags) 286 0 0"),
        "{summary}"
    );
}

#[tokio::test]
async fn init_lists_the_tags_to_pick_from_and_keeps_its_flags() {
    let shell = Shell::new();
    shell.write("work/api.json", document(&OPERATIONS));
    let wrong = shell.run("init --openapi api.json --include tag:isue").await;
    assert!(wrong.code == 1 && wrong.stderr.contains("`tag:issue`"), "{wrong:?}");
    shell.text("init --openapi api.json --include tag:issue --exclude getRepo").await;
    let written = std::fs::read_to_string(shell.path("work/duta.toml")).unwrap();
    let choice = "#   \"tag:'Code hosting'\",  # 3 operations";
    assert!(written.contains(choice), "{written}");
    shell.write("work/duta.toml", written.replace(choice, &choice[1..]));
    assert_eq!(ids(&card(&shell.run("serve --dry-run").await)), "listIssues listRepos");
}

#[tokio::test]
async fn a_price_on_a_selector_holds_unless_the_exact_id_has_its_own() {
    let address = format!("0x{}", "1".repeat(40));
    let more = format!(
        "include = ['path:/repos/**']\n[agents.a.skills]\ngetRepo.price = 7\n'*Repo*'.price = 5\n\
         [payments.x402]\nfacilitator = 'http://127.0.0.1:1'\nnetwork = 'eip155:1'\n\
         asset = '{address}'\npay_to = '{address}'\nextra = {{ name = 'USDC', version = '2' }}"
    );
    let card = card(&dry_run(&more, "").await).to_string();
    assert!(card.contains(r#"{"getRepo":"7","listRepos":"5"}"#), "{card}");
}
