//! The README and the guides, followed as a reader would.
//!
//! A block with a file's name after its language is saved as that file, a plain or `example` `sh` block is run,
//! and each line of a `text` block must be in what the commands before it have printed.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::call::shell::{Ran, Shell};

pub(crate) const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// The folders that have pages of the manual.
pub(crate) const FOLDERS: [&str; 7] =
    ["", "docs", "docs/guides", "docs/concepts", "docs/reference", "docs/internals", "examples"];

pub(crate) struct Block {
    pub(crate) language: String,
    /// What follows the language.
    pub(crate) note: String,
    pub(crate) text: String,
}

pub(crate) fn pages(folder: &str) -> Vec<PathBuf> {
    let files = std::fs::read_dir(Path::new(PROJECT).join(folder)).unwrap();
    let files = files.map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

pub(crate) fn blocks(page: &Path) -> Vec<Block> {
    let page = std::fs::read_to_string(page).unwrap();
    let block = |fenced: &str| {
        let (head, text) = fenced.split_once('\n').unwrap();
        let (language, note) = head.split_once(' ').unwrap_or((head, ""));
        Block { language: language.into(), note: note.into(), text: format!("{text}\n") }
    };
    page.split("\n```").skip(1).step_by(2).map(block).collect()
}

/// A line that starts a server is followed by a wait for it: on port 8000 if it ends so, or else 9000.
fn step(line: &str) -> String {
    let command = line.split(" # ").next().unwrap().trim_end();
    match command.strip_suffix(" &") {
        Some(server) if server.ends_with("8000") && !server.contains("--upstream") => {
            format!("{server} &\nserves 8000\n")
        }
        Some(server) => format!("{server} --listen 127.0.0.1:9000 &\nserves 9000\n"),
        None => format!("{line}\n"),
    }
}

fn script(blocks: &[Block], ports: &[(&str, u16)]) -> String {
    let mut script = r#"set -eo pipefail
        trap 'jobs -p | xargs -r kill; wait' EXIT
        exec 3>&1 >printed.txt
        serves() { until (: </dev/tcp/127.0.0.1/$1) 2>/dev/null; do kill -0 $!; sleep 0.05; done; }
        shows() { grep -qF -- "$1" printed.txt || { cat printed.txt; echo "lacks: $1"; false; } >&3; }
        "#
    .to_owned();
    for Block { language, note, text } in blocks {
        match (&**language, &**note) {
            ("sh", "") => script.extend(text.lines().map(step)),
            // The examples' folder stands for a checkout.
            ("sh", "example") => script.extend(
                text.lines()
                    .map(|line| step(&line.replace("examples/", &format!("{PROJECT}/examples/")))),
            ),
            ("text", _) => script.extend(
                (text.split(['\n', '…']).map(str::trim).filter(|it| !it.is_empty()))
                    .map(|it| format!("shows {}\n", shlex::try_quote(it).unwrap())),
            ),
            (_, file) if file.contains('.') => {
                script += &format!("cat >{file} <<'END'\n{text}END\n")
            }
            _ => {}
        }
    }
    let free = ["8000", "9000"].map(|port| (port, TcpListener::bind("127.0.0.1:0").unwrap()));
    let free = free.iter().map(|(named, free)| (*named, free.local_addr().unwrap().port()));
    let ports = Vec::from_iter(free.chain(ports.to_vec()));
    // Each number is replaced whole and once, since a free port may hold another's digits.
    let pieces = script.split_inclusive(|c: char| !c.is_ascii_digit()).map(|piece| {
        let number = piece.trim_end_matches(|c: char| !c.is_ascii_digit());
        let port = ports.iter().find(|(named, _)| *named == number);
        port.map_or(piece.to_owned(), |(_, port)| piece.replacen(number, &port.to_string(), 1))
    });
    pieces.collect()
}

#[tokio::test]
async fn the_readme_and_each_guide_work_as_they_are_written() {
    let pages = pages("docs/guides").into_iter().chain([Path::new(PROJECT).join("README.md")]);
    // That guide needs a Gitea, and so has a test of its own.
    for page in pages.filter(|page| !page.ends_with(crate::partners::GUIDE)) {
        follow(&page, &Shell::new(), &[], &[]).await;
    }
}

/// Follows `page` in `shell`, with these `variables`. Each of `ports` is one that the page names, and
/// the one to use for it.
pub(crate) async fn follow(
    page: &Path,
    shell: &Shell,
    ports: &[(&str, u16)],
    variables: &[(&str, &str)],
) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_duta")).parent().unwrap().display();
    let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.arg(shell.write("page.sh", script(&blocks(page), ports))).current_dir(shell.path("work"));
    bash.env("HOME", shell.path("")).env("PATH", &path).env("no_proxy", "127.0.0.1,localhost");
    bash.envs(variables.to_vec())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let Ran { code, stdout, stderr } = Ran::of(bash.spawn().unwrap()).await;
    assert_eq!(code, 0, "{}:\n{stdout}\n{stderr}", page.display());
}

#[test]
fn each_link_of_the_manual_leads_to_a_file_and_a_heading() {
    for page in FOLDERS.into_iter().flat_map(pages) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there = match anchor {
                "" => target.exists(),
                _ => std::fs::read_to_string(target).unwrap().lines().any(|it| slug(it) == anchor),
            };
            assert!(is_there, "{}: {link}", page.display());
        }
    }
}

/// The anchor that GitHub gives a heading.
fn slug(line: &str) -> String {
    let heading = line.strip_prefix('#').unwrap_or_default().trim_start_matches(['#', ' ']);
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
}
