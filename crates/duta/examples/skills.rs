//! Functions as an agent. Try `duta send -a 127.0.0.1:9000 'quote weight_kg=2 mode=air'`.

use duta::{Failure, Server, ServerError, Skills};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Parcel {
    /// What it weighs, packed.
    #[schemars(range(min = 0.1))]
    weight_kg: f64,
    mode: Mode,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Sea,
    Air,
}

#[derive(Serialize)]
struct Quote {
    usd: f64,
}

async fn quote(parcel: Parcel) -> Result<Quote, Failure> {
    match parcel.mode {
        Mode::Air if parcel.weight_kg > 70.0 => Err("Air takes at most 70 kg.".into()),
        Mode::Air => Ok(Quote { usd: parcel.weight_kg * 9.0 }),
        Mode::Sea => Ok(Quote { usd: parcel.weight_kg * 2.0 }),
    }
}

#[tokio::main]
async fn main() -> Result<(), ServerError> {
    let agent =
        Skills::new("Freight desk", "Quotes freight.").read_only("quote", "Price a parcel", quote);
    Server::new(agent).listen("127.0.0.1:9000").await
}
