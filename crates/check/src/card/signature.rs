//! Verifies the card's signature against the keys that its own origin serves.

use duta_client::raw::RawClient;
use duta_trust::card::{CardError, Dialect};

use super::CardDocument;
use crate::catalog::card::*;
use crate::findings::FindingRecorder;
use crate::result::{NotPassed, fail, none_of, quote, skip, without_value};

pub(super) async fn check(
    recorder: &FindingRecorder<'_>,
    document: &CardDocument,
    client: &RawClient,
) {
    let CardDocument { bytes, json, served_from, evidence } = document;
    let inspection = client.inspect(served_from.clone(), bytes.to_vec()).await;
    let verified = match inspection.map(|it| it.signature) {
        Ok(Ok(verified)) => Ok(verified),
        Ok(Err(CardError::UnknownKey)) => skip("its origin serves no key that its signature names"),
        Ok(Err(why @ (CardError::Mismatch | CardError::Refused(_)))) => fail(why.to_string()),
        Ok(Err(why)) => skip(why.to_string()),
        Err(why) => skip(why.to_string()),
    };
    recorder.record(&CARD_SIGNATURE, evidence, without_value(&verified));
    let verified = verified.map_err(NotPassed::into_skip);
    let dialect = verified.clone().and_then(|verified| {
        let payload = |dialect: Dialect| dialect.payload(json.as_object()?);
        let dialect = verified.dialect;
        // A card for both versions has fields that §8.4.1 lacks, so `AsServed` counts too.
        let is_canonical = matches!(dialect, Dialect::Spec | Dialect::AsServed);
        ensure!(is_canonical, "it fits only in the dialect {dialect}, which drops what §8.4.1 keeps");
        Ok(match payload(Dialect::Spec) == payload(Dialect::Pruned) {
            true => format!("It fits in the dialect {dialect}"),
            false => format!("It fits in the dialect {dialect}. The official SDKs drop empty values first, and may refuse it"),
        })
    });
    recorder.record_with_detail(&CARD_DIALECT, evidence, dialect);
    recorder.evaluate(&CARD_COVERAGE, evidence, || {
        none_of(
            verified?.uncovered.iter().map(|name| format!("{} is not signed in full", quote(name))),
        )
    });
}
