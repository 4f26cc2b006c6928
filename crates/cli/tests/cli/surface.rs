//! What users write their programs against: the commands' flags, and the configuration's keys.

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
    let text = all.iter().map(|(command, help)| format!("$ {command} --help\n{help}"));
    assert_unchanged("release/help.txt", &text.collect::<Vec<_>>().join("\n"));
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
    let schema = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
    let fault = |text: &str| {
        let config: Value = toml::from_str(text).unwrap();
        schema.validate(&config).err().map(|error| error.to_string())
    };
    let examples = crate::manual::FOLDERS.into_iter().flat_map(pages);
    let examples: Vec<_> = examples.flat_map(|page| blocks(&page)).collect();
    let examples = examples.iter().filter(|it| it.language == "toml" && it.note != "Cargo.toml");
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
