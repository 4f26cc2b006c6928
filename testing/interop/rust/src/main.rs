//! An agent and a caller on the official Rust SDK. See testing/interop/README.md for what they do.

mod agent;
mod caller;
mod other;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["agent"] => agent::serve().await,
        ["other"] => other::serve().await,
        ["caller", url, binding, "1.0"] => caller::obey(url, binding).await,
        _ => anyhow::bail!("usage: duta-interop agent | other | caller URL BINDING 1.0"),
    }
}
