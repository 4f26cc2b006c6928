//! A priced cart, as the merchant signs it. Its fields are those of UCP's Checkout.

use duta_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const MAX_LINES: usize = 100;
const MAX_TEXT_BYTES: usize = 200;
/// The largest amount that JavaScript and protobuf's `Struct` do not round.
const MAX_AMOUNT: u64 = (1 << 53) - 1;

/// ISO 4217's currencies that do not have two decimals, by how many they have.
const DECIMALS: [(u32, &str); 3] = [
    (0, "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"),
    (3, "BHD IQD JOD KWD LYD OMR TND"),
    (4, "CLF UYW"),
];

/// A merchant, as mandates name it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Party {
    id: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    website: Option<String>,
}

/// What the skill that prices a cart returns. Sums are in the currency's minor unit.
#[derive(Deserialize)]
pub(super) struct Cart {
    currency: String,
    line_items: Vec<CartLine>,
    /// The total with tax and shipping. By default, it is the sum of the lines.
    total: Option<u64>,
}

#[derive(Deserialize)]
struct CartLine {
    id: String,
    title: String,
    price: u64,
    quantity: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkout {
    pub(super) id: String,
    pub(super) merchant: Party,
    pub(super) line_items: Vec<LineItem>,
    status: String,
    pub(super) currency: String,
    totals: Vec<Total>,
    links: Vec<Value>,
    pub(super) expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LineItem {
    id: String,
    pub(super) item: Item,
    pub(super) quantity: u32,
    totals: Vec<Total>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) id: String,
    title: String,
    price: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Total {
    #[serde(rename = "type")]
    kind: String,
    /// A discount is negative.
    amount: i64,
}

impl Party {
    /// Users' mandates name a merchant by its `id`, or by its `name` and `website` together.
    pub fn new(id: impl Into<String>, name: impl Into<String>, website: Option<String>) -> Self {
        Self { id: id.into(), name: name.into(), website }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    /// Whether this entry of a mandate identifies `merchant`.
    pub(super) fn identifies(&self, merchant: &Self) -> bool {
        let has_site = self.website == merchant.website;
        match self.id.is_empty() {
            true => self.name == merchant.name && self.website.is_some() && has_site,
            false => self.id == merchant.id && (self.website.is_none() || has_site),
        }
    }

    pub(super) fn words(&self) -> String {
        let known = [&self.id].into_iter().chain(&self.website).filter(|it| !it.is_empty());
        format!("{} ({})", self.name, Vec::from_iter(known.map(String::as_str)).join(", "))
    }
}

impl Cart {
    pub(super) fn check_out(
        self,
        merchant: Party,
        expires_at: Timestamp,
    ) -> Result<Checkout, String> {
        let Self { currency, line_items: lines, total } = self;
        if !is_currency(&currency) {
            return Err("its `currency` is no ISO 4217 code".to_owned());
        }
        if !(1..=MAX_LINES).contains(&lines.len()) {
            return Err(format!("it must have from 1 to {MAX_LINES} `line_items`"));
        }
        let (mut line_items, mut subtotal) = (Vec::new(), 0_u64);
        for (CartLine { id, title, price, quantity }, number) in lines.into_iter().zip(1..) {
            let quantity = quantity.unwrap_or(1);
            if quantity == 0 || id.is_empty() || id.len().max(title.len()) > MAX_TEXT_BYTES {
                return Err(format!(
                    "line {number} needs a quantity, and an id and a title of at most {MAX_TEXT_BYTES} bytes"
                ));
            }
            let sum = price.saturating_mul(quantity.into());
            subtotal = subtotal.saturating_add(sum);
            let (item, totals) = (Item { id, title, price }, totals(sum, sum));
            line_items.push(LineItem { id: format!("line-{number}"), item, quantity, totals });
        }
        if subtotal.max(total.unwrap_or_default()) > MAX_AMOUNT {
            return Err("its total is too large".to_owned());
        }
        Ok(Checkout {
            id: format!("ap2-{}", hex::encode(rand::random::<[u8; 16]>())),
            merchant,
            line_items,
            status: "ready_for_complete".to_owned(),
            currency,
            totals: totals(subtotal, total.unwrap_or(subtotal)),
            links: Vec::new(),
            expires_at: Some(expires_at),
        })
    }
}

impl Checkout {
    /// The total. A checkout that states none is taken to cost more than any mandate allows.
    pub(super) fn total(&self) -> u64 {
        let total = self.totals.iter().find(|it| it.kind == "total");
        total.and_then(|it| it.amount.try_into().ok()).unwrap_or(u64::MAX)
    }

    pub(super) fn words(&self) -> String {
        let line = |LineItem { item, quantity, .. }: &LineItem| {
            format!("{quantity} × {} ({})", item.title, item.id)
        };
        let lines = Vec::from_iter(self.line_items.iter().map(line)).join(", ");
        let total = money(self.total(), &self.currency);
        format!("{lines} from {}, for {total}", self.merchant.words())
    }
}

fn totals(subtotal: u64, total: u64) -> Vec<Total> {
    [("subtotal", subtotal), ("total", total)]
        .map(|(kind, amount)| Total { kind: kind.to_owned(), amount: amount.cast_signed() })
        .into()
}

pub(super) fn is_currency(code: &str) -> bool {
    code.len() == 3 && code.bytes().all(|it| it.is_ascii_uppercase())
}

pub(super) fn decimals(currency: &str) -> u32 {
    let has = |codes: &str| codes.split(' ').any(|code| code == currency);
    DECIMALS.iter().find(|(_, codes)| has(codes)).map_or(2, |(decimals, _)| *decimals)
}

pub(crate) fn money(minor: u64, currency: &str) -> String {
    match decimals(currency) {
        0 => format!("{minor} {currency}"),
        width => {
            let (unit, width) = (10_u64.pow(width), width as usize);
            format!("{}.{:0width$} {currency}", minor / unit, minor % unit)
        }
    }
}
