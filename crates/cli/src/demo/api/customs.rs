//! Tariff codes, and the duty on goods.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Response};
use duta::types::Timestamp;
use http::StatusCode;
use http::header::{LOCATION, RETRY_AFTER};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::units::{UpTo, Usd};
use super::{DemoError, NOTICE};

/// The tax on the goods and their duty together.
const TAX_PERCENT: u64 = 10;
const PAGE_SIZE: usize = 5;
/// Each takes a second.
const STAGES: [&str; 3] = ["checking the papers", "inspecting the goods", "working out the duty"];

#[derive(Serialize)]
struct Tariff {
    code: &'static str,
    goods: &'static str,
    duty_percent: u64,
}

const TARIFFS: [Tariff; 16] = [
    Tariff { code: "0901.21", goods: "Roasted coffee", duty_percent: 6 },
    Tariff { code: "0902.10", goods: "Green tea", duty_percent: 3 },
    Tariff { code: "1806.32", goods: "Chocolate bars", duty_percent: 9 },
    Tariff { code: "3304.99", goods: "Skin cream and other cosmetics", duty_percent: 5 },
    Tariff { code: "4202.21", goods: "Leather handbags", duty_percent: 8 },
    Tariff { code: "4901.99", goods: "Printed books", duty_percent: 0 },
    Tariff { code: "6109.10", goods: "Cotton T-shirts", duty_percent: 12 },
    Tariff { code: "6403.99", goods: "Leather shoes", duty_percent: 11 },
    Tariff { code: "6404.11", goods: "Sports shoes and sneakers", duty_percent: 15 },
    Tariff { code: "8471.30", goods: "Laptops and tablet computers", duty_percent: 0 },
    Tariff { code: "8517.13", goods: "Smartphones and mobile phones", duty_percent: 0 },
    Tariff { code: "8518.30", goods: "Headphones and earphones", duty_percent: 2 },
    Tariff { code: "8712.00", goods: "Bicycles", duty_percent: 14 },
    Tariff { code: "9102.11", goods: "Wrist watches", duty_percent: 4 },
    Tariff { code: "9403.60", goods: "Wooden furniture: tables and shelves", duty_percent: 7 },
    Tariff { code: "9503.00", goods: "Toys and puzzles", duty_percent: 1 },
];

#[derive(Deserialize)]
pub(super) struct TariffSearch {
    product: Option<String>,
    page: Option<NonZeroUsize>,
}

/// The tariffs whose goods have a word that starts with one of the product's, the most first. With
/// no product it is all of them. They come a page at a time.
pub(super) async fn search(
    Query(TariffSearch { product, page }): Query<TariffSearch>,
) -> Json<Value> {
    let wanted = words(product.as_deref().unwrap_or_default());
    let score = |tariff: &Tariff| {
        let known = words(tariff.goods);
        wanted.iter().filter(|word| known.iter().any(|known| known.starts_with(*word))).count()
    };
    let mut found: Vec<_> =
        TARIFFS.iter().filter(|it| product.is_none() || score(it) > 0).collect();
    found.sort_by_key(|tariff| Reverse(score(tariff)));
    let page = page.map_or(1, NonZeroUsize::get);
    let tariffs = found.chunks(PAGE_SIZE).nth(page - 1).unwrap_or_default();
    Json(
        json!({ "tariffs": tariffs, "total": found.len(), "per_page": PAGE_SIZE, "notice": NOTICE }),
    )
}

pub(super) async fn tariff(Path(code): Path<String>) -> Result<Json<Value>, DemoError> {
    Ok(Json(json!({ "tariff": find(&code)?, "notice": NOTICE })))
}

#[derive(Deserialize)]
pub(super) struct Goods {
    code: String,
    value_usd: UpTo<1_000_000>,
}

#[derive(Deserialize)]
pub(super) struct Started {
    at: i64,
}

/// Starts a job. Its address holds all that there is to know of it, so nothing is kept.
pub(super) async fn assess(Json(goods): Json<Goods>) -> Result<Response, DemoError> {
    let (code, value, now) =
        (find(&goods.code)?.code, goods.value_usd.0, Timestamp::now().millis());
    let address = format!("/assessments?code={code}&value_usd={value}&at={now}");
    Ok((StatusCode::ACCEPTED, [(LOCATION, address)]).into_response())
}

pub(super) async fn assessment(
    Query(goods): Query<Goods>,
    Query(started): Query<Started>,
) -> Response {
    let seconds = Timestamp::now().millis().saturating_sub(started.at) / 1000;
    match usize::try_from(seconds).ok().and_then(|seconds| STAGES.get(seconds)) {
        Some(stage) => {
            (StatusCode::ACCEPTED, [(RETRY_AFTER, "1")], Json(json!({ "stage": stage })))
                .into_response()
        }
        None => duty(&goods).into_response(),
    }
}

fn duty(goods: &Goods) -> Result<Json<Value>, DemoError> {
    let tariff = find(&goods.code)?;
    let value = Usd(100).times(goods.value_usd.0);
    let duty = value.percent(tariff.duty_percent);
    let tax = (value + duty).percent(TAX_PERCENT);
    let due = duty + tax;
    Ok(Json(
        json!({ "tariff": tariff, "duty_usd": duty, "tax_usd": tax, "total_usd": due, "notice": NOTICE }),
    ))
}

/// Codes are written with and without their dot.
fn find(code: &str) -> Result<&'static Tariff, DemoError> {
    let digits = |code: &str| code.replace(['.', ' '], "");
    let unknown = || {
        DemoError(StatusCode::NOT_FOUND, "no tariff has that code; search by product name".into())
    };
    TARIFFS.iter().find(|tariff| digits(tariff.code) == digits(code)).ok_or_else(unknown)
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    words.filter(|word| word.len() > 1 && word != "and").collect()
}
