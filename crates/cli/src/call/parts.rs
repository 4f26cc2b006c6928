//! The parts of a message, in the order that their flags were given.

use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches};
use duta_config::read::read_text;
use duta_types::{Json, Part};

use super::failure::{ClientFailure, usage};

/// Each flag's name, its value's name and its help.
const FLAGS: [(&str, &str, &str); 4] = [
    ("text", "TEXT", "Add a text part"),
    ("data", "FILE|-|JSON", "Add a data part: JSON from a file, from stdin, or as written"),
    ("file", "FILE|URL", "Add a file part: a file's bytes, or a URL for the agent to fetch"),
    ("media-type", "TYPE", "Set the media type of the part just before"),
];

const POSITIONAL: &str = "message";

/// The flags in the order given. Their parser is written by hand, since a derived one forgets that order.
pub(super) struct PartFlags(Vec<(&'static str, String)>);

impl PartFlags {
    pub(super) fn read(&self) -> Result<Vec<Part>, ClientFailure> {
        let mut parts: Vec<Part> = Vec::new();
        for (flag, value) in &self.0 {
            let part = match *flag {
                "data" => read_data(value),
                "file" => read_file(value),
                "media-type" => {
                    parts.pop().map(|part| part.with_media_type(value)).ok_or_else(|| {
                        "put it after the --text, --data or --file that it is for".into()
                    })
                }
                _ => Ok(Part::text(value)),
            };
            parts.push(part.map_err(|why| usage(format!("--{flag}: {why}")))?);
        }
        Ok(parts)
    }
}

fn read_data(value: &str) -> Result<Part, String> {
    let inline = value.trim_start().starts_with(['{', '[', '"']);
    let path = Path::new(value);
    let (place, json) = match value {
        "-" => ("stdin: ".to_owned(), read_text(path)?),
        _ if !path.exists() && (inline || Json::parse(value).is_ok()) => {
            (String::new(), value.to_owned())
        }
        _ => (format!("{value}: "), read_text(path)?),
    };
    let json = duta_types::decode::<Json>(json.as_bytes());
    json.map(Part::data).map_err(|why| format!("{place}{why}"))
}

fn read_file(value: &str) -> Result<Part, String> {
    let url = url::Url::parse(value).ok().filter(|_| value.contains("://"));
    let path = Path::new(url.as_ref().map_or(value, |url| url.path()));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let guess = mime_guess::from_path(path).first_raw();
    let part = match url {
        Some(_) => Part::url(value).with_media_type(guess.unwrap_or_default()),
        None => {
            let bytes =
                std::fs::read(value).map_err(|why| format!("cannot read {value}: {why}"))?;
            Part::raw(bytes).with_media_type(guess.unwrap_or("application/octet-stream"))
        }
    };
    Ok(part.with_filename(name))
}

impl clap::Args for PartFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flags = FLAGS.map(|(name, value, help)| {
            let flag = Arg::new(name).long(name).value_name(value).help(help);
            flag.action(ArgAction::Append).allow_hyphen_values(name == "text")
        });
        command.arg(Arg::new(POSITIONAL).value_name("TEXT").help("The message's text")).args(flags)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for PartFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut found = Vec::new();
        for name in FLAGS.map(|(name, ..)| name).into_iter().chain([POSITIONAL]) {
            let values = matches.get_many::<String>(name).into_iter().flatten();
            let indices = matches.indices_of(name).into_iter().flatten();
            found.extend(indices.zip(values).map(|(index, value)| (index, (name, value.clone()))));
        }
        found.sort();
        Ok(Self(found.into_iter().map(|(_, flag)| flag).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
