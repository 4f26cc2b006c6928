//! What `git add -A` stages of the files that Duta writes.

use tokio::process::Command;

use crate::call::shell::{Shell, in_time};
use crate::harness::Served;
use crate::provider::Provider;

/// Makes a repository of `folder`, and returns what is staged there, less the `.gitignore`s.
async fn staged(shell: &Shell, folder: &str) -> Vec<String> {
    let mut git = Command::new("sh");
    git.args(["-c", "git init --quiet && git add -A && git ls-files"])
        .current_dir(shell.path(folder));
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let ran = in_time(git.output()).await.unwrap();
    assert!(ran.status.success(), "{ran:?}");
    let files = String::from_utf8(ran.stdout).unwrap();
    files.lines().filter(|file| !file.ends_with(".gitignore")).map(Into::into).collect()
}

#[tokio::test]
async fn the_data_directory_ignores_itself_even_if_an_earlier_release_made_it() {
    let (shell, serve) = (Shell::new(), "serve --echo --admin 127.0.0.1:0");
    let served = Served::start(&shell, serve).await;
    assert!(shell.path("work/.duta/keys.json").exists());
    assert_eq!(staged(&shell, "work").await, [".keep"]);
    served.stop().await;

    std::fs::remove_file(shell.path("work/.duta/.gitignore")).unwrap();
    let _served = Served::start(&shell, serve).await;
    assert_eq!(staged(&shell, "work").await, [".keep"]);
    assert!(
        std::fs::read_to_string(shell.path("work/.duta/.gitignore")).unwrap().ends_with("\n*\n")
    );
}

#[tokio::test]
async fn among_the_user_s_own_files_only_duta_s_are_ignored() {
    let shell = Shell::new();
    shell.write("work/shared/notes.txt", "");
    shell.write("work/shared/debug.log", "");
    let rules = shell.write("work/shared/.gitignore", "*.log");
    let mut after = Vec::new();
    for folder in ["shared", "shared", "."] {
        let line = format!("serve --echo --admin 127.0.0.1:0 --data-dir {folder}");
        let served = Served::start(&shell, &line).await;
        assert_eq!(staged(&shell, "work").await, [".keep", "shared/notes.txt"]);
        served.stop().await;
        after.push(std::fs::read_to_string(&rules).unwrap());
    }
    assert_eq!(after[0], after[1]);
    shell.write("work/later.txt", "");
    assert!(staged(&shell, "work").await.contains(&"later.txt".to_owned()));
}

#[tokio::test]
async fn a_backup_a_restored_store_and_keys_that_commands_make_are_ignored() {
    let shell = Shell::new();
    let card = shell.text("serve --echo --dry-run").await;
    shell.write("work/card.json", card);
    Served::start(&shell, "serve --echo").await.stop().await;
    staged(&shell, "work").await;
    for line in [
        "backup 'copy [1].db'",
        "restore 'copy [1].db' --data-dir restored",
        "card sign card.json --data-dir signing",
        "mandate key mine.pem",
    ] {
        shell.text(line).await;
    }
    assert_eq!(staged(&shell, "work").await, [".keep", "card.json"]);
}

#[tokio::test]
async fn a_saved_login_is_ignored_in_a_home_that_is_a_repository() {
    let (provider, shell) = (Provider::start().await, Shell::new());
    let served = Served::start(&shell, "serve --echo").await;
    let client = "--client-id service --client-secret service-secret --scope read";
    shell.text(&format!("auth login -a {} --issuer {} {client}", served.url, provider.url)).await;
    assert!(shell.path(".local/state/duta/tokens").read_dir().unwrap().count() > 0);
    assert_eq!(staged(&shell, ".local").await, [""; 0]);
}
