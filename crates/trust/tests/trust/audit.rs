//! The audit trail's format.

use duta_trust::audit::{
    AuditFilter, AuditLink, AuditRecord, ExportVerifier, ExportWriter, Gap, LossReason,
    VerifiedExport,
};
use duta_trust::{KeyPurpose, Keyring};
use duta_types::Timestamp;
use serde_json::{Value, json};

#[test]
fn any_text_stays_text_in_a_record_of_one_line() {
    for text in ["plain", "é 😀", "\",\"caller\":\"root", "a\\", "a\n{\"time\":", "\0", "\u{7f}"]
    {
        let actors = [text.to_owned()];
        let line =
            AuditRecord { caller: text, actors: &actors, outcome: "ok", ..AuditRecord::default() }
                .line();
        let time = "1970-01-01T00:00:00.000Z";
        let wanted = json!({ "time": time, "caller": text, "actors": [text], "outcome": "ok" });
        assert_eq!(serde_json::from_slice::<Value>(&line).unwrap(), wanted);
        assert_eq!(line.iter().position(|byte| *byte == b'\n'), Some(line.len() - 1));
        let of = |caller: &str| AuditFilter {
            caller: Some(caller.to_owned()),
            ..AuditFilter::default()
        };
        assert!(of(text).admits(&line) && !of("root").admits(&line));
    }
}

#[test]
fn a_peers_id_that_could_be_content_is_digested_and_can_still_be_asked_for() {
    for id in ["dear Ada, your password is", &"x".repeat(129)] {
        let line = AuditRecord { peer_task_id: id, ..AuditRecord::default() }.line();
        assert!(!str::from_utf8(&line).unwrap().contains(id));
        assert!(AuditFilter { task: Some(id.to_owned()), ..AuditFilter::default() }.admits(&line));
    }
}

/// What the export of these links proves.
fn verified(keys: &Keyring, links: &[&AuditLink]) -> Result<VerifiedExport, String> {
    let mut verifier = ExportVerifier::new(Vec::new(), Vec::new());
    let mut export = || {
        let take = |line: &[u8]| verifier.take(line).map_err(std::io::Error::other);
        let mut export = ExportWriter::begin(keys, AuditFilter::default(), take)?;
        links.iter().try_for_each(|link| export.add((*link).clone()))?;
        export.finish()
    };
    export().map_err(|error| error.to_string())?;
    verifier.finish().map_err(|flaw| flaw.to_string())
}

#[test]
fn missing_links_pass_only_under_the_servers_own_record_of_that_very_gap() {
    let (keys, forger, time) = (Keyring::generate(), Keyring::generate(), Timestamp::now());
    let after = |last: Option<&AuditLink>, records, keys: &Keyring| {
        AuditLink::after(
            last.map(|it| &it.checkpoint),
            0,
            time,
            records,
            keys.current(KeyPurpose::Audit),
        )
    };
    let mut links = Vec::new();
    for _ in 0..4 {
        links.push(after(links.last(), AuditRecord::default().line(), &keys));
    }
    let [one, _, three, four] = &links[..] else { panic!() };
    let next = Some(three.checkpoint.hash());
    let gap = Gap { chain: 0, first: 2, last: 2, after: None, until: time, hashes: vec![], next };
    let recorded = |gap: &Gap, keys| after(Some(four), gap.record(LossReason::Damage), keys);

    let proof = verified(&keys, &[one, three, four, &recorded(&gap, &keys)]).unwrap();
    assert_eq!(proof.gaps, [(gap.clone(), LossReason::Damage)]);
    let mut slipped_in = four.clone();
    slipped_in.records.extend(gap.record(LossReason::Damage));
    let at_an_end = recorded(&Gap { next: None, ..gap.clone() }, &keys);
    for (links, cause) in [
        (&[one, three, four][..], "checkpoint 2 is missing"),
        (&[one, three, four, &recorded(&gap, &forger)], "none of the server's keys"),
        (&[one, three, &slipped_in], "has been changed"),
        (&[one, three, four, &at_an_end], "checkpoint 2 is missing"),
        (&[one, four, &recorded(&gap, &keys)], "checkpoint 2 is missing"),
        (&[three, four, &recorded(&gap, &keys)], "checkpoint 1 is missing"),
    ] {
        let flaw = verified(&keys, links).unwrap_err();
        assert!(flaw.contains(cause), "{flaw}");
    }
}
