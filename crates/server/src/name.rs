//! The form of a caller's or an operator's name, which goes into headers, variables and the audit trail.

pub(crate) fn is_plain_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || ".@+-_".contains(c);
    (1..=128).contains(&name.len()) && name.chars().all(plain)
}
