//! The bytes that each dialect signs.
//!
//! The ignored tests compare them with vectors that are not in this repository. Run those with
//! `--ignored`, and name the vectors' folder in `DUTA_TEST_VECTORS`.

use std::path::PathBuf;

use duta_trust::card::Dialect;
use serde_json::{Value, json};

fn payload(dialect: Dialect, card: &Value) -> String {
    dialect.payload(card.as_object().unwrap()).unwrap()
}

#[test]
fn each_dialect_keeps_its_own_part_of_a_card() {
    let card = json!({
        "name": "Café",
        "description": "",
        "unknown": 1,
        "iconUrl": "",
        "capabilities": { "streaming": false, "extensions": [{ "params": { "n": 2, "o": {} } }] },
        "securitySchemes": { "k": { "mtlsSecurityScheme": { "description": "d" } } },
        "signatures": [{ "protected": "p", "signature": "s" }],
    });
    let whole = r#""capabilities":{"extensions":[{"params":{"n":2,"o":{}}}],"streaming":false}"#;
    let pruned = r#""capabilities":{"extensions":[{"params":{"n":2}}],"streaming":false}"#;
    let floats = r#""capabilities":{"extensions":[{"params":{"n":2.0}}],"streaming":false}"#;
    let named = r#""description":"","iconUrl":"","name":"Café""#;
    let schemes = r#""securitySchemes":{"k":{"mtlsSecurityScheme":{"description":"d"}}}"#;
    let modes = r#""defaultInputModes":[],"defaultOutputModes":[]"#;
    let required = r#""skills":[],"supportedInterfaces":[],"version":"""#;
    for (dialect, members) in [
        (Dialect::AsServed, &[whole, named, schemes, r#""unknown":1"#][..]),
        (Dialect::Spec, &[whole, modes, named, schemes, required]),
        (Dialect::Pruned, &[pruned, r#""name":"Café""#, schemes]),
        (Dialect::PrunedAscii, &[floats, r#""name":"Caf\u00e9""#, schemes]),
        (Dialect::PrunedNoSchemes, &[pruned, r#""name":"Café""#]),
    ] {
        assert_eq!(payload(dialect, &card), format!("{{{}}}", members.join(",")), "{dialect}");
    }
}

#[test]
fn keys_numbers_and_escapes_are_canonical_in_a_card_as_served() {
    for (served, canonical) in [
        // Keys are sorted as UTF-16, which puts a surrogate pair before U+FF21.
        (r#"{"Ａ":0, "🐙":0, "b":0, "B":0}"#, r#"{"B":0,"b":0,"🐙":0,"Ａ":0}"#),
        (r#"{"n":[7.0, 2.50, 3E2, 1e21, 1e-7, -0.0]}"#, r#"{"n":[7,2.5,300,1e+21,1e-7,0]}"#),
        (r#"{"s":"\u00fc\/\u0009\u001B\""}"#, r#"{"s":"ü/\t\u001b\""}"#),
    ] {
        assert_eq!(payload(Dialect::AsServed, &serde_json::from_str(served).unwrap()), canonical);
    }
}

fn vectors() -> PathBuf {
    std::env::var_os("DUTA_TEST_VECTORS").expect("DUTA_TEST_VECTORS names a folder").into()
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
#[ignore = "it needs the SDKs' output in DUTA_TEST_VECTORS"]
fn each_sdk_signs_the_bytes_of_its_dialect() {
    let all = read(vectors().join("card-dialects.json"));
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
#[ignore = "it needs the test data of RFC 8785 in DUTA_TEST_VECTORS"]
fn a_card_as_served_is_canonical_by_rfc_8785() {
    let folder = vectors();
    let names: Vec<_> = folder.join("rfc8785/input").read_dir().unwrap().collect();
    assert!(!names.is_empty());
    for name in names.into_iter().map(|entry| entry.unwrap().file_name()) {
        let card = json!({ "it": read(folder.join("rfc8785/input").join(&name)) });
        let output = std::fs::read_to_string(folder.join("rfc8785/output").join(&name)).unwrap();
        let payload = Dialect::AsServed.payload(card.as_object().unwrap());
        assert_eq!(payload.unwrap(), format!(r#"{{"it":{output}}}"#), "{name:?}");
    }
}
