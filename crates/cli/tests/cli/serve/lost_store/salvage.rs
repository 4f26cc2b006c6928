//! `duta backup` of a store that is damaged.

use std::fs;

use serde_json::Value;

use super::{AGENT, SAMPLE, data, refusal, truncate};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, state};

const TASKS: usize = 60;
const PAGE: usize = 4096;

/// A server whose tasks fill many pages, and those tasks.
async fn filled(shell: &Shell) -> (Served, Vec<Value>) {
    let served = Served::config(shell, AGENT).await;
    let (http, mut tasks) = (Http::new(&served.url), Vec::new());
    for number in 0..TASKS {
        let words = if number % 10 == 0 { 900 } else { 20 };
        tasks.push(http.say(&format!("order {number} ").repeat(words)).await["task"].take());
    }
    (served, tasks)
}

/// Backs the damaged store up, restores and serves that, and returns how many of `tasks` are there
/// and what the backup said. Each task is whole or gone, and the count of the lost is true.
async fn salvaged(shell: &Shell, name: &str, tasks: &[Value]) -> (usize, String) {
    let ran = shell.run(&format!("backup {name}.db")).await;
    assert!(ran.code == 3 && ran.stderr.contains("is damaged"), "{name}: {ran:?}");
    shell.text(&format!("restore {name}.db --data-dir {name}")).await;
    let served = Served::start(shell, &format!("serve --data-dir {name}")).await;
    let http = Http::new(&served.url);
    let list = http.get("/tasks?pageSize=100&includeArtifacts=true").await.json;
    let saved = list["tasks"].as_array().cloned().unwrap_or_default();
    assert!(saved.iter().all(|task| tasks.contains(task)), "{name}: {list}");
    assert!(ran.stdout.starts_with(&format!("Copied {} task", saved.len())), "{name}: {ran:?}");
    let lost = tasks.len() - saved.len();
    assert_eq!(ran.stderr.contains(&format!("- Tasks: {lost}")), lost > 0, "{name}: {ran:?}");
    assert_eq!(state(&http.say("after").await), "COMPLETED");
    shell.text(&format!("audit verify --data-dir {name}")).await;
    (saved.len(), ran.stderr)
}

/// Where `text` first is in `file`.
fn offset(file: &[u8], text: &str) -> usize {
    file.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

#[tokio::test]
async fn what_is_readable_is_saved_and_served_and_the_rest_is_named() {
    let shell = Shell::new();
    let (served, tasks) = filled(&shell).await;
    served.stop().await;
    let (path, whole) = (data(&shell, "duta.db"), fs::read(data(&shell, "duta.db")).unwrap());
    let without_pages = |offsets: &[usize]| {
        let mut file = whole.clone();
        offsets.iter().for_each(|at| file[at / PAGE * PAGE..][..PAGE].fill(0));
        fs::write(&path, file).unwrap();
    };

    without_pages(&[offset(&whole, "order 25 "), offset(&whole, "order 45 ")]);
    let (saved, _) = salvaged(&shell, "pages", &tasks).await;
    assert!((TASKS / 2..TASKS).contains(&saved), "{saved}");

    // The first pages of the owners, the tasks and their events. Nothing leads to the rest then.
    let roots = "import sqlite3; print(*(page for page, in sqlite3.connect('sound').execute(
        \"SELECT rootpage FROM sqlite_schema WHERE name IN ('owners', 'tasks', 'segments')\")))";
    shell.write("sound", &whole);
    let mut python = std::process::Command::new("python3");
    let roots = python.args(["-c", roots]).current_dir(shell.path("")).output().unwrap().stdout;
    let roots = str::from_utf8(&roots).unwrap().split_whitespace();
    without_pages(&Vec::from_iter(roots.map(|page| (page.parse::<usize>().unwrap() - 1) * PAGE)));
    assert_eq!(salvaged(&shell, "roots", &tasks).await.0, TASKS);

    let record = format!(r#""taskId":{}"#, tasks[30]["id"]);
    without_pages(&[offset(&whole, &record)]);
    let (saved, said) = salvaged(&shell, "trail", &tasks).await;
    assert!(saved == TASKS && said.contains("Audit records: checkpoints"), "{said}");
    assert!(shell.text("audit verify --data-dir trail").await.contains("lost to damage"));

    // SQLite itself sees nothing wrong in this.
    let mut file = whole.clone();
    let line = offset(&whole, "order 33 ");
    file[line..line + 4].fill(0);
    fs::write(&path, file).unwrap();
    assert_eq!(salvaged(&shell, "event", &tasks).await.0, TASKS - 1);

    fs::write(&path, &whole[..whole.len() * 3 / 4]).unwrap();
    refusal(&shell).await;
    let (saved, _) = salvaged(&shell, "cut", &tasks).await;
    assert!((TASKS / 2..TASKS).contains(&saved), "{saved}");

    without_pages(&[0]);
    let ran = shell.run("backup nothing.db").await;
    assert!(ran.code == 1 && !shell.path("work/nothing.db").exists(), "{ran:?}");
    fs::write(&path, &whole).unwrap();
    assert!(shell.text("backup whole.db").await.starts_with("Copied 60 tasks"));
}

#[tokio::test]
async fn the_log_beside_an_emptied_file_is_kept_and_its_tasks_are_saved() {
    let shell = Shell::new();
    let served = Served::config(&shell, AGENT).await;
    let task = Http::new(&served.url).say("order").await["task"].take();
    served.kill().await;
    truncate(&shell, "duta.db", 0);
    assert!(refusal(&shell).await.contains("duta backup"));
    assert_eq!(salvaged(&shell, "log", &[task]).await.0, 1);
}

#[tokio::test]
async fn a_store_of_format_1_is_backed_up_whole_if_it_is_sound_and_salvaged_if_not() {
    let shell = Shell::new();
    for file in ["duta.db", "keys.json"] {
        shell.write(&format!("work/.duta/{file}"), fs::read(format!("{SAMPLE}/{file}")).unwrap());
    }
    shell.text("backup whole.db").await;
    let size = fs::metadata(data(&shell, "duta.db")).unwrap().len();
    truncate(&shell, "duta.db", size - PAGE as u64);
    let ran = shell.run("backup rest.db").await;
    assert!(ran.code == 3 && !ran.stdout.starts_with("Copied 0"), "{ran:?}");
    shell.text("restore rest.db --data-dir rest").await;
    shell.text("audit verify --data-dir rest").await;
}
