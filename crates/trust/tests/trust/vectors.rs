//! The bytes that each dialect signs, against vectors in `shared/vectors` beside the checkout.

use std::io::Write;
use std::path::{Path, PathBuf};

use duta_trust::card::Dialect;
use serde_json::{Value, json};

fn vectors(test: &str) -> Option<PathBuf> {
    let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let found =
        above.find_map(|folder| Some(folder.join("shared/vectors")).filter(|it| it.is_dir()));
    if found.is_none() {
        // Not `eprintln`, which the harness hides for a test that passes.
        let mut stderr = std::io::stderr();
        writeln!(stderr, "{test} was skipped: there is no ../shared/vectors").unwrap();
    }
    found
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn each_sdk_signs_the_bytes_of_its_dialect() {
    let Some(folder) = vectors("each_sdk_signs_the_bytes_of_its_dialect") else { return };
    let all = read(folder.join("card-dialects.json"));
    let cases = all["cases"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        for (sdk, expected) in case["canonical"].as_object().unwrap() {
            let dialect = match sdk.as_str() {
                "py-1.1.2" => Dialect::PrunedAscii,
                typed if typed.ends_with("/typed") => Dialect::PrunedNoSchemes,
                _ => Dialect::Pruned,
            };
            let payload = dialect.payload(case["card"].as_object().unwrap());
            assert_eq!(payload.as_deref(), expected.as_str(), "{} by {sdk}", case["id"]);
        }
    }
}

#[test]
fn a_card_as_served_is_canonical_by_rfc_8785() {
    let Some(folder) = vectors("a_card_as_served_is_canonical_by_rfc_8785") else { return };
    let names: Vec<_> = folder.join("rfc8785/input").read_dir().unwrap().collect();
    assert!(!names.is_empty());
    for name in names.into_iter().map(|entry| entry.unwrap().file_name()) {
        let card = json!({ "it": read(folder.join("rfc8785/input").join(&name)) });
        let output = std::fs::read_to_string(folder.join("rfc8785/output").join(&name)).unwrap();
        let payload = Dialect::AsServed.payload(card.as_object().unwrap());
        assert_eq!(payload.unwrap(), format!(r#"{{"it":{output}}}"#), "{name:?}");
    }
}
