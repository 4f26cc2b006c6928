//! `duta backup`, `restore` and `migrate`, and replicas as an operator meets them.

use serde_json::{Value, json};

use super::http::{Http, message, repeated, text};
use super::scratch::Scratch;
use crate::call::shell::Shell;
use crate::harness::Served;

const AGENT: &str = r#"agents.a.sources = [{ exec = ["sh", "-c", "cat; echo >>runs"] }]"#;

async fn keys(served: &Served) -> Value {
    Http::new(&served.url).get("/.well-known/jwks.json").await.json
}

#[tokio::test]
async fn tasks_repeats_and_keys_go_with_a_store_through_backups_and_to_postgresql() {
    let shell = Shell::new();
    let served = Served::config(&shell, AGENT).await;
    let order = message(json!({ "text": "one \u{0} order" }));
    let (task, first_keys) =
        (Http::new(&served.url).send(order.clone()).await, keys(&served).await);
    let is_the_same = async |flags: &str| {
        let served = Served::start(&shell, &format!("serve {flags}")).await;
        assert_eq!(Http::new(&served.url).send(order.clone()).await, repeated(&task));
        assert_eq!(keys(&served).await, first_keys);
        served
    };
    assert!(shell.text("backup first.db").await.starts_with("Copied 1 task to first.db"));
    shell.text("restore first.db --data-dir second").await;
    is_the_same("--data-dir second").await;

    let database = format!("--database {}", Scratch::new().await.url());
    assert!(shell.run(&format!("migrate {database}")).await.stderr.contains("stop its server"));
    served.kill().await;
    let warnings = async || shell.run(&format!("serve --echo --dry-run {database}")).await.stderr;
    assert!(warnings().await.contains("`duta migrate`"));
    shell.text(&format!("migrate {database}")).await;
    assert!(!warnings().await.contains("warning"));
    assert!(shell.run("serve --echo --listen 127.0.0.1:0").await.stderr.contains("were migrated"));
    let _replica = is_the_same(&format!("{database} --data-dir none")).await;
    shell.text(&format!("backup second.db {database}")).await;
    let database = format!("--database {}", Scratch::new().await.url());
    shell.text(&format!("restore second.db {database}")).await;
    is_the_same(&format!("{database} --data-dir none")).await;
    assert_eq!(std::fs::read_to_string(shell.path("work/runs")).unwrap(), "\n");
}

#[tokio::test]
async fn replicas_with_no_directory_in_common_sign_with_the_same_keys_and_rotate_together() {
    let shell = Shell::new().with("DATABASE_URL", &Scratch::new().await.url());
    shell.write("work/duta.toml", format!("database = \"${{DATABASE_URL}}\"\n{AGENT}"));
    let start = |line| Served::start(&shell, line);
    let (a, b) = tokio::join!(start("serve --data-dir a"), start("serve --data-dir b"));
    let before = keys(&a).await;
    assert_eq!(keys(&b).await, before);
    shell.text(&format!("card verify -a {}", b.url)).await;
    shell.text("key rotate --overlap 0").await;
    super::http::until(async || {
        let after = keys(&a).await;
        after != before && keys(&b).await == after
    })
    .await;
    assert!(!a.stop().await.stdout.contains(Scratch::PASSWORD));
}

#[tokio::test]
async fn an_operator_reaches_whichever_replica_of_a_data_directory_is_left() {
    let shell = Shell::new();
    let database = Scratch::new().await.url();
    let config = format!("database = \"{database}\"\n{AGENT}\nagents.a.skills.run.approval = true");
    let (a, b) = (Served::config(&shell, &config).await, Served::start(&shell, "serve").await);
    let id = Http::new(&b.url).begin("pay").await;
    b.kill().await;
    shell.text(&format!("approval grant {id}")).await;
    assert_eq!(text(&Http::new(&a.url).once(&id, "COMPLETED").await), "pay");
}

#[tokio::test]
async fn a_wrong_database_is_named_without_its_password() {
    let (shell, Scratch { user, address }) = (Shell::new(), Scratch::new().await);
    for (url, cause) in [
        (format!("postgres://{user}:hunter2@{address}/postgres"), "password authentication failed"),
        (format!("postgress://{user}:hunter2@{address}/postgres"), "must look like postgres://"),
    ] {
        shell.write(
            "work/duta.toml",
            format!("database = \"{url}\"\nagents.a.sources = [{{ echo = true }}]"),
        );
        for line in ["serve --listen 127.0.0.1:0", "backup copy", "key rotate"] {
            for line in [line.to_owned(), format!("{line} --database {url}")] {
                let ran = shell.run(&line).await;
                assert!(ran.code == 1 && ran.stderr.contains(cause), "{line}: {}", ran.stderr);
                assert!(!ran.stderr.contains("hunter2"), "{line}: {}", ran.stderr);
            }
        }
    }
}

#[tokio::test]
async fn a_url_without_its_flag_is_not_repeated() {
    for command in ["migrate", "serve", "backup"] {
        let said =
            Shell::new().run(&format!("{command} postgres://u:hunter2@127.0.0.1/d")).await.stderr;
        assert!(said.contains("--database") && !said.contains("hunter2"), "{said}");
    }
}
