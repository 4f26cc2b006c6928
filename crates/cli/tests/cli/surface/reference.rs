//! Writes the manual's pages of commands and of configuration keys from what the binary prints.

use std::fmt::Write;

use serde_json::Value;

/// The groups of options that the commands which call an agent all have.
const SHARED_GROUPS: [&str; 4] = ["Agent:", "Task:", "Output:", "Security:"];

const COMMANDS: &str = "# Commands

This page lists every command of `duta` and its flags, as `duta COMMAND --help` prints them. For example:

```sh
duta serve --openapi api.yaml --listen 127.0.0.1:9000
duta send -a 127.0.0.1:9000 'track id=42'
```

The page is generated from the commands' definitions. Every command also takes `--help` and `--version`.
";

const KEYS: &str = "# Configuration keys

This page lists every key of `duta.toml`. [Configuration](configuration.md) explains them. This is the smallest file that publishes an API:

```toml
[[agents.desk.sources]]
openapi = \"openapi.yaml\"
```

The page is generated from the keys' definitions, as is the output of `duta schema`. A duration is a number of seconds or text such as
`\"90 s\"`, and a size is a number of bytes or text such as `\"2 MiB\"`.
";

/// The page of commands, from each command's name and help. Shared options stand once, at its end.
pub(super) fn commands(helps: &[(String, String)]) -> String {
    let send = &helps.iter().find(|(command, _)| command == "duta send").unwrap().1;
    let is_shared = |part: &&str| {
        SHARED_GROUPS.iter().any(|it| part.starts_with(it)) || part.starts_with("Each option from")
    };
    let shared: Vec<_> = send.trim_end().split("\n\n").filter(is_shared).collect();
    let mut page = COMMANDS.to_owned();
    for (command, help) in helps {
        let (summary, rest) = help.trim_end().split_once("\n\n").unwrap();
        let level = if command.split(' ').count() > 2 { "###" } else { "##" };
        write!(page, "\n{level} `{command}`\n\n{}.\n", summary.trim_end_matches('.')).unwrap();
        let own = rest.split("\n\n").filter(|part| !shared.contains(part));
        let own: Vec<_> = own.map(without_help_flags).filter(|it| it != "Options:").collect();
        if rest.contains(shared[0]) {
            page += "It also takes the [options for calling an agent](#options-for-calling-an-agent).\n";
        }
        write!(page, "\n```console\n{}\n```\n", own.join("\n\n")).unwrap();
    }
    let shared = shared.join("\n\n");
    page + &format!("\n## Options for calling an agent\n\n```console\n{shared}\n```\n")
}

fn without_help_flags(part: &str) -> String {
    let is_help = |line: &&str| {
        ["Print version", "Print help", "subcommand(s)"].iter().any(|it| line.ends_with(it))
    };
    part.lines().filter(|line| !is_help(line)).map(str::trim_end).collect::<Vec<_>>().join("\n")
}

/// The page of configuration keys, from the file's JSON Schema.
pub(super) fn keys(schema: &str) -> String {
    let mut page = KEYS.to_owned();
    write_table(&mut page, "", "The top level", &serde_json::from_str(schema).unwrap());
    page
}

fn write_table(page: &mut String, path: &str, heading: &str, table: &Value) {
    let description =
        |it: &Value| it["description"].as_str().unwrap_or_default().replace('\n', " ");
    let keys = table["properties"].as_object().unwrap();
    write!(page, "\n## {heading}\n\n| Key | Type | Meaning |\n| --- | --- | --- |\n").unwrap();
    for (key, value) in keys {
        let is_required =
            table["required"].as_array().is_some_and(|it| it.contains(&key.clone().into()));
        let required = if is_required { " It is required." } else { "" };
        writeln!(page, "| `{key}` | {} | {}{required} |", type_name(value), description(value))
            .unwrap();
    }
    for (key, value) in keys {
        let path = format!("{path}{key}");
        let named = format!("{path}.NAME");
        for (inner, path, heading) in [
            (value, &path, format!("`[{path}]`")),
            (&value["items"], &path, format!("`[[{path}]]`")),
            (&value["additionalProperties"], &named, format!("`[{named}]`")),
        ] {
            if inner["properties"].is_object() {
                write_table(page, &format!("{path}."), &heading, inner);
            }
        }
    }
}

fn type_name(schema: &Value) -> String {
    if let Some(values) = schema["enum"].as_array() {
        return values.iter().map(|it| format!("`{it}`")).collect::<Vec<_>>().join(", ");
    }
    let types = &schema["type"];
    let types = types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice);
    let names = types.iter().map(|it| match it.as_str() {
        Some("object") => "table",
        Some("array") => "list",
        other => other.unwrap_or("any"),
    });
    names.collect::<Vec<_>>().join(" or ")
}
