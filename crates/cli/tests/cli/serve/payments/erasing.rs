//! `duta erase`, of a caller who has paid, and whose work goes on elsewhere.

use serde_json::json;

use super::book;
use super::chain::{Chain, paying, said};
use super::mandates::{Store, receipt};

use crate::call::shell::Shell;
use crate::harness::Served;
use crate::replies::Service;
use crate::serve::http::{Http, text, until};
use crate::serve::scratch::{Scratch, run};

const NAME: &str = "zebediah";
const KEYS: &str = "auth.api_keys = [{ caller = 'zebediah', key = 'his' }, { caller = 'bystander', key = 'hers' }]\n";

/// Whether any file of the store has `word`, or on PostgreSQL the planner's samples.
async fn is_stored(shell: &Shell, database: Option<&Scratch>, word: &str) -> bool {
    let Some(Scratch { user, .. }) = database else { return shell.has_stored(word) };
    let tables = format!(
        "SELECT oid, reltoastrelid FROM pg_class WHERE relnamespace = '{user}'::regnamespace"
    );
    let hex = String::from_iter(word.bytes().map(|byte| format!("{byte:02x}")));
    let search = format!(
        "SELECT 1 FROM ({tables}) AS t, unnest(ARRAY[oid, reltoastrelid]) AS file
         WHERE position('{word}' IN pg_read_binary_file(pg_relation_filepath(file))) > 0
         UNION SELECT 1 FROM pg_stats AS s WHERE schemaname = '{user}' AND s::text ~ '{word}|{hex}'"
    );
    let admin = std::env::var("DUTA_TEST_POSTGRES").unwrap();
    run(&admin, "CHECKPOINT").await;
    !run(&admin, &search).await.is_empty()
}

#[tokio::test]
async fn erasing_says_what_it_kept_and_with_everything_leaves_no_byte_of_the_name() {
    for database in [None, Some(Scratch::new().await)] {
        let (chain, database) = (Chain::start().await, database.as_ref());
        let line = database.map(|it| format!("database = '{}'\n", it.url())).unwrap_or_default();
        let mut store = Store::new(&format!("{line}{KEYS}limits.daily_quota = '9 USD'")).await;
        let token = chain.state().await;
        store.config += &format!(
            "\n[agents.b]\nsources = [{{ exec = ['cat'] }}]\nskills.run = {{ price = '10000', cost = '1 USD' }}\n\
             [payments.x402]\nfacilitator = '{}'\nnetwork = 'eip155:31337'\nasset = {}\npay_to = {}\n\
             extra = {{ name = 'Test', version = '1' }}",
            chain.url(),
            token["asset"],
            token["payTo"],
        );
        let (served, shell) = (store.serve().await.0, &store.shell);
        let at = |agent, key| Http::new(&format!("{}/{agent}", served.url)).with("x-api-key", key);
        store.allow(json!([])).await;
        let shop = at("a", "his");
        assert_eq!(receipt(&shop.send(store.close(&shop, "green").await).await), "Success");
        let mut payments = Vec::new();
        for key in ["his", "hers"] {
            let offer = at("b", key).say("goods").await;
            payments.push(chain.sign(said(&offer, "required")).await);
            assert_eq!(
                text(&at("b", key).send(paying(&offer, payments.last().unwrap())).await),
                "goods"
            );
        }
        if let Some(database) = database {
            // A store that was used in format 1 has had samples taken.
            let sample = "ALTER TABLE duta_tasks ALTER owner SET STATISTICS -1; ANALYZE duta_tasks;
                          ALTER TABLE duta_tasks ALTER owner SET STATISTICS 0; ANALYZE duta_links, duta_entries";
            database.sql(sample).await;
        }

        let kept = shell.text(&format!("erase --caller {NAME}")).await;
        assert!(kept.contains("2 payments") && kept.contains("--everything"), "{kept}");
        assert!(is_stored(shell, database, NAME).await);
        shell.text(&format!("erase --caller {NAME} --everything")).await;
        assert!(!is_stored(shell, database, NAME).await);
        assert!(is_stored(shell, database, "bystander").await);

        let book = book(shell, "").await;
        let callers = Vec::from_iter(book.iter().map(|it| it["caller"].as_str().unwrap()));
        assert_eq!(callers, ["erased", "erased", "key:bystander"]);
        assert_eq!(shell.run(&format!("payment export {}", book[0]["id"])).await.code, 1);
        let again =
            at("b", "hers").send(paying(&at("b", "hers").say("x").await, &payments[0])).await;
        assert_eq!(said(&again, "error"), "DUPLICATE_NONCE");
        assert!(shell.text("audit verify").await.contains("more records were erased"));
        for filter in ["", "--caller bystander", "--since 1h"] {
            shell.write("work/export", shell.text(&format!("audit export {filter}")).await);
            shell.text("audit verify --file export").await;
        }
    }
}

#[tokio::test]
async fn erasing_cancels_an_upstreams_task_and_a_job_at_once_or_when_a_server_next_starts() {
    for database in [None, Some(Scratch::new().await)] {
        let (theirs, shell, service) = (Shell::new(), Shell::new(), Service::start().await);
        let source = "agents.a.sources = [{ exec = ['sh', '-c', 'echo started; sleep 600'] }]";
        let upstream = Served::config(&theirs, source).await;
        let config = format!(
            "{}{KEYS}agents.front.sources = [{{ upstream = '{}' }}]\nagents.api.sources = [{{ {} }}]\n\
             agents.api.skills.export.job = {{ url = \"'/exports/' + string(body.id)\", \
             done = \"body.status == 'done'\", cancel = 'cancel_export' }}",
            database.iter().map(|it| format!("database = '{}'\n", it.url())).collect::<String>(),
            upstream.url,
            service.source(),
        );
        for (round, is_running) in [(1, true), (2, false)] {
            let served = Served::config(&shell, &config).await;
            let at = |agent| Http::new(&format!("{}/{agent}", served.url)).with("x-api-key", "his");
            let task = format!("/tasks/{}", at("front").begin("go").await);
            until(async || text(&at("front").get(&task).await.json).contains("started")).await;
            at("api").begin("export").await;
            service.next_look().await;

            let erase = format!("erase --caller {NAME} --everything");
            let _served = if is_running {
                assert_eq!(shell.text(&erase).await.matches("Canceled the").count(), 2);
                served
            } else {
                served.kill().await;
                assert_eq!(shell.text(&erase).await.matches("The next one cancels it").count(), 2);
                let served = Served::start(&shell, "serve").await;
                shell.text(&erase).await;
                served
            };
            let canceled = Http::new(&upstream.url).get("/tasks?status=TASK_STATE_CANCELED").await;
            assert_eq!(canceled.json["totalSize"], round);
            assert_eq!(service.control(json!({})).await["jobs"], json!(vec!["canceled"; round]));
            assert!(!is_stored(&shell, database.as_ref(), NAME).await);
        }
    }
}
