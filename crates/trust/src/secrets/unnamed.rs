//! Secrets that no header or variable names: in a URL's path, and among a command's arguments.

use percent_encoding::percent_decode_str;
use url::Url;

use super::Secrets;
use super::classify::is_plain_name;
use super::form::looks_like_a_key;

/// The segments of a path that announce a secret in the next, whatever that looks like.
const SECRET_SEGMENTS: [&str; 7] =
    ["key", "apikey", "api-key", "api_key", "token", "secret", "password"];
/// A shorter segment after such a segment is more likely part of a route, as in `/token/mcp`.
const SHORTEST_ANNOUNCED: usize = 6;

impl Secrets {
    /// Adds a command's arguments: each `--name value`, `--name=value`, `NAME=value` and
    /// `Name: value`, each URL, what `curl` takes as `-u`, and any other that looks like a key.
    pub fn add_arguments(&mut self, arguments: &[impl AsRef<str>]) {
        let mut previous = "";
        for argument in arguments.iter().map(AsRef::as_ref) {
            self.add_embedded(argument);
            if let ("-u" | "--user", Some((user, password))) = (previous, argument.split_once(':'))
                && !password.starts_with("//")
            {
                self.add_login(user, password);
            }
            let flag = Some(previous.trim_start_matches('-'))
                .filter(|name| previous.starts_with('-') && name.len() > 1 && is_identifier(name));
            let pair = argument.split_once('=').into_iter().chain(argument.split_once(": "));
            // The padding of base64 is no value.
            let mut pair = pair.filter(|(name, value)| {
                is_identifier(name) && !value.is_empty() && !value.starts_with('=')
            });
            let (flag, pair) = (flag.filter(|_| !argument.starts_with('-')), pair.next());
            flag.inspect(|name| self.add_named(name, argument));
            pair.inspect(|(name, value)| self.add_named(name, value));
            if flag.is_none() && pair.is_none() && !argument.starts_with("--") {
                argument.parse().iter().for_each(|url| self.add_url(url));
                self.add_if_key(argument);
            }
            // It may be a whole command line, as for `sh -c`.
            if argument.contains(char::is_whitespace) {
                let words = argument.split(|c: char| c.is_whitespace() || "\"';|".contains(c));
                self.add_arguments(&Vec::from_iter(words.filter(|word| !word.is_empty())));
            }
            previous = argument;
        }
    }

    /// Hosted servers often take their key as a segment, as in `/s/KEY/mcp`.
    pub(super) fn add_path(&mut self, url: &Url) {
        if !matches!(url.scheme(), "http" | "https" | "ws" | "wss") {
            return;
        }
        let mut previous = String::new();
        for segment in url.path().split(['/', ';']) {
            let segment = percent_decode_str(segment).decode_utf8_lossy();
            self.add_embedded(&segment);
            let is_announced = SECRET_SEGMENTS.contains(&&*previous)
                && segment.len() >= SHORTEST_ANNOUNCED
                && !segment.contains('.');
            if is_announced {
                self.add(&segment);
            } else if is_plain_name(previous.trim_end_matches('s')) {
                // A tenant's id is in many results, and yet may be all that the server asks for.
                self.is_suspect |= looks_like_a_key(&segment);
            } else {
                self.add_if_key(&segment);
            }
            previous = segment.to_ascii_lowercase();
        }
    }

    /// A value that has already been added under a plain name stays shown.
    fn add_if_key(&mut self, value: &str) {
        if looks_like_a_key(value) {
            self.is_suspect = true;
            if !self.other.iter().any(|shown| shown == value) {
                self.add(value);
            }
        }
    }
}

fn is_identifier(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "4f9a8b7c6d5e4f3a";

    fn of(arguments: &[&str]) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_arguments(arguments);
        secrets
    }

    #[test]
    fn a_secret_is_found_wherever_a_command_line_or_a_path_has_it() {
        for (arguments, secret) in [
            (&["server.js", KEY][..], KEY),
            (&["-k", KEY], KEY),
            (&["-token", "hunter2"], "hunter2"),
            (&["--api-key=hunter2"], "hunter2"),
            (&["run", "-e", "SHOP_KEY=hunter2"], "hunter2"),
            (&["-H", "X-Shop-Key: hunter2"], "hunter2"),
            (&["-u", "me:hunter2"], "hunter2"),
            (&["-c", "cd app; tool --password 'hunter2' | cat"], "hunter2"),
            (&["mcp-remote", "https://tools.example/s/4f9a8b7c6d5e4f3a/mcp"], KEY),
            (&["--url", "https://tools.example/token/hunter2/mcp"], "hunter2"),
            (&["https://tools.example/mcp;api_key=hunter2"], "hunter2"),
        ] {
            let secrets = of(arguments);
            assert!(secrets.has_credential(), "{arguments:?}");
            assert_eq!(secrets.redactor().text(secret), "[hidden]", "{arguments:?}");
        }
    }

    #[test]
    fn an_ordinary_command_line_has_none() {
        for arguments in [
            &["-y", "@modelcontextprotocol/server-everything@2026.8.31"][..],
            &["--from", "mcp-server-git==2025.1.14", "--repository", "/srv/a1b2c3d4e5f6"],
            &["--project", "st0re2024berlin", "--port=8080"],
            &["-c", "cat; echo $DUTA_CALLER"],
            &["https://api.example/2024-01-01-preview/oauth2/token/openapi.json"],
        ] {
            assert!(!of(arguments).has_credential(), "{arguments:?}");
        }
    }

    #[test]
    fn an_id_in_a_path_or_the_name_of_a_key_s_file_is_shown_and_still_counts() {
        let secrets = of(&["https://api.example/tenants/4f9a8b7c6d5e4f3a/mcp"]);
        assert!(of(&["--api-key-file", "key.txt"]).has_credential());
        assert!(secrets.has_credential());
        assert_eq!(secrets.redactor().text(KEY), KEY);
    }
}
