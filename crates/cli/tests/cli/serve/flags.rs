//! What the command line may do with a configuration's file.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, chown};

use crate::call::shell::Shell;

#[tokio::test]
async fn a_flag_that_opens_what_the_file_has_closed_is_an_error() {
    let shell = Shell::new();
    let api = "{ openapi: 3.0.0, info: { title: A, version: '1' }, servers: [{ url: 'http://127.0.0.1:1' }], \
               paths: { /a: { get: { responses: {} } } } }";
    shell.write("work/api.yaml", api);
    for (flag, key, config) in [
        (
            "--read-only",
            "read_only",
            "[[agents.a.sources]]\nexec = ['/bin/cat']\nread_only = VALUE",
        ),
        (
            "--allow-writes",
            "allow_writes",
            "[[agents.a.sources]]\nopenapi = 'api.yaml'\nallow_writes = VALUE",
        ),
        ("--public", "public", "auth.public = VALUE\nagents.a.sources = [{ echo = true }]"),
    ] {
        let line = format!("serve --dry-run {flag}");
        shell.write("work/duta.toml", config.replace("VALUE", "false"));
        let ran = shell.run(&line).await;
        let why = format!("duta.toml, line 1: {flag} conflicts with `{key} = false`");
        assert!(ran.code == 1 && ran.stderr.contains(&why), "{ran:?}");
        shell.write("work/duta.toml", config.replace("VALUE", "true"));
        shell.text(&line).await;
    }
}

#[tokio::test]
async fn a_configuration_that_is_not_the_user_s_own_is_read_only_if_it_is_named() {
    let shell = Shell::new();
    let file = shell.write("work/duta.toml", "agents.a.sources = [{ echo = true }]");
    let assert_must_be_named = async |why: &str| {
        for line in ["serve --dry-run", "backup copy.db", "approval list"] {
            let ran = shell.run(line).await;
            assert!(ran.code == 1 && ran.stderr.contains(why), "{line}: {ran:?}");
        }
        shell.text("serve --dry-run --config duta.toml").await;
    };
    std::fs::set_permissions(&file, Permissions::from_mode(0o666)).unwrap();
    assert_must_be_named("other users can write to it").await;
    std::fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    // Only root can give a file away.
    if chown(&file, Some(65_534), None).is_ok() {
        assert_must_be_named("it belongs to another user").await;
    }
}
