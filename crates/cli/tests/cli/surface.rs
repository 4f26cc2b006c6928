//! What users write their programs against: the commands' flags, and the configuration's keys.

mod reference;

use std::path::Path;

use serde_json::Value;

use crate::call::shell::Shell;
use crate::manual::{PROJECT, blocks, pages};

/// Compares `text` with the project's file at `path`, or with `DUTA_BLESS` set, writes it there.
fn assert_unchanged(path: &str, text: &str) {
    let file = Path::new(PROJECT).join(path);
    if std::env::var_os("DUTA_BLESS").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    let kept = std::fs::read_to_string(file).unwrap();
    let first = kept.lines().zip(text.lines()).find(|(kept, now)| kept != now);
    let advice = "If nothing was taken away, run this with DUTA_BLESS=1";
    assert!(kept == text, "{path} has changed: {first:#?}\n{advice}");
}

/// The help of `duta COMMAND`, and then of each command under it.
async fn helps(shell: &Shell, command: &str) -> Vec<(String, String)> {
    let help = shell.text(&format!("{command} --help")).await;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let mut all = vec![(format!("duta{command}"), help.clone())];
    for name in names.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help") {
        all.extend(Box::pin(helps(shell, &format!("{command} {name}"))).await);
    }
    all
}

#[tokio::test]
async fn the_commands_are_those_on_record_and_each_has_a_man_page() {
    let shell = Shell::new().with("COLUMNS", "400");
    let all = helps(&shell, "").await;
    assert_unchanged("docs/reference/commands.md", &reference::commands(&all));
    shell.text("man pages").await;
    for (command, _) in all {
        let page = shell.path(&format!("work/pages/{}.1", command.replace(' ', "-")));
        assert!(std::fs::read_to_string(page).unwrap().contains(".SH SYNOPSIS"), "{command}");
    }
}

#[tokio::test]
async fn the_schema_is_the_one_on_record_and_takes_every_example_but_no_mistake() {
    let shell = Shell::new();
    let schema = shell.text("schema").await;
    assert_unchanged("docs/duta.schema.json", &schema);
    assert_unchanged("docs/reference/configuration-keys.md", &reference::keys(&schema));
    let schema = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
    let fault = |text: &str| {
        let config: Value = toml::from_str(text).unwrap();
        schema.validate(&config).err().map(|error| error.to_string())
    };
    let examples = crate::manual::FOLDERS.into_iter().flat_map(pages);
    let examples: Vec<_> = examples.flat_map(|page| blocks(&page)).collect();
    let examples = examples
        .iter()
        .filter(|it| it.language == "toml" && !["Cargo.toml", "fragment"].contains(&&*it.note));
    assert!(examples.clone().count() > 20);
    for example in examples {
        assert_eq!(fault(&example.text), None, "{}", example.text);
    }
    shell.write("work/api.yaml", "");
    shell.text("init --openapi api.yaml").await;
    assert_eq!(fault(&std::fs::read_to_string(shell.path("work/duta.toml")).unwrap()), None);
    for mistake in ["lisen = 'a:1'", "limits.max_running = 0", "[[auth.issuers]]\nurl = 'x'"] {
        assert!(fault(mistake).is_some(), "{mistake}");
    }
}

#[tokio::test]
async fn each_example_configuration_loads_and_publishes_skills() {
    let folders = std::fs::read_dir(Path::new(PROJECT).join("examples")).unwrap();
    let folders = folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let folders: Vec<_> = folders.collect();
    assert!(folders.len() >= 5);
    for folder in folders {
        let mut shell = Shell::new().with("PATH", &std::env::var("PATH").unwrap());
        for name in ["ACME_KEY", "API_TOKEN", "METRICS_TOKEN"] {
            shell = shell.with(name, &format!("the-value-of-{name}-in-this-test"));
        }
        shell = shell.with("DATABASE_URL", "postgres://duta@127.0.0.1/duta");
        let file = folder.join("duta.toml");
        let card = shell.text(&format!("serve --dry-run {}", file.display())).await;
        let card = serde_json::Deserializer::from_str(&card).into_iter::<Value>().next();
        let card = card.unwrap().unwrap();
        assert!(card["skills"][0]["id"].is_string(), "{}: {card}", file.display());
    }
}
