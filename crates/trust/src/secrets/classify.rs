//! Which of the values that are configured for a source are secrets.
//!
//! Hiding them all would falsify results, since a tenant or a region is configured in the same way
//! as a key and is then named in every row. So a value's name decides, and else its form.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use super::Redactor;
use super::form::looks_like_a_key;

/// How the name of a secret ends, in lower case and without punctuation.
#[rustfmt::skip]
const SECRET_NAMES: &[&str] = &[
    "key", "keys", "token", "secret", "password", "passwd", "pwd", "pass", "passphrase", "auth",
    "authorization", "authentication", "credential", "credentials", "signature", "sig", "session",
    "jwt", "bearer", "pat", "creds", "webhook", "webhookurl",
];

/// How the name of an identifier or a setting ends, whatever its value looks like.
#[rustfmt::skip]
const PLAIN_NAMES: &[&str] = &[
    "accept", "account", "accountsid", "agent", "bucket", "contenttype", "database", "dir",
    "domain", "email", "env", "environment", "file", "home", "host", "id", "lang", "language",
    "locale", "model", "name", "org", "organization", "path", "project", "projectkey", "publickey",
    "region", "tenant", "user", "version",
];

/// Names that end as an identifier's does, and yet are a credential's.
const SECRET_IDS: [&str; 3] = ["sessionid", "sessid", "appid"];

/// A credential inside a longer value: a connection string, JSON, or a header for `curl -H`.
static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[\w.-]*(?:password|passwd|pwd|secret|token|authorization|(?:api|private|access|account)[_-]?key)";
    let value = r#""((?:[^"\\]|\\.)+)"|((?:(?:bearer|basic|token) )?[^\s;,&"'$(){}]+)"#;
    Regex::new(&format!(r#"(?i)({name})"?\s*[=:]\s*(?:{value})"#)).expect("it is a valid pattern")
});

/// The values that are configured for one source.
#[derive(Clone, Default)]
pub struct Secrets {
    pub(super) secret: Vec<String>,
    pub(super) other: Vec<String>,
    /// Whether a value that is shown may be a credential all the same.
    pub(super) is_suspect: bool,
}

impl Secrets {
    /// Adds a value that is known to be a secret.
    pub fn add(&mut self, secret: &str) {
        self.secret.push(secret.to_owned());
    }

    /// Adds a header, a variable or a query parameter, with the parts that may be quoted alone.
    pub fn add_named(&mut self, name: &str, value: &str) {
        self.add_embedded(value);
        self.add_by_name(name, value);
    }

    /// Adds a variable whose value stands in a URL's path or among a command's arguments. Values
    /// are kept out of a file because they are secret, unless their name says what else they are.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let is_place = value.starts_with(['/', '.', '~'])
            || value.contains("://")
            || value.parse::<u16>().is_ok();
        self.is_suspect |= !is_plain_name(name) && !is_place;
        self.add_named(name, value);
    }

    /// Whether any value is a credential, or may be one.
    pub fn has_credential(&self) -> bool {
        self.is_suspect || self.secret.iter().any(|secret| !secret.is_empty())
    }

    /// Adds the credentials that `text` names inside itself.
    pub(super) fn add_embedded(&mut self, text: &str) {
        for found in EMBEDDED.captures_iter(text) {
            let quoted = found.get(2).and_then(|it| {
                serde_json::from_str::<String>(&format!("\"{}\"", it.as_str())).ok()
            });
            let value = quoted.as_deref().or(found.get(3).map(|it| it.as_str()));
            value.into_iter().for_each(|value| self.add_by_name(&found[1], value));
        }
    }

    fn add_by_name(&mut self, name: &str, value: &str) {
        let name = letters_of(name);
        let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let url = Url::parse(value).ok().filter(Url::has_host);
        url.iter().for_each(|url| self.add_url(url));
        if name == "cookie" {
            let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
            cookies.for_each(|(name, value)| self.add_named(name, value.trim()));
            return self.other.push(value.to_owned());
        }
        // The value of an option like `--api-key-file` is not a secret, but it leads to one.
        self.is_suspect |= name.strip_suffix("file").is_some_and(|kind| {
            kind.ends_with("env") || SECRET_NAMES.iter().any(|ending| kind.ends_with(ending))
        });
        let is_named_secret = ends_in(SECRET_NAMES)
            || ends_in(&SECRET_IDS)
            || ["secret", "password"].iter().any(|it| name.contains(it));
        let (scheme, token) = value.split_once(' ').unwrap_or(("", value));
        let is_bearer = scheme.eq_ignore_ascii_case("bearer");
        if is_plain_name(&name) || !(is_named_secret || is_bearer || looks_like_a_key(value)) {
            return self.other.push(value.to_owned());
        }
        self.add(value);
        // A passphrase has spaces too, and its last word alone is no secret.
        if !token.contains(' ') && (name.ends_with("authorization") || token.len() >= 8) {
            self.add(token);
        }
        let basic = BASE64_STANDARD.decode(token).ok().and_then(|it| String::from_utf8(it).ok());
        let basic = basic.as_deref().filter(|_| scheme.eq_ignore_ascii_case("basic"));
        if let Some((user, password)) = basic.and_then(|basic| basic.split_once(':')) {
            self.add_login(user, password);
        }
    }

    /// Adds the user, the password, the path and the query of an address.
    pub fn add_url(&mut self, url: &Url) {
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy());
        if !user.is_empty() || !password.is_empty() {
            self.add(&BASE64_STANDARD.encode(format!("{user}:{password}")));
            self.add_login(&user, &password);
        }
        self.add_path(url);
        url.query_pairs().for_each(|(name, value)| self.add_named(&name, &value));
    }

    /// Hides the secrets. It is for results, which must otherwise stay as they are.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(&self.secret)
    }

    /// Hides every value. It is for error pages, where hiding too much does no harm.
    pub fn strict_redactor(&self) -> Redactor {
        Redactor::new(&[&self.secret[..], &self.other].concat())
    }

    /// Adds a user and a password. Some APIs take their key as the user, with no password or a made-up one.
    pub(super) fn add_login(&mut self, user: &str, password: &str) {
        // A login like `postgres:postgres` is no secret, and its word may occur in any result.
        match password == user {
            true => self.add(&format!("{user}:{password}")),
            false => self.add(password),
        }
        match password.len() < 2 || looks_like_a_key(user) {
            true => self.add(user),
            false => self.other.push(user.to_owned()),
        }
    }
}

/// `name` in lower case, and without punctuation.
fn letters_of(name: &str) -> String {
    name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "")
}

/// Whether `name` is that of an identifier or a setting.
pub(super) fn is_plain_name(name: &str) -> bool {
    let name = letters_of(name);
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    ends_in(PLAIN_NAMES) && !ends_in(&SECRET_IDS)
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &str, value: &str, text: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.add_named(name, value);
        secrets.redactor().text(text).into_owned()
    }

    #[test]
    fn a_secret_is_known_by_its_name_or_its_form() {
        for (name, value, text) in [
            ("api_key", "SECRET", "SECRET"),
            ("X-Auth-Token", "abcd", "abcd"),
            ("Authorization", "token 0a1b", "0a1b"),
            ("Authorization", "Basic YWRtaW46aHVudGVyMg==", "hunter2"),
            ("X-Custom", "Bearer opensesame", "opensesame"),
            ("appid", "9f86d081884c7d65", "9f86d081884c7d65"),
            ("Cookie", "lang=en-US; JSESSIONID=abcd", "abcd"),
            ("DATABASE_URL", "postgres://shop:p%40ss@db/shop", "p@ss"),
            ("DSN", "host=db password=Hunter2 user=shop", "Hunter2"),
            ("DB", "Server=db;Password=Pa55w0rd;", "Pa55w0rd"),
            (
                "ACCOUNT",
                r#"{"type":"bot","private_key":"line one\nline two"}"#,
                "line one\nline two",
            ),
            ("H", "Authorization: Bearer tok123", "tok123"),
            ("SLACK_WEBHOOK_URL", "https://hooks.example/T0/B0", "https://hooks.example/T0/B0"),
            ("API", "https://sk_live:@api.example/", "sk_live"),
        ] {
            assert_eq!(shown(name, value, text), "[hidden]", "{name}");
        }
    }

    #[test]
    fn an_identifier_or_a_setting_stays_in_results() {
        for (name, value, text) in [
            ("X-Tenant", "north", "north"),
            (
                "X-Tenant-Id",
                "3f2b8c1e-77aa-4d0e-9c55-0123456789ab",
                "3f2b8c1e-77aa-4d0e-9c55-0123456789ab",
            ),
            ("format", "json", "json"),
            ("X-Store-Id", "st0re2024berlin", "st0re2024berlin"),
            ("X-Shop", "acme-2024-outdoor-equipment", "acme-2024-outdoor-equipment"),
            ("DATABASE_URL", "postgres://postgres:postgres@db", "postgres is up"),
            ("GIT_AUTHOR_NAME", "Robot", "Robot"),
            ("JIRA_PROJECT_KEY", "SHOP", "SHOP"),
            ("MAX_TOKENS", "4096", "4096"),
            ("TOKEN_URL", "https://id.example/oauth2", "https://id.example/oauth2"),
            ("Cookie", "lang=en-US; session=abcd", "en-US"),
            ("Authorization", "Basic YWRtaW46aHVudGVyMg==", "admin"),
        ] {
            assert_eq!(shown(name, value, text), text, "{name}");
        }
    }
}
