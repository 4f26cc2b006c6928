//! The other side of the tests of the AI Catalog and of ANS. Each command fails if its crate refuses.

use std::sync::Arc;
use std::time::Duration;

use ans_types::Fqdn;
use ans_verify::{
    BadgeRecord, CertIdentity, HttpTransparencyLogClient, MockDnsResolver, ScittKeyStore,
    ServerVerifier, verify_receipt, verify_status_token,
};
use anyhow::{Result, bail, ensure};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["catalog", file] => catalog(file),
        ["badge", host, record, certificate] => badge(host, record, certificate).await,
        ["staple", key, receipt, token] => staple(key, receipt, token),
        _ => bail!(
            "usage: catalog FILE | badge HOST TXT DER_FILE | staple KEY RECEIPT_FILE TOKEN_FILE"
        ),
    }
}

/// Validates a catalog, and prints it as the crate writes it.
fn catalog(file: &str) -> Result<()> {
    let catalog = ai_catalog::parse_file(file)?;
    let result = ai_catalog_validate::validate(&catalog);
    ensure!(result.is_valid, "{:?}", result.errors);
    println!("{}", ai_catalog::to_string(&catalog)?);
    Ok(())
}

/// Verifies a server's certificate by the badge that this record of its host names.
async fn badge(host: &str, record: &str, certificate: &str) -> Result<()> {
    let dns = MockDnsResolver::new().with_records(host, vec![BadgeRecord::parse(record)?]);
    let builder = ServerVerifier::builder().dns_resolver(Arc::new(dns));
    let verifier = builder.tlog_client(Arc::new(HttpTransparencyLogClient::new())).build().await?;
    let certificate = CertIdentity::from_der(&std::fs::read(certificate)?)?;
    let outcome = verifier.verify(&Fqdn::new(host)?, &certificate).await;
    ensure!(outcome.is_success(), "{outcome:?}");
    Ok(())
}

fn staple(key: &str, receipt: &str, token: &str) -> Result<()> {
    let keys = ScittKeyStore::from_c2sp_keys(&[key.to_owned()])?;
    verify_receipt(&std::fs::read(receipt)?, &keys)?;
    verify_status_token(&std::fs::read(token)?, &keys, Duration::ZERO)?;
    Ok(())
}
