//! `duta task download`.

use std::borrow::Cow;
use std::path::PathBuf;

use duta_client::Client;
use duta_types::{Artifact, Content, Part};
use percent_encoding::percent_decode_str;

use super::console::OutputFormat;
use super::failure::{ClientFailure, usage};
use super::folder::DownloadFolder;
use super::invocation::Invocation;
use super::task_args::TaskArgs;

#[derive(clap::Args)]
pub(crate) struct Download {
    /// The folder to save in, which is made if it is missing
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    dir: PathBuf,
    /// Only the artifact with this id or name
    #[arg(long, value_name = "ID")]
    artifact: Option<String>,
    /// Replace files that are already there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub(super) task: TaskArgs,
}

impl Download {
    pub(super) async fn run(&self, call: &mut Invocation) -> Result<(), ClientFailure> {
        let id = self.task.id(call)?;
        let client = call.connect().await?;
        let task = call.read_task(&client, id.as_str().into()).await?;
        let chosen = |it: &&Artifact| {
            self.artifact.as_ref().is_none_or(|name| [&it.artifact_id, &it.name].contains(&name))
        };
        let artifacts: Vec<_> = task.artifacts.iter().filter(chosen).collect();
        if let Some(name) = self.artifact.as_ref().filter(|_| artifacts.is_empty()) {
            return Err(usage(format!("--artifact: the task has none called {name:?}")));
        }
        let mut folder = DownloadFolder::new(&self.dir, self.force);
        let mut planned = Vec::new();
        for (name, parts) in artifacts.into_iter().flat_map(files) {
            planned.push((folder.reserve(&name)?, parts));
        }
        let mut staged = Vec::new();
        for (path, parts) in planned {
            let mut file = folder.stage(path)?;
            for part in parts {
                file.write(&content(&client, part).await?)?;
            }
            staged.push(file.close());
        }
        let saved = staged.into_iter().map(|file| folder.commit(file));
        let saved = saved.collect::<Result<Vec<_>, _>>()?;
        call.print(&task, |text| {
            text.identity(&task)?;
            saved.iter().try_for_each(|path| text.page.field("Saved", path.display()))
        })?;
        if call.console.format() == OutputFormat::Json {
            saved.iter().for_each(|path| call.console.note("Saved", &path.to_string_lossy()));
        }
        if saved.is_empty() {
            call.console.note("Warning", "the task has no artifacts");
        }
        call.conclude(&task)
    }
}

/// An artifact's files, by the names that the agent suggests.
///
/// Consecutive parts of text, or of bytes, are chunks of one file until a part has another name.
fn files(artifact: &Artifact) -> Vec<(String, Vec<&Part>)> {
    let mut files: Vec<(String, Vec<&Part>)> = Vec::new();
    for part in &artifact.parts {
        match files.last_mut() {
            Some((_, parts)) if continues(parts[0], part) => parts.push(part),
            _ => files.push((name(artifact, part), vec![part])),
        }
    }
    files
}

fn continues(first: &Part, next: &Part) -> bool {
    let fits = |first: &String, next: &String| next.is_empty() || first == next;
    let same_file =
        fits(&first.filename, &next.filename) && fits(&first.media_type, &next.media_type);
    match (&first.content, &next.content) {
        (Content::Text(_), Content::Text(_)) => same_file,
        // A media type with no name starts a new file, since two whole pictures share their type.
        (Content::Raw(_), Content::Raw(_)) => {
            same_file && (!next.filename.is_empty() || next.media_type.is_empty())
        }
        _ => false,
    }
}

fn name(artifact: &Artifact, part: &Part) -> String {
    let in_url = || {
        let Content::Url(url) = &part.content else { return None };
        let url = url::Url::parse(url).ok()?;
        let last = url.path_segments()?.next_back().filter(|last| !last.is_empty())?;
        Some(percent_decode_str(last).decode_utf8_lossy().into_owned())
    };
    let own = Some(part.filename.clone()).filter(|name| !name.is_empty()).or_else(in_url);
    own.unwrap_or_else(|| {
        let stem = if artifact.name.is_empty() { &artifact.artifact_id } else { &artifact.name };
        let is_data = part.as_data().is_some();
        if !is_data && mime_guess::from_path(stem).first().is_some() {
            return stem.clone();
        }
        format!("{}.{}", stem.trim_end_matches(".json"), extension(part))
    })
}

fn extension(part: &Part) -> &str {
    let media_type = duta_types::essence(&part.media_type);
    let known = mime_guess::get_mime_extensions_str(media_type).unwrap_or_default();
    // The table is alphabetical, so its first entry is `jfif` for JPEG and `asm` for plain text.
    let usual = known.iter().find(|it| media_type.ends_with(&format!("/{it}")));
    match &part.content {
        Content::Data(_) => "json",
        _ if media_type == "text/plain" => "txt",
        Content::Text(_) => usual.unwrap_or(&"txt"),
        _ => usual.unwrap_or(&"bin"),
    }
}

async fn content<'a>(client: &Client, part: &'a Part) -> Result<Cow<'a, [u8]>, ClientFailure> {
    Ok(match &part.content {
        Content::Text(text) => text.as_bytes().into(),
        Content::Raw(bytes) => bytes[..].into(),
        Content::Data(data) => (data.pretty() + "\n").into_bytes().into(),
        Content::Url(url) => client.fetch_file(url).await?.into(),
        _ => serde_json::to_vec(part).map_err(std::io::Error::from)?.into(),
    })
}
