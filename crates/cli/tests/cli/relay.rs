//! An address that stays the same while the server behind it comes and goes.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::call::shell::in_time;

pub(crate) struct Relay {
    pub(crate) url: String,
    server: watch::Sender<Option<String>>,
    requests: watch::Receiver<String>,
}

impl Relay {
    /// It drops every connection until it leads somewhere.
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let ((server, current), (record, requests)) =
            (watch::channel(None::<String>), watch::channel(String::new()));
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let server = current.borrow().clone();
                server.map(|server| tokio::spawn(carry(near, server, record.clone())));
            }
        });
        Self { url, server, requests }
    }

    pub(crate) fn lead_to(&self, url: &str) {
        self.server.send_replace(Some(url.replace("http://", "").trim_end_matches('/').to_owned()));
    }

    /// Waits for a request that holds `text`.
    pub(crate) async fn has_carried(&self, text: &str) {
        in_time(self.requests.clone().wait_for(|all| all.contains(text))).await.unwrap();
    }
}

async fn carry(
    mut near: TcpStream,
    server: String,
    record: watch::Sender<String>,
) -> std::io::Result<()> {
    let mut far = TcpStream::connect(server).await?;
    let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.split(), far.split());
    let onward = async {
        let mut bytes = [0; 8192];
        while let count @ 1.. = from_near.read(&mut bytes).await? {
            record.send_modify(|all| *all += &String::from_utf8_lossy(&bytes[..count]));
            to_far.write_all(&bytes[..count]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = onward => ended,
        ended = tokio::io::copy(&mut from_far, &mut to_near) => ended.map(drop),
    }
}
