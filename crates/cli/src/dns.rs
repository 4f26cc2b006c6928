//! The flags of the commands that reach a host through a DNS server of the user's choosing.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use duta_client::{Client, ClientBuilder, ClientBuilderExt};
use duta_discovery::Dns;
use duta_net::Connector;

#[derive(clap::Args)]
pub(crate) struct DnsFlags {
    /// Ask this DNS server, for records and for addresses [default: the system's]
    #[arg(long, value_name = "IP[:PORT]", value_parser = server)]
    pub(crate) dns: Option<SocketAddr>,
    /// Trust the CA certificates in this PEM file too
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Do not verify TLS certificates; for development only
    #[arg(long)]
    pub(crate) insecure: bool,
}

impl DnsFlags {
    /// `allowed` are the private addresses that records may name.
    pub(crate) async fn connector(&self, allowed: &[String]) -> Result<Connector, String> {
        let builder = allowed.iter().fold(Client::builder(""), ClientBuilder::egress_allow);
        let builder = self.ca_cert.iter().fold(builder, ClientBuilder::ca_cert);
        let builder = if self.insecure { builder.insecure() } else { builder };
        let connector = builder.connector().await.map_err(|why| why.to_string())?;
        Ok(match self.dns {
            Some(server) => connector.resolving(Arc::new(Dns::new(Some(server), None)?)),
            None => connector,
        })
    }
}

pub(crate) fn server(text: &str) -> Result<SocketAddr, &'static str> {
    let with_usual_port = |_| text.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 53));
    text.parse().or_else(with_usual_port).map_err(|_| "write an IP address, such as 127.0.0.1:5353")
}
