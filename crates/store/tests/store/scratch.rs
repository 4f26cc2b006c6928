//! A user and schema of a test's own, in the PostgreSQL that `scripts/test` starts.

use tokio_postgres::{NoTls, SimpleQueryMessage};

/// Whether the suites that run on either store are to use PostgreSQL.
pub(crate) fn is_chosen() -> bool {
    std::env::var("DUTA_TEST_STORE").is_ok_and(|store| store == "postgres")
}

#[derive(Clone)]
pub(crate) struct Scratch {
    /// The name of the user, and of its schema.
    pub(crate) user: String,
    /// The server's host and port.
    pub(crate) address: String,
}

impl Scratch {
    pub(crate) const PASSWORD: &str = "open-sesame";

    pub(crate) async fn new() -> Self {
        let admin = std::env::var("DUTA_TEST_POSTGRES").expect("run this with scripts/test");
        Self::on(&admin).await
    }

    /// On the server of this superuser's URL.
    pub(crate) async fn on(admin: &str) -> Self {
        let user = format!("test_{:x}", rand::random::<u64>());
        let password = Self::PASSWORD;
        let create = format!(
            "CREATE ROLE {user} LOGIN PASSWORD '{password}'; CREATE SCHEMA AUTHORIZATION {user}"
        );
        run(admin, &create).await;
        Self { user, address: admin.split(['@', '/']).nth(3).unwrap().to_owned() }
    }

    pub(crate) fn url(&self) -> String {
        self.url_at(&self.address)
    }

    pub(crate) fn url_at(&self, address: &str) -> String {
        format!("postgres://{}:{}@{address}/postgres", self.user, Self::PASSWORD)
    }

    /// The first column of each row.
    pub(crate) async fn sql(&self, statements: &str) -> Vec<String> {
        run(&self.url(), statements).await
    }
}

pub(crate) async fn run(url: &str, statements: &str) -> Vec<String> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    let first_column = |message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    };
    client.simple_query(statements).await.unwrap().into_iter().filter_map(first_column).collect()
}
