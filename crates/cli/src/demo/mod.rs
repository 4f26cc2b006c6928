//! `duta demo`: starts a sample API, and publishes it as `duta serve` would any other.

mod api;

use std::io;
use std::net::Ipv4Addr;

use clap::Args;
use duta::ApiKey;
use duta::ap2::Es256Key;
use duta_config::file::{Config, ListenAddress, Parsed};
use tokio::net::TcpListener;

use crate::config_file::FILE_NAME;
use crate::error::CommandError;
use crate::mandate::write_key;
use crate::serve;

#[derive(Args)]
pub(crate) struct DemoFlags {
    /// The address to listen on [default: 127.0.0.1:9000]
    #[arg(long, value_name = "ADDR")]
    listen: Option<ListenAddress>,
}

pub(crate) async fn run(flags: DemoFlags) -> Result<(), CommandError> {
    let (key, secret) = (ApiKey::generate(), ApiKey::generate());
    let api = start_api(&secret)
        .await
        .map_err(|error| format!("cannot start the demo's API: {error}"))?;
    // The API forgets its bookings when it stops, so their tasks are not kept either.
    let directory = tempfile::Builder::new().prefix("duta-demo-").tempdir();
    let directory = directory
        .map_err(|error| format!("cannot make a temporary folder: {error}; set TMPDIR"))?;

    let (user, user_file) = (Es256Key::generate(), directory.path().join("user.pem"));
    write_key(&user_file, &user)?;
    write_key(&directory.path().join("merchant.pem"), &Es256Key::generate())?;
    std::fs::write(
        directory.path().join("user.json"),
        serde_json::json!(user.public()).to_string(),
    )
    .map_err(|error| format!("cannot write to a temporary folder: {error}; set TMPDIR"))?;

    let text = include_str!("duta.toml")
        .replace("@API@", &api)
        .replace("@SECRET@", &secret)
        .replace("@MEMBER@", api::MEMBER)
        .replace("@KEY@", &key);
    let mut config = Config::parse(&text, &directory.path().join(FILE_NAME))?;
    config.listen = flags.listen.map(Parsed);
    serve::serve(config, None, |server| {
        let url = server.url();
        // A fragment is sent to no server, and the console takes it out of the address bar.
        let console = server.admin_url().zip(server.admin_token()).map(|(url, token)| format!("{url}/#token={token}"));
        format!(
            "\n\nMember key: {key}\n  duta send -a {url} --api-key {key} list_parcels\n\n\
             A job that takes some seconds, and a list in pages:\n  \
             duta send -a {url} --stream 'import_duty code=8712.00 value_usd=400'\n  \
             duta send -a {url} search_tariffs\n\n\
             Console: {}\n  \
             Watch tasks there, and try the skills. A booking over 100 kg waits for your approval.\n\n\
             User key: {}\n  \
             A booking can be bought with an AP2 mandate that this key signs; see `duta mandate`.\n\n\
             The API behind this agent is described at {api}/openapi.yaml\n\
             {} Nothing is kept once it stops.",
            console.unwrap_or_default(),
            user_file.display(),
            api::NOTICE,
        )
    })
    .await
}

/// Serves the API on a free port of this machine until the process ends, and returns its URL.
async fn start_api(secret: &str) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, api::router(secret)).into_future());
    Ok(url)
}
