//! A proxy to PostgreSQL that breaks connections on demand.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};

/// What becomes of the next commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mishap {
    /// It is made, and its answer is lost.
    AnswerLost,
    /// The same, and the wire is then down.
    AnswerLostAndDown,
    /// It does not arrive.
    Lost,
    /// The sender is cut off, and its statements arrive at [`Wire::deliver`].
    Late,
    /// Nothing more arrives, and the connection stays open, as if the sender were paused.
    Stalled,
    /// The same, but halfway through a message.
    StalledMidway,
}

#[derive(Clone)]
pub(crate) struct Wire {
    pub(crate) address: String,
    next: Arc<Mutex<Option<Mishap>>>,
    up: watch::Sender<bool>,
    delivery: Arc<[Notify; 2]>,
}

impl Wire {
    pub(crate) async fn to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let wire = Self {
            address,
            next: Arc::default(),
            up: watch::Sender::new(true),
            delivery: Arc::default(),
        };
        let (this, server) = (wire.clone(), server.to_owned());
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let (this, server, mut up) = (this.clone(), server.clone(), this.up.subscribe());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = async { drop(up.wait_for(|up| !up).await) } => {}
                        _ = this.carry(near, &server) => {}
                    }
                });
            }
        });
        wire
    }

    pub(crate) fn set_up(&self, up: bool) {
        self.up.send_replace(up);
    }

    pub(crate) fn arm(&self, mishap: Mishap) {
        *self.next.lock() = Some(mishap);
    }

    pub(crate) fn has_struck(&self) -> bool {
        self.next.lock().is_none()
    }

    /// Returns once the server has dealt with what was held back.
    pub(crate) async fn deliver(&self) {
        self.delivery[0].notify_one();
        self.delivery[1].notified().await;
    }

    async fn carry(&self, mut near: TcpStream, server: &str) -> std::io::Result<()> {
        let mut far = TcpStream::connect(server).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let (mut onward, mut back) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        let (mishap, held) = loop {
            tokio::select! {
                read = near.read(&mut onward) => {
                    let bytes @ [_, ..] = &onward[..read?] else { return Ok(()) };
                    let commits = bytes.windows(7).any(|word| word == b"COMMIT\0");
                    if let Some(mishap) = self.next.lock().take_if(|_| commits) {
                        break (mishap, bytes);
                    }
                    far.write_all(bytes).await?;
                }
                read = far.read(&mut back) => match read? {
                    0 => return Ok(()),
                    count => near.write_all(&back[..count]).await?,
                },
            }
        };
        match mishap {
            Mishap::Lost => {}
            Mishap::AnswerLost => finish(far, held).await?,
            Mishap::AnswerLostAndDown => {
                finish(far, held).await?;
                self.set_up(false);
            }
            Mishap::Late => {
                drop(near);
                self.delivery[0].notified().await;
                finish(far, held).await?;
                self.delivery[1].notify_one();
            }
            Mishap::Stalled | Mishap::StalledMidway => {
                // The first message is a Parse, after which the server does not count as idle.
                let first = 1 + u32::from_be_bytes(held[1..5].try_into().unwrap()) as usize;
                let count = if mishap == Mishap::Stalled { 0 } else { first + 3 };
                far.write_all(&held[..count]).await?;
                far.read_to_end(&mut back).await?;
            }
        }
        Ok(())
    }
}

/// Has the server run `statements`, and drops its answers.
async fn finish(mut server: TcpStream, statements: &[u8]) -> std::io::Result<()> {
    server.write_all(statements).await?;
    server.shutdown().await?;
    server.read_to_end(&mut Vec::new()).await.map(drop)
}
