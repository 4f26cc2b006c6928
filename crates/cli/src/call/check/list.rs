//! The checks as a table, which is also the one in the manual.

use duta_check::catalog;
use duta_types::Version;

pub(super) fn markdown() -> String {
    let rows = catalog::all().map(|check| {
        let [new, old] = [Version::V1_0, Version::V0_3].map(|it| check.section_in(it));
        let only_draft =
            || format!("{}, in 1.1", check.section_in(Version::V1_1).unwrap_or_default());
        let (new, old) = (new.map_or_else(only_draft, str::to_owned), old.unwrap_or_default());
        format!("| `{}` | {} | {new} | {old} | {} |\n", check.id, check.level.name(), check.rule)
    });
    "| Check | Level | § in 1.0 | § in 0.3 | Passes if |\n| --- | --- | --- | --- | --- |\n"
        .to_owned()
        + &String::from_iter(rows)
}
