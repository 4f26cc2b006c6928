use std::time::Duration;

use duta_types::Timestamp;
use serde_json::{Value, json};

use super::{DAY, Deal, items};
use crate::ap2::quota::Usage;
use crate::ap2::receipt::reference;
use crate::ap2::{Mandates, buyer::issue};

const OK: &str = "ok";
const NO: &str = "invalid_mandate";
const UNRESOLVED: &str = "unresolved_constraint";

fn check_constraints(kind: &str, cases: &[(Value, &str)]) {
    for (fields, code) in cases {
        let mut constraint = fields.clone();
        constraint["type"] = kind.into();
        assert_eq!(Deal::with(constraint).code(), *code, "{kind} {fields}");
    }
}

/// Which of the purchases on these days, from 31 January 2026, the mandates have room for.
fn uses(constraints: &[Value], days: &[u32]) -> Vec<bool> {
    let mut deal = Deal::new();
    deal.open[1]["constraints"] = constraints.into();
    let (quotas, start) = (
        deal.judge(&deal.mandates()).unwrap(),
        "2026-01-31T12:00:00Z".parse::<Timestamp>().unwrap(),
    );
    let mut usages = [Usage::default(), Usage::default()];
    let mut take = |day: &u32| {
        quotas
            .iter()
            .zip(&mut usages)
            .all(|(quota, usage)| quota.take(usage, "", 4500, start.after(DAY * *day)).is_ok())
    };
    days.iter().map(&mut take).collect()
}

fn recurrence(frequency: &str) -> Value {
    json!({ "type": "payment.agent_recurrence", "frequency": frequency })
}

#[test]
fn a_merchant_or_payee_is_allowed_by_its_id_or_by_its_name_and_site_and_only_if_disclosed() {
    for kind in ["checkout.allowed_merchants", "payment.allowed_payees"] {
        check_constraints(
            kind,
            &[
                (
                    json!({ "allowed": [{ "id": "other", "name": "O" }, { "id": "shop", "name": "S" }] }),
                    OK,
                ),
                (json!({ "allowed": [{ "name": "Shop", "website": "https://shop.example" }] }), OK),
                (json!({ "allowed": [{ "id": "shop", "website": "https://else.example" }] }), NO),
                (json!({ "allowed": [{ "id": "other", "name": "Shop" }, { "name": "Shop" }] }), NO),
                (json!({ "allowed": [{ "...": "withheld" }] }), NO),
            ],
        );
    }
}

#[test]
fn a_cart_has_just_the_units_that_are_asked_for_and_an_empty_choice_is_no_wildcard() {
    for (requirements, code) in [
        (&[("shoe sock", 3)][..], OK),
        // Taken in order, the first would leave nothing for the second.
        (&[("shoe sock", 1), ("shoe", 2)], OK),
        (&[("shoe", 2)], NO),
        (&[("shoe", 3), ("sock", 1)], NO),
        (&[("shoe", 1), ("sock", 2)], NO),
        (&[("shoe", 2), ("", 1)], NO),
    ] {
        assert_eq!(Deal::with(items(requirements)).code(), code, "{requirements:?}");
    }
    let mut deal = Deal::new();
    deal.open[0]["constraints"] = json!([]);
    assert_eq!(deal.code(), NO);
}

#[test]
fn an_instrument_and_a_pisp_must_be_among_those_allowed() {
    check_constraints(
        "payment.allowed_payment_instruments",
        &[
            (json!({ "allowed": [{ "id": "1", "type": "card", "description": "Mine" }] }), OK),
            (
                json!({ "allowed": [{ "id": "1", "type": "UPI" }, { "id": "2", "type": "card" }] }),
                NO,
            ),
        ],
    );
    let pisp = |name| json!({ "legal_name": name, "brand_name": "P", "domain_name": "p.example" });
    let mut deal =
        Deal::with(json!({ "type": "payment.allowed_pisps", "allowed": [pisp("P Ltd")] }));
    for (used, code) in [(Value::Null, NO), (pisp("Q Ltd"), NO), (pisp("P Ltd"), OK)] {
        deal.closed[1]["pisp"] = used;
        assert_eq!(deal.code(), code);
    }
}

#[test]
fn a_range_is_in_minor_units_and_one_with_decimals_is_not_guessed_at() {
    check_constraints(
        "payment.amount_range",
        &[
            (json!({ "currency": "USD", "min": 4500, "max": 4500 }), OK),
            (json!({ "currency": "USD", "max": 4499 }), NO),
            (json!({ "currency": "USD", "min": 4501, "max": 9000 }), NO),
            (json!({ "currency": "EUR", "max": 9000 }), NO),
            (json!({ "currency": "USD", "max": 100.5 }), UNRESOLVED),
        ],
    );
}

#[test]
fn a_payment_with_no_date_is_dated_now() {
    let (past, future) = (Timestamp::now().before(DAY), Timestamp::now().after(DAY));
    check_constraints(
        "payment.execution_date",
        &[
            (json!({ "not_before": past, "not_after": future }), OK),
            (json!({ "not_before": future }), NO),
            (json!({ "not_after": past }), NO),
        ],
    );
    let mut deal = Deal::with(json!({ "type": "payment.execution_date", "not_before": future }));
    deal.closed[1]["execution_date"] = json!(future);
    assert_eq!(deal.code(), OK);
}

#[test]
fn an_open_payment_is_for_one_open_checkout() {
    check_constraints(
        "payment.reference",
        &[(json!({ "conditional_transaction_id": "another" }), NO)],
    );
    let deal = Deal::new();
    let unreferenced = issue(&deal.user, "dc+sd-jwt", json!({}), deal.open[1].clone(), Vec::new());
    assert_eq!(
        deal.code_of(&Mandates { payment: deal.extend(&unreferenced, 1), ..deal.mandates() }),
        NO
    );
    assert_eq!(deal.code(), OK);
    let mandates = deal.mandates();
    assert_eq!(
        reference(&mandates.payment),
        crate::ap2::sd_jwt::SdHash::Sha256.of(mandates.payment.split("~~").last().unwrap())
    );
}

#[test]
fn a_budget_is_in_major_units_and_exact_to_the_minor_one() {
    let budget = |max: Value| {
        [
            recurrence("ON_DEMAND"),
            json!({ "type": "payment.budget", "currency": "USD", "max": max }),
        ]
    };
    assert_eq!(uses(&budget(json!(90)), &[0, 0, 0]), [true, true, false]);
    assert_eq!(uses(&budget(json!(89.999)), &[0, 0]), [true, false]);
    check_constraints(
        "payment.budget",
        &[
            (json!({ "currency": "JPY", "max": 9000 }), NO),
            (json!({ "currency": "USD", "max": -1 }), UNRESOLVED),
        ],
    );
}

#[test]
fn recurrence_keeps_its_frequency_and_its_count_and_without_it_a_mandate_is_for_one_purchase() {
    assert_eq!(uses(&[], &[0, 400]), [true, false]);
    let gaps = [
        ("DAILY", 1),
        ("WEEKLY", 7),
        ("BIWEEKLY", 14),
        ("MONTHLY", 28),
        ("QUARTERLY", 89),
        ("ANNUALLY", 365),
    ];
    for (frequency, gap) in gaps {
        assert_eq!(
            uses(&[recurrence(frequency)], &[0, gap - 1, gap]),
            [true, false, true],
            "{frequency}"
        );
    }
    let mut twice = recurrence("ON_DEMAND");
    twice["max_occurrences"] = 2.into();
    assert_eq!(uses(&[twice], &[0, 0, 9]), [true, true, false]);
}

#[test]
fn an_order_that_failed_takes_nothing_from_a_mandate() {
    let deal = Deal::with(recurrence("DAILY"));
    let (quota, mut usage, now) =
        (deal.judge(&deal.mandates()).unwrap().remove(0), Usage::default(), Timestamp::now());
    quota.take(&mut usage, "a", 1, now).unwrap();
    usage.refund("a", 1);
    assert!(quota.take(&mut usage, "b", 1, now).is_ok());
    assert!(quota.take(&mut usage, "c", 1, now.after(Duration::from_secs(1))).is_err());
}

#[test]
fn what_is_unknown_or_withheld_is_unresolved_unless_something_else_fails() {
    check_constraints("com.example.weather", &[(json!({}), UNRESOLVED)]);
    check_constraints(
        "payment.agent_recurrence",
        &[
            (json!({ "frequency": "HOURLY" }), UNRESOLVED),
            (json!({ "frequency": "DAILY", "weekdays": [1] }), UNRESOLVED),
            (json!({ "frequency": "DAILY", "_sd": ["withheld"] }), UNRESOLVED),
        ],
    );
    let mut deal = Deal::new();
    deal.open[1]["constraints"] = json!([{ "...": "withheld" }]);
    assert_eq!(deal.code(), UNRESOLVED);
    deal.open[0]["constraints"] = json!([items(&[("hat", 3)])]);
    assert_eq!(deal.code(), NO);
}
