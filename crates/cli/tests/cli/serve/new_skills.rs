//! An operation that appears in a source which is restricted one by one.

use serde_json::json;

use super::admin::console_address;
use super::choosing::{Operation, document, ids};
use super::http::Http;
use super::scratch::Scratch;
use crate::call::shell::Shell;
use crate::harness::Served;

const LIST: Operation<'static> = ["list", "get", "/items", "items"];
const SECRET: Operation<'static> = ["secret", "get", "/secret", "items"];
const LATER: Operation<'static> = ["later", "get", "/later", "items"];
const SOURCE: &str = "[[agents.a.sources]]\nopenapi = 'api.json'\n";

async fn published(served: &Served) -> String {
    ids(&Http::new(&served.url).get("/.well-known/agent-card.json").await.json)
}

/// What one run of the server publishes.
async fn run(shell: &Shell, operations: &[Operation<'_>], config: &str) -> String {
    shell.write("work/api.json", document(operations));
    let served = Served::config(shell, config).await;
    let ids = published(&served).await;
    served.kill().await;
    ids
}

#[tokio::test]
async fn it_is_withheld_over_restarts_until_a_table_covers_it_and_the_operator_is_told() {
    let shell = Shell::new();
    let config = format!(
        "admin = '127.0.0.1:0'\nadmin_token = 'the-operators-own-token'\n{SOURCE}exclude = ['secret']\n"
    );
    assert_eq!(run(&shell, &[LIST, SECRET], &config).await, "list");
    assert_eq!(run(&shell, &[LIST, SECRET, LATER], &config).await, "list");

    let served = Served::config(&shell, &config).await;
    assert_eq!(published(&served).await, "list");
    assert!(served.said("withheld as new").await.contains("`later`"));
    assert!(served.logged("withheld as new").await.contains("[agents.NAME.skills.ID]"));
    let admin = Http::new(&console_address(&served).await);
    let agents =
        admin.with("authorization", "Bearer the-operators-own-token").get("/api/agents").await;
    assert_eq!(agents.json[0]["withheldAsNew"], json!(["later"]));

    shell.write("work/duta.toml", format!("{config}[agents.a.skills.'path:/later']"));
    served.logged("was reloaded").await;
    assert_eq!(published(&served).await, "later list");
}

#[tokio::test]
async fn only_a_restriction_of_an_exact_id_withholds_it() {
    for (more, expected) in [
        ("exclude = ['secr*']", "later list"),
        ("[agents.a.skills.secret]\ndescription = 'Open'", "later list secret"),
        ("[agents.a.skills.secret]\nscopes = ['staff']", "list secret"),
        ("[agents.a.skills.secret]\npublish = false", "list"),
        ("exclude = ['secret']\ninclude = ['tag:items']", "later list"),
    ] {
        let (shell, config) = (Shell::new(), format!("{SOURCE}{more}"));
        run(&shell, &[LIST, SECRET], &config).await;
        assert_eq!(run(&shell, &[LIST, SECRET, LATER], &config).await, expected, "{more}");
    }
}

#[tokio::test]
async fn a_renamed_or_moved_operation_is_new() {
    let (shell, config) = (Shell::new(), format!("{SOURCE}exclude = ['secret']\n"));
    run(&shell, &[LIST, SECRET, LATER], &config).await;
    let moved = ["later", "get", "/admin/later", "items"];
    assert_eq!(run(&shell, &[LIST, SECRET, moved], &config).await, "list");

    let (renamed, config) = (["hidden", "get", "/secret", "items"], config + "include = ['*']\n");
    assert_eq!(run(&shell, &[LIST, renamed], &config).await, "list");
    let named = format!("{config}[agents.a.skills.hidden]");
    assert_eq!(run(&shell, &[LIST, renamed], &named).await, "hidden list");
}

#[tokio::test]
async fn what_is_known_follows_its_source_through_changes_of_the_configuration() {
    let (shell, restricted) = (Shell::new(), format!("{SOURCE}exclude = ['secret']\n"));
    run(&shell, &[SECRET], SOURCE).await;
    run(&shell, &[SECRET, LIST], SOURCE).await;
    let all = [SECRET, LIST, LATER];
    assert_eq!(run(&shell, &all, &restricted).await, "list");

    let added = format!("{SOURCE}prefix = 'b_'\nexclude = ['b_secret']\n");
    assert_eq!(run(&shell, &all, &format!("{added}{restricted}")).await, "b_later b_list list");
    shell.write("work/api-2.json", document(&all));
    let moved = restricted.replace("api.json", "api-2.json");
    assert_eq!(run(&shell, &all, &format!("{moved}{added}")).await, "b_later b_list list");
}

#[tokio::test]
async fn replicas_that_start_together_share_what_is_known() {
    let (database, shell) = (Scratch::new().await, Shell::new());
    let config = format!("database = '{}'\n{SOURCE}exclude = ['secret']\n", database.url());
    shell.write("work/api.json", document(&[LIST, SECRET]));
    shell.write("work/duta.toml", &config);
    let (one, two) = tokio::join!(Served::start(&shell, "serve"), Served::start(&shell, "serve"));
    assert_eq!([published(&one).await, published(&two).await], ["list", "list"]);
    assert_eq!(run(&Shell::new(), &[LIST, SECRET, LATER], &config).await, "list");
}
