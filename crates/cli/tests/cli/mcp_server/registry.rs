//! `duta registry-entry`.

use serde_json::{Value, json};

use crate::call::shell::Shell;

const OPEN: &str = "public_url = 'https://agents.example.com/a2a/'\n[auth]\npublic = true\n";
const ECHO: &str = "[[agents.parrot.sources]]\necho = true\n";

async fn entry(shell: &Shell, flags: &str) -> Value {
    serde_json::from_str(&shell.text(&format!("registry-entry {flags}")).await).unwrap()
}

#[tokio::test]
async fn an_entry_is_made_of_the_configuration() {
    let shell = Shell::new();
    let agent = "[agents.parrot]\nname = 'Parrot'\ndescription = 'Repeats.'\nversion = '2.1.0'\n";
    shell.write("work/duta.toml", format!("{OPEN}{agent}{ECHO}"));
    let expected = json!({
        "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
        "name": "com.example.agents/parrot",
        "title": "Parrot",
        "description": "Repeats.",
        "version": "2.1.0",
        "remotes": [{ "type": "streamable-http", "url": "https://agents.example.com/a2a/parrot/mcp" }],
    });
    assert_eq!(entry(&shell, "").await, expected);
    assert!(!shell.path("work/.duta").exists());
}

#[tokio::test]
async fn a_long_description_is_cut_and_a_key_is_asked_for_but_not_shown() {
    let shell = Shell::new();
    let closed = OPEN
        .replace("public = true", "api_keys = [{ caller = 'a', key = 'a-long-secret-key-of-a' }]");
    let agent = format!("[agents.parrot]\ndescription = '{}'\n", "répète ".repeat(30));
    shell.write("work/duta.toml", format!("{closed}{agent}{ECHO}"));
    let entry = entry(&shell, "--name io.github.me/bird").await;
    let description = entry["description"].as_str().unwrap();
    assert!(description.chars().count() <= 100 && description.ends_with("répète…"), "{entry}");
    assert_eq!(entry["name"], "io.github.me/bird");
    assert_eq!(entry["remotes"][0]["headers"][0]["isRequired"], true);
    assert!(!entry.to_string().contains("secret-key"));
}

#[tokio::test]
async fn what_is_missing_or_wrong_is_named() {
    let shell = Shell::new();
    let two = format!("{OPEN}{ECHO}{}", ECHO.replace("parrot", "myna"));
    for (config, flags, cause) in [
        (ECHO, "", "public_url"),
        (&two, "", "--agent: myna or parrot"),
        (&two, "--agent myna --name bird", "com.example/freight"),
        (&two.replace("agents.example.com", "192.0.2.1"), "--agent myna", "--name"),
    ] {
        shell.write("work/duta.toml", config);
        let ran = shell.run(&format!("registry-entry {flags}")).await;
        assert!(ran.code != 0 && ran.stderr.contains(cause), "{ran:?}");
    }
}
