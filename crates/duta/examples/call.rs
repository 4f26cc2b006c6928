//! The client: `cargo run --example call -- URL TEXT` prints an agent's answer as it comes.

use std::error::Error;

use duta::Client;
use duta::types::StreamResponse;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let (url, text) = arguments.next().zip(arguments.next()).ok_or("usage: call URL TEXT")?;
    let mut events = Client::connect(url).await?.stream(text).await?;
    while let Some(event) = events.next().await {
        // A peer's text may hold control characters, which `{:?}` escapes.
        match event? {
            StreamResponse::Message(message) => println!("{:?}", message.text()),
            StreamResponse::ArtifactUpdate(update) => println!("{:?}", update.artifact.text()),
            other => println!("{:?}", other.state().unwrap_or_default()),
        }
    }
    Ok(())
}
