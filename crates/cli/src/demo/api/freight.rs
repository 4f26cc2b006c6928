//! What it costs to carry a parcel.

use axum::Json;
use axum::extract::Query;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::units::{Centimetres, Kilograms, Plain, Usd};
use super::{DemoError, NOTICE};

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum FreightMode {
    Air,
    Sea,
}

struct Rates {
    handling: Usd,
    per_kg: Usd,
    /// The volume that counts as one kilogram.
    cm3_per_kg: f64,
    transit_days: u32,
}

const AIR: Rates =
    Rates { handling: Usd(1200), per_kg: Usd(850), cm3_per_kg: 6000.0, transit_days: 4 };
const SEA: Rates =
    Rates { handling: Usd(900), per_kg: Usd(120), cm3_per_kg: 4000.0, transit_days: 30 };

#[derive(Deserialize)]
pub(super) struct Shipment {
    pub(super) weight_kg: Kilograms,
    pub(super) mode: FreightMode,
    pub(super) length_cm: Option<Centimetres>,
    pub(super) width_cm: Option<Centimetres>,
    pub(super) height_cm: Option<Centimetres>,
}

#[derive(Serialize)]
pub(super) struct Quote {
    pub(super) mode: FreightMode,
    weight_kg: Plain,
    #[serde(skip_serializing_if = "Option::is_none")]
    volumetric_kg: Option<Plain>,
    pub(super) chargeable_kg: Plain,
    freight_usd: Usd,
    surcharge_usd: Usd,
    pub(super) total_usd: Usd,
    pub(super) transit_days: u32,
    /// In cents.
    cart: Value,
    notice: &'static str,
}

impl Shipment {
    /// Charges the greater of the real and the volumetric weight, rounded up to half a kilogram.
    pub(super) fn quote(&self) -> Result<Quote, DemoError> {
        let rates = match self.mode {
            FreightMode::Air => AIR,
            FreightMode::Sea => SEA,
        };
        let (weight_kg, sides) = (self.weight_kg.0, self.sides()?);
        let volume = sides.map(|sides| sides.iter().product::<f64>());
        let volumetric_kg =
            volume.map(|volume| (volume / rates.cm3_per_kg * 100.0).round() / 100.0);
        let chargeable_kg = (weight_kg.max(volumetric_kg.unwrap_or(0.0)) * 2.0).ceil() / 2.0;
        let freight_usd = rates.handling + rates.per_kg.times(chargeable_kg);
        let (surcharge_usd, _) = surcharge(weight_kg, sides.unwrap_or_default());
        let total_usd = freight_usd + surcharge_usd;
        let line = json!({ "id": self.mode, "title": format!("Freight, {chargeable_kg} kg"), "price": total_usd.0 });
        Ok(Quote {
            mode: self.mode,
            weight_kg: Plain(weight_kg),
            volumetric_kg: volumetric_kg.map(Plain),
            chargeable_kg: Plain(chargeable_kg),
            freight_usd,
            surcharge_usd,
            total_usd,
            cart: json!({ "currency": "USD", "line_items": [line] }),
            transit_days: rates.transit_days,
            notice: NOTICE,
        })
    }

    pub(super) fn sides(&self) -> Result<Option<[f64; 3]>, DemoError> {
        match [self.length_cm, self.width_cm, self.height_cm] {
            [Some(length), Some(width), Some(height)] => Ok(Some([length.0, width.0, height.0])),
            [None, None, None] => Ok(None),
            _ => {
                let why = "give all of length_cm, width_cm and height_cm, or none";
                Err(DemoError(StatusCode::BAD_REQUEST, why.into()))
            }
        }
    }
}

pub(super) async fn quote(Query(shipment): Query<Shipment>) -> Result<Json<Quote>, DemoError> {
    shipment.quote().map(Json)
}

#[derive(Deserialize)]
pub(super) struct Measured {
    weight_kg: Kilograms,
    length_cm: Centimetres,
    width_cm: Centimetres,
    height_cm: Centimetres,
}

pub(super) async fn oversize(Query(parcel): Query<Measured>) -> Json<Value> {
    let sides = [parcel.length_cm.0, parcel.width_cm.0, parcel.height_cm.0];
    let (total, reasons) = surcharge(parcel.weight_kg.0, sides);
    Json(json!({ "surcharge_usd": total, "reasons": reasons, "notice": NOTICE }))
}

fn surcharge(weight_kg: f64, mut sides: [f64; 3]) -> (Usd, Vec<&'static str>) {
    sides.sort_by(f64::total_cmp);
    let [shortest, middle, longest] = sides;
    let rules = [
        (longest > 120.0, Usd(2500), "a side is over 120 cm"),
        (
            longest + 2.0 * (shortest + middle) > 300.0,
            Usd(4000),
            "length and girth are over 300 cm",
        ),
        (weight_kg > 32.0, Usd(1800), "it weighs over 32 kg"),
    ];
    let met = rules.iter().filter(|(applies, ..)| *applies);
    (
        met.clone().fold(Usd(0), |total, (_, fee, _)| total + *fee),
        met.map(|(.., why)| *why).collect(),
    )
}
