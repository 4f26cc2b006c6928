//! An API, a command and a function as one agent. Its argument is the file or URL of an OpenAPI document.

use duta::{Exec, OpenApi, Publisher, Server, Skills};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let document = std::env::args().nth(1).ok_or("name an OpenAPI document")?;
    let functions =
        Skills::new("", "")
            .read_only("to_pounds", "Convert kilograms", async |kg: f64| Ok(kg * 2.2046));
    let agent = Publisher::new()
        .name("Freight desk")
        .source(OpenApi::new(document))
        .source(Exec::new(["wc", "-w"]).skill("count_words").read_only(true))
        .source(functions)
        .publish()
        .await?;
    Ok(Server::new(agent).listen("127.0.0.1:9000").await?)
}
