//! Telling a key from a name by its form alone.

/// Whether `value` is one long word that is not made of words, numbers and versions.
pub(super) fn looks_like_a_key(value: &str) -> bool {
    let is_one_word = value.chars().all(|c| c.is_ascii_alphanumeric() || SEPARATORS.contains(c));
    let is_address = value.starts_with(['/', '.', '~']) || value.contains("://");
    let has = |wanted: fn(&u8) -> bool| value.as_bytes().iter().any(wanted);
    let shortest = if has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) { 12 } else { 20 };
    let mut pieces = value.split(|c| SEPARATORS.contains(c));
    let is_name = (pieces.clone().count() > 1 && pieces.all(is_plain)) || is_camel_case(value);
    is_one_word && !is_address && !is_name && value.len() >= shortest
}

const SEPARATORS: &str = "-_.+/=~:";

/// A number, a version such as `v1beta2`, or a word with up to two digits after it, such as `oauth2`.
fn is_plain(piece: &str) -> bool {
    let word = piece.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_lower = |text: &str| text.bytes().all(|it| it.is_ascii_lowercase());
    let is_version = word.strip_prefix('v').is_some_and(|rest| {
        matches!(rest.trim_start_matches(|c: char| c.is_ascii_digit()), "" | "alpha" | "beta")
    });
    let is_word = is_lower(word) && word != "secret" && piece.len() - word.len() <= 2;
    is_camel_case(piece) || (piece.len() < 16 && (word.is_empty() || is_version || is_word))
}

/// Words that each start with a capital, as in `AdvancedSearchService`.
fn is_camel_case(text: &str) -> bool {
    let is_rest = |rest: &str| {
        (2..16).contains(&rest.len()) && rest.bytes().all(|it| it.is_ascii_lowercase())
    };
    text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.split(|c: char| c.is_ascii_uppercase()).skip(1).all(is_rest)
        && !["Secret", "Token", "Key", "Pass"].iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::looks_like_a_key;

    #[test]
    fn a_key_is_told_from_the_names_that_stand_in_paths_and_arguments() {
        for key in [
            "9f86d081884c7d65",
            "3f2b8c1e-77aa-4d0e-9c55-0123456789ab",
            "sk-live-abc123",
            "bot123456:ABC-DEF1234ghIkl",
            "wJalrXUtnFEMI/K7MDENG/bPxRfiCY",
            "NmQxZGUtYWJjZGVmZw==",
            "MyVerySecretValueHere",
        ] {
            assert!(looks_like_a_key(key), "{key}");
        }
        for name in [
            "store-2024-berlin",
            "openapi-v3.1.json",
            "api.v1beta1.yaml",
            "mcp-server-git==2025.1.14",
            "ghcr.io/github/github-mcp-server",
            "python:3.12-slim",
            "com.example.McpServerApplication",
            "AdvancedSearchService",
            "./run4f9a8b7c6d5e",
        ] {
            assert!(!looks_like_a_key(name), "{name}");
        }
    }
}
