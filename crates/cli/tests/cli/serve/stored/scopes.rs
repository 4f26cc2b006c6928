//! The tasks of format 1 recorded no scopes, and need those of their skills all the same.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{FILES, RENEWAL, SAMPLES, assert_known_again, output};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, until};
use crate::serve::scratch::Scratch;

/// The sample's desk has a task of each, and two of `sell` and of `find`.
const SKILLS: [&str; 6] = ["say", "fail", "sell", "book", "find", "hold"];
const WIDE: &str = super::KEY;
const NARROW: &str = "the-key-with-fewer-scopes";
/// More than one batch of the search for scopes.
const COPIES: u64 = 2500;

/// The sample of format 1, in a data directory or else in a database.
struct Sample {
    shell: Shell,
    database: Option<Scratch>,
    said: Value,
}

impl Sample {
    async fn new(on_postgres: bool) -> Self {
        let (shell, folder) = (Shell::new(), Path::new(SAMPLES).join("1"));
        let database = if on_postgres { Some(Scratch::new().await) } else { None };
        if let Some(database) = &database {
            database.sql(&fs::read_to_string(folder.join("postgres.sql")).unwrap()).await;
        }
        for file in FILES.into_iter().filter(|_| !on_postgres) {
            let copy =
                shell.write(&format!("work/.duta/{file}"), fs::read(folder.join(file)).unwrap());
            fs::set_permissions(copy, fs::Permissions::from_mode(0o600)).unwrap();
        }
        let said = folder.join(if on_postgres { "postgres.json" } else { "sqlite.json" });
        let said = serde_json::from_slice(&fs::read(said).unwrap()).unwrap();
        let sample = Self { shell, database, said };
        sample.sql(&format!("UPDATE duta_claims {RENEWAL}")).await;
        sample.configure(&SKILLS, true);
        sample
    }

    /// Runs one statement, and returns the first value of its answer. SQLite's tables have no prefix.
    async fn sql(&self, statement: &str) -> String {
        if let Some(database) = &self.database {
            return database.sql(statement).await.concat();
        }
        let script = "import sqlite3, sys; db = sqlite3.connect('duta.db', isolation_level=None); \
                      print(*db.execute(sys.argv[1]).fetchone() or [], end='')";
        let mut python = Command::new("python3");
        python.args(["-c", script, &statement.replace("duta_", "")]);
        output(python.current_dir(self.shell.path("work/.duta")))
    }

    /// `find` needs a scope that both keys have, and each other skill one that only the wide key has.
    fn configure(&self, skills: &[&str], with_scopes: bool) {
        let kept = ["retention", "anonymous_retention", "audit_retention", "input_timeout"];
        let mut config = kept.map(|key| format!("limits.{key} = '100 years'\n")).concat();
        config.extend(self.database.iter().map(|it| format!("database = '{}'\n", it.url())));
        config += &format!(
            "webhooks = false\nauth.api_keys = [\
             {{ caller = 'ann', key = '{WIDE}', scopes = ['weather', 'payroll'] }}, \
             {{ caller = 'ann', key = '{NARROW}', scopes = ['weather'] }}]\n\
             agents.other.sources = [{{ echo = true }}]\n"
        );
        for skill in skills {
            config += &format!("[[agents.desk.sources]]\nexec = ['cat']\nskill = '{skill}'\n");
            let scope = if *skill == "find" { "weather" } else { "payroll" };
            if with_scopes {
                config += &format!("[agents.desk.skills.{skill}]\nscopes = ['{scope}']\n");
            }
        }
        self.shell.write("work/duta.toml", config);
    }

    /// How many tasks of the desk the wide key and the narrow key see.
    async fn seen(&self) -> [u64; 2] {
        let served = Served::start(&self.shell, "serve").await;
        let seen = [count(&served, WIDE).await, count(&served, NARROW).await];
        served.stop().await;
        seen
    }

    /// Copies the failed task under earlier keys, which the audit trail knows nothing of.
    async fn multiply(&self) {
        let numbers = format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {COPIES})"
        );
        let key = self.sql("SELECT key FROM duta_tasks WHERE state = 4").await;
        let (owner, columns) = match self.database {
            Some(_) => (
                "holder",
                "time, last, epoch, state, runner, anonymous, frozen, secret, holder, agent, owner, context, joined",
            ),
            None => (
                "owner",
                "secret, owner, context, opens_context, state, time, last, epoch, running, frozen",
            ),
        };
        for statement in [
            format!(
                "{numbers} INSERT INTO duta_tasks SELECT n, {columns}, notes, packed FROM duta_tasks, numbers WHERE key = {key}"
            ),
            format!(
                "{numbers} INSERT INTO duta_segments SELECT n, first, last, events FROM duta_segments, numbers WHERE task = {key}"
            ),
            format!(
                "UPDATE duta_tallies SET count = count + {COPIES} WHERE state = 4 AND {owner} = (SELECT {owner} FROM duta_tasks WHERE key = {key})"
            ),
        ] {
            self.sql(&statement).await;
        }
    }

    /// Starts a server, and kills it once it `is_halfway`.
    async fn kill_when(&self, is_halfway: impl AsyncFnMut() -> bool) {
        let mut server = self.shell.command("serve --listen 127.0.0.1:0");
        let mut server = server.env("PATH", std::env::var_os("PATH").unwrap()).spawn().unwrap();
        until(is_halfway).await;
        server.kill().await.unwrap();
    }
}

fn desk(served: &Served, key: &str) -> Http {
    Http::new(&format!("{}/desk", served.url)).with("x-api-key", key)
}

async fn count(served: &Served, key: &str) -> u64 {
    let page = desk(served, key).get("/tasks").await.json;
    let total = page["totalSize"].as_u64().unwrap();
    assert_eq!(page["tasks"].as_array().unwrap().len() as u64, total.min(50));
    total
}

#[tokio::test]
async fn a_task_of_format_1_needs_the_scopes_of_its_skill_and_keeps_them() {
    for on_postgres in [false, true] {
        let sample = Sample::new(on_postgres).await;
        let served = Served::start(&sample.shell, "serve").await;
        assert_eq!([count(&served, WIDE).await, count(&served, NARROW).await], [8, 2]);
        let task = |name: &str| format!("/tasks/{}", sample.said["tasks"][name].as_str().unwrap());
        let (wide, narrow) = (desk(&served, WIDE), desk(&served, NARROW));
        assert_eq!(narrow.get(&task("lacking")).await.status, 200);
        for hidden in [task("approval"), task("running")] {
            assert_eq!(narrow.get(&hidden).await.status, 404);
            assert_eq!(narrow.call(&format!("POST {hidden}:cancel"), json!({})).await.status, 404);
            assert_eq!(wide.get(&hidden).await.status, 200);
        }
        served.stop().await;
        sample.configure(&["find"], false);
        assert_eq!(sample.seen().await, [8, 2]);
    }
}

#[tokio::test]
async fn a_task_of_format_1_whose_skill_is_not_offered_is_hidden_until_it_is() {
    for on_postgres in [false, true] {
        let sample = Sample::new(on_postgres).await;
        sample.configure(&["find"], true);
        assert_eq!(sample.seen().await, [2, 2]);
        sample.configure(&SKILLS, true);
        assert_eq!(sample.seen().await, [8, 2]);
    }
    let sample = Sample::new(false).await;
    sample.configure(&["find"], false);
    assert_eq!(sample.seen().await, [8, 8], "an agent with no scopes hides nothing");
}

#[tokio::test]
async fn with_no_audit_trail_a_task_of_format_1_is_known_by_its_messages_or_needs_every_scope() {
    let sample = Sample::new(false).await;
    sample.sql("DELETE FROM links").await;
    sample.configure(&["find", "say"], true);
    assert_eq!(sample.seen().await, [8, 2]);
}

#[tokio::test]
async fn copies_of_format_1_and_of_its_migrated_tasks_keep_their_scopes_and_claims() {
    let mut sample = Sample::new(false).await;
    let database = Scratch::new().await;
    sample.shell.text(&format!("migrate --database {}", database.url())).await;
    sample.database = Some(database);
    sample.configure(&SKILLS, true);
    let served = Served::start(&sample.shell, "serve").await;
    assert_eq!([count(&served, WIDE).await, count(&served, NARROW).await], [8, 2]);
    assert_known_again(&served, &sample.said).await;
    served.stop().await;

    for (mut sample, skills) in [(sample, &["find"][..]), (Sample::new(true).await, &SKILLS)] {
        let backup = sample.shell.path("backup");
        sample.shell.text(&format!("backup {}", backup.display())).await;
        let _earlier = std::mem::replace(&mut sample.shell, Shell::new());
        sample.database = None;
        sample.configure(skills, true);
        sample.shell.text(&format!("restore {}", backup.display())).await;
        assert_eq!(sample.seen().await, [8, 2]);
    }
}

#[tokio::test]
async fn a_kill_halfway_through_the_migration_of_a_data_directory_loses_and_shows_nothing() {
    // Rows that make the migration write for a while. The kill may still come too late.
    let padding = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2000)
                   INSERT INTO owners SELECT NULL, 'gone', n || hex(zeroblob(4000)), 0 FROM numbers";
    let sample = loop {
        let sample = Sample::new(false).await;
        sample.sql(padding).await;
        let log = sample.shell.path("work/.duta/duta.db-wal");
        sample.kill_when(async || log.metadata().is_ok_and(|it| it.len() > 1 << 20)).await;
        if sample.sql("PRAGMA user_version").await == "1" {
            break sample;
        }
    };
    sample.sql("DELETE FROM owners WHERE agent = 'gone'").await;
    sample.multiply().await;
    let stall = "CREATE TRIGGER stall AFTER UPDATE ON tasks WHEN new.key = 1
                 BEGIN SELECT count(*) FROM tasks a, tasks b, tasks c, tasks d; END";
    sample.sql(stall).await;
    sample.kill_when(async || sample.sql("SELECT count(*) > 5 FROM owners").await == "1").await;
    sample.sql("DROP TRIGGER stall").await;
    let marked = "SELECT scopes FROM tasks JOIN owners ON id = owner WHERE key = 2";
    assert_eq!(sample.sql(marked).await, "%unlisted");
    assert_eq!(sample.seen().await, [8 + COPIES, 2]);
}

#[tokio::test]
async fn so_does_one_halfway_through_the_migration_of_a_database() {
    let sample = Sample::new(true).await;
    sample.multiply().await;
    let url = sample.database.as_ref().unwrap().url();
    let (holder, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE usename = user AND wait_event_type = 'Lock'";
    // The first stops the migration between its statements, and the second stops the search for scopes.
    for (lock, format) in
        [("SELECT FROM duta_tasks", "1"), ("LOCK duta_tallies IN SHARE MODE", "2")]
    {
        holder.batch_execute(&format!("BEGIN; {lock}")).await.unwrap();
        sample.kill_when(async || sample.sql(waiting).await != "0").await;
        holder.batch_execute("ROLLBACK").await.unwrap();
        until(async || sample.sql(waiting).await == "0").await;
        assert_eq!(sample.sql("SELECT version FROM duta_format").await, format);
    }
    assert_eq!(sample.seen().await, [8 + COPIES, 2]);
}
