//! The page to which a quote's `continue_url` leads a person.

use axum::extract::Query;
use axum::response::Html;

use super::freight::{FreightMode, Shipment};
use super::{DemoError, NOTICE};

/// Only numbers and a known mode come from the query, so nothing here needs escaping.
pub(super) async fn book(Query(shipment): Query<Shipment>) -> Result<Html<String>, DemoError> {
    let quote = shipment.quote()?;
    let mode = match shipment.mode {
        FreightMode::Air => "air",
        FreightMode::Sea => "sea",
    };
    let size = shipment.sides()?.map_or_else(String::new, |[length, width, height]| {
        format!(" length_cm={length} width_cm={width} height_cm={height}")
    });
    Ok(Html(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Your quote · Freight desk</title>
<body style="font: 1.1rem/1.5 system-ui; max-width: 40rem; margin: 3rem auto; padding: 0 1rem">
<h1>{total} by {mode}</h1>
<p>Your parcel is charged as {chargeable} kg, and takes about {days} days.</p>
<p>To book it, send this to the agent with your member key:</p>
<p><code>book weight_kg={weight} mode={mode}{size}</code></p>
<p><small>{NOTICE}</small></p>
"#,
        total = quote.total_usd,
        chargeable = quote.chargeable_kg.0,
        days = quote.transit_days,
        weight = shipment.weight_kg.0,
    )))
}
