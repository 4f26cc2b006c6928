//! Members' parcels and invoices. They are kept in memory, and each member sees only their own.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::freight::{FreightMode, Shipment};
use super::gateway::Member;
use super::units::Usd;
use super::{DemoError, NOTICE};

/// The caller whose key the demo prints.
pub(crate) const MEMBER: &str = "acme";

const MAX_BOOKINGS: usize = 10_000;

pub(super) struct BookingStore(Mutex<Vec<Booking>>);

struct Booking {
    owner: String,
    parcel: Parcel,
    invoice: Invoice,
}

#[derive(Serialize)]
struct Parcel {
    id: String,
    contents: String,
    mode: FreightMode,
    status: &'static str,
}

#[derive(Serialize)]
struct Invoice {
    id: String,
    parcel: String,
    total_usd: Usd,
    paid: bool,
}

impl BookingStore {
    /// Two parcels of the demo's member, and one that they must not see.
    pub(super) fn sample() -> Self {
        let sample = [
            (MEMBER, "Bicycle frame", FreightMode::Sea, Usd(6340), "at sea"),
            (MEMBER, "Green tea", FreightMode::Air, Usd(2900), "at customs"),
            ("other", "Wrist watches", FreightMode::Air, Usd(2050), "delivered"),
        ];
        let bookings = sample.into_iter().enumerate().map(
            |(index, (caller, contents, mode, total, status))| {
                let mut booking =
                    Booking::new(index, format!("key:{caller}"), contents.into(), mode, total);
                (booking.parcel.status, booking.invoice.paid) = (status, true);
                booking
            },
        );
        Self(Mutex::new(bookings.collect()))
    }
}

impl Booking {
    fn new(
        index: usize,
        owner: String,
        contents: String,
        mode: FreightMode,
        total_usd: Usd,
    ) -> Self {
        let [id, invoice] = ["P", "INV"].map(|kind| format!("{kind}-{}", 1001 + index));
        let invoice = Invoice { id: invoice, parcel: id.clone(), total_usd, paid: false };
        Self { owner, parcel: Parcel { id, contents, mode, status: "booked" }, invoice }
    }
}

impl Member {
    fn own<'a>(&self, bookings: &'a [Booking]) -> impl Iterator<Item = &'a Booking> {
        bookings.iter().filter(|booking| booking.owner == self.0)
    }
}

pub(super) async fn parcels(State(store): State<Arc<BookingStore>>, member: Member) -> Json<Value> {
    let bookings = store.0.lock().await;
    let parcels: Vec<_> = member.own(&bookings).map(|booking| &booking.parcel).collect();
    Json(json!({ "parcels": parcels }))
}

pub(super) async fn invoices(
    State(store): State<Arc<BookingStore>>,
    member: Member,
) -> Json<Value> {
    let bookings = store.0.lock().await;
    let invoices: Vec<_> = member.own(&bookings).map(|booking| &booking.invoice).collect();
    Json(json!({ "invoices": invoices, "notice": NOTICE }))
}

/// Someone else's parcel looks exactly like a missing one.
pub(super) async fn parcel(
    State(store): State<Arc<BookingStore>>,
    member: Member,
    Path(id): Path<String>,
) -> Result<Json<Value>, DemoError> {
    let bookings = store.0.lock().await;
    let found = member.own(&bookings).find(|booking| booking.parcel.id == id);
    let found = found.ok_or_else(|| {
        DemoError(StatusCode::NOT_FOUND, "you have no parcel with that id".into())
    })?;
    Ok(Json(json!({ "parcel": found.parcel })))
}

#[derive(Deserialize)]
pub(super) struct Order {
    #[serde(flatten)]
    shipment: Shipment,
    contents: Option<String>,
}

pub(super) async fn book(
    State(store): State<Arc<BookingStore>>,
    Member(owner): Member,
    Json(order): Json<Order>,
) -> Result<(StatusCode, Json<Value>), DemoError> {
    let quote = order.shipment.quote()?;
    let mut bookings = store.0.lock().await;
    if bookings.len() >= MAX_BOOKINGS {
        let why = format!("the demo holds at most {MAX_BOOKINGS} parcels; start it again");
        return Err(DemoError(StatusCode::INSUFFICIENT_STORAGE, why));
    }
    let contents = order.contents.unwrap_or_else(|| "General goods".into());
    let booking = Booking::new(bookings.len(), owner, contents, quote.mode, quote.total_usd);
    let reply = json!({ "order_id": booking.parcel.id, "parcel": booking.parcel, "invoice": booking.invoice, "notice": NOTICE });
    bookings.push(booking);
    Ok((StatusCode::CREATED, Json(reply)))
}
