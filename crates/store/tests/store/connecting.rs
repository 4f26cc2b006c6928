//! Reaching PostgreSQL: URLs, TLS and PgBouncer.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use duta_engine::store::{Store, TaskLog, TaskWrite, WebhookTable};
use duta_store::{DatabaseUrl, Postgres};
use duta_types::TaskState::{Completed, Working};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;

use crate::fixture::{id, join, query_for, task, then, until};
use crate::replicas::race;
use crate::scratch::Scratch;
use crate::webhooks::registration;

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

async fn refusal(url: &str) -> String {
    let url = match url.parse::<DatabaseUrl>() {
        Ok(url) => url,
        Err(error) => return error.to_string(),
    };
    // A URL that was misread could name any host, which a test must not dial.
    let is_on = |host| url.to_string().starts_with(&format!("postgres://{host}:"));
    assert!(is_on("127.0.0.1") || is_on("localhost"), "{url}");
    format!("{url:?} {}", Postgres::open(&url, None).await.unwrap_err())
}

#[tokio::test]
async fn a_wrong_url_says_what_is_wrong_and_never_shows_its_password() {
    let Scratch { user, address } = Scratch::new().await;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (url, cause) in [
        (format!("postgres://{user}:hunter2@{address}/postgres"), "password authentication failed"),
        (
            format!("postgres://{user}:a@hunter2/b?c#d@{address}/postgres"),
            "password authentication",
        ),
        (
            format!("postgres://{user}@{address}/postgres?password=hunter2"),
            "password authentication",
        ),
        (format!("postgres://u:hunter2@{closed}/d"), "Connection refused"),
        (format!("postgres://u:hunter2@{address}/d?sslmode=require"), "TLS"),
        (format!("postgres://u:hunter2@{address}/d?sslmode=yes"), "unknown sslmode"),
        (format!("postgres://u:hunter2@{address}/d?pool=5"), "unknown option `pool`"),
        (format!("mysql://u:hunter2@{address}/d"), "must look like postgres://"),
        ("postgres://h/d?password=a@hunter2".to_owned(), "two ways"),
        ("postgres://u:hunter2".to_owned(), "port"),
        ("postgres://u:hunter2@/d".to_owned(), "names no host"),
    ] {
        let said = refusal(&url).await;
        assert!(said.contains(cause) && !said.contains("hunter2"), "{url}: {said}");
    }
}

#[tokio::test]
async fn a_password_may_be_typed_as_it_is_or_encoded() {
    let scratch = Scratch::new().await;
    let Scratch { user, address } = &scratch;
    scratch.sql(&format!("ALTER ROLE {user} PASSWORD 'p@ss/w?r#d:é'")).await;
    for password in ["p@ss/w?r#d:é", "p%40ss%2Fw%3Fr%23d%3A%C3%A9"] {
        let url = format!("postgresql://{user}:{password}@{address}/postgres\n");
        assert!(join(&url).await.is_healthy());
    }
}

#[tokio::test]
async fn a_host_that_accepts_and_then_hangs_does_not_hide_the_next() {
    let scratch = Scratch::new().await;
    let hung = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("{},{}", hung.local_addr().unwrap(), scratch.address);
    let store = join(&(scratch.url_at(&hosts) + "?connect_timeout=1")).await;
    store.commit(task(1, "a", Completed, 1).into()).await.unwrap();
}

#[tokio::test]
async fn a_statement_that_was_given_up_does_not_go_on_waiting_in_the_database() {
    let scratch = Scratch::new().await;
    let _store = join(&scratch.url()).await;
    let (locker, connection) =
        tokio_postgres::connect(&scratch.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    locker.batch_execute("BEGIN; LOCK duta_replicas").await.unwrap();
    let waiting = "SELECT pid FROM pg_locks WHERE relation = 'duta_replicas'::regclass \
                   AND mode = 'RowExclusiveLock' AND NOT granted";
    until(async || !scratch.sql(waiting).await.is_empty()).await;
    let renewal = scratch.sql(waiting).await.remove(0);
    until(async || !scratch.sql(waiting).await.contains(&renewal)).await;
}

/// A server of a test's own, which is stopped when this is dropped.
struct PrivateServer(TempDir);

impl PrivateServer {
    fn script(&self, action: &str, rest: &[&str]) -> String {
        let mut script = Command::new(format!("{PROJECT}/scripts/postgres"));
        let ran = script.arg(action).arg(self.0.path()).args(rest).stderr(Stdio::inherit());
        String::from_utf8(ran.output().unwrap().stdout).unwrap().trim().to_owned()
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        self.script("stop", &["immediate"]);
    }
}

fn write_private(path: &Path, content: String) {
    fs::write(path, content).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    chown(path, Some(path.parent().unwrap().metadata().unwrap().uid()), None).unwrap();
}

#[tokio::test]
async fn each_sslmode_checks_what_it_does_in_psql_and_a_client_certificate_is_presented() {
    let server = PrivateServer(TempDir::new().unwrap());
    let file = |name: &str| server.0.path().join(name);
    let issuer = |name: &str| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        write_private(&file(name), issuer.pem());
        issuer
    };
    let (ours, _) = (issuer("ca.pem"), issuer("other.pem"));
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &ours);
    write_private(&file("leaf.pem"), leaf.unwrap().pem());
    write_private(&file("leaf.key"), key.serialize_pem());
    let rules =
        "host all duta all scram-sha-256\nhostssl all all all scram-sha-256 clientcert=verify-ca";
    write_private(&file("hba"), rules.to_owned());
    let hba = format!("hba_file={}", file("hba").display());
    let files = ["ssl_cert_file=../leaf.pem", "ssl_key_file=../leaf.key", "ssl_ca_file=../ca.pem"];
    let admin = server.script("start", &[&["ssl=on", "fsync=off", &hba], &files[..]].concat());
    let scratch = Scratch::on(&admin).await;

    let folder = server.0.path().display();
    let url = |host: &str, options: &str| {
        let address = scratch.address.replace("127.0.0.1", host);
        let own = format!("sslcert={folder}/leaf.pem&sslkey={folder}/leaf.key");
        format!("{}?{own}&{}", scratch.url_at(&address), options.replace('~', &folder.to_string()))
    };
    for (host, options) in [
        ("127.0.0.1", ""),
        ("127.0.0.1", "sslmode=require&channel_binding=require"),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=~/ca.pem"),
        ("localhost", "sslmode=verify-full&sslrootcert=~/ca.pem"),
    ] {
        join(&url(host, options)).await.close().await;
    }
    for (url, cause) in [
        (url("127.0.0.1", "sslmode=verify-full&sslrootcert=~/ca.pem"), "not valid for name"),
        (url("127.0.0.1", "sslmode=verify-ca&sslrootcert=~/other.pem"), "UnknownIssuer"),
        (url("localhost", "sslmode=require&sslrootcert=~/other.pem"), "UnknownIssuer"),
        (url("localhost", "sslmode=verify-full"), "UnknownIssuer"),
        (url("localhost", "sslmode=verify-full&sslrootcert=~/none.pem"), "none.pem"),
        (url("localhost", "sslmode=disable"), "no encryption"),
        (scratch.url(), "client certificate"),
    ] {
        let said = refusal(&url).await;
        assert!(said.contains(cause), "{url}: {said}");
    }
}

struct PgBouncer(Child);

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test]
async fn replicas_work_through_pgbouncer_in_transaction_mode_on_two_shared_connections() {
    let (scratch, folder) = (Scratch::new().await, TempDir::new().unwrap());
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (path, (host, port)) = (folder.path(), scratch.address.split_once(':').unwrap());
    let is_root = path.metadata().unwrap().uid() == 0;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(path.join("users"), format!("{:?} {:?}\n", scratch.user, Scratch::PASSWORD)).unwrap();
    // Whatever a transaction has left in its session is then gone.
    let settings = format!(
        "[databases]\n* = host={host} port={port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n\
         pool_mode = transaction\ndefault_pool_size = 2\nserver_reset_query_always = 1\n",
        address.port()
    );
    fs::write(path.join("ini"), settings).unwrap();
    let mut command = Command::new(format!("{PROJECT}/target/interop/pgbouncer/run"));
    command.args(["--quiet", "ini"]).args(is_root.then_some("--user=nobody")).current_dir(path);
    let _bouncer = PgBouncer(command.spawn().unwrap());
    until(async || std::net::TcpStream::connect(address).is_ok()).await;

    let url = scratch.url_at(&address.to_string());
    let stores = <[_; 3]>::from(tokio::join!(join(&url), join(&url), join(&url)));
    let first = |round| task(round + 1, "a", Working, 1);
    let with_webhook =
        |round| TaskWrite { webhook: Some(registration(round + 1, "").into()), ..first(round) };
    assert!(race(&stores[..1], |_, round| with_webhook(round)).await.iter().all(Result::is_ok));
    let ends = race(&stores, |_, round| then(&first(round), Completed, b"end")).await;
    assert_eq!(ends.iter().flatten().count(), 50);
    stores[0].close().await;
    assert_eq!(stores[1].due_webhooks(&[]).await.unwrap().len(), 50);
    assert_eq!(stores[2].list(query_for("a")).await.unwrap().tasks.len(), 50);
    assert_eq!(stores[2].load(id(9)).await.unwrap().unwrap().head.state, Completed);
}
