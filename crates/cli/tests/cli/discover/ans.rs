//! Verifying agents and callers by ANS, through Knot and beside the crate `ans-verify`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::knot::Knot;
use super::log::{Entry, Log};
use super::{Site, neighbour, rows};
use crate::call::shell::Shell;
use crate::harness::Served;
use crate::serve::http::{Http, state, text};
use crate::serve::tls::issue;

const HOST: &str = "agents.signed.test";

/// A site that is registered in ANS, its records, and its certificate.
async fn registered(log: &Log) -> (Site, String, Vec<u8>) {
    let site = Site::start().await;
    let printed =
        site.records(&format!("--ans-version 1.0.0 --ans-badge {}", log.badge_url())).await;
    let certificate =
        CertificateDer::from_pem_file(site.shell.path("work/cert.pem")).unwrap().to_vec();
    (site, printed.split_once("; ANS").unwrap().1.to_owned(), certificate)
}

/// The tier of the agent that the record of ANS names, or else why there is none.
async fn tier(site: &Site, knot: &Knot, flags: &str) -> String {
    let found = site.discover(knot, HOST, flags).await;
    let tiers = rows(&found["agents"], "method ans");
    let tier = tiers.iter().find_map(|row| row.strip_prefix("ans "));
    tier.map_or_else(|| format!("{tiers:?} {}", found["problems"]), str::to_owned)
}

#[tokio::test]
async fn an_agent_reaches_each_tier_by_its_printed_records_and_is_refused_where_ans_verify_refuses_it()
 {
    let (log, other_log) = (Log::start().await, Log::start().await);
    let (site, records, certificate) = registered(&log).await;
    let (knot, trusted) = (site.publish(&records).await, format!("--ans-log {}", log.url));
    let good = Entry { host: HOST, certificate: &certificate, status: "ACTIVE" };
    site.shell.write("work/cert.der", &certificate);
    let badge_record = records
        .lines()
        .find(|line| line.starts_with("_ans-badge"))
        .unwrap()
        .split('"')
        .nth(1)
        .unwrap();
    for (entry, wanted) in [
        (good, "gold"),
        (Entry { status: "DEPRECATED", ..good }, "gold"),
        (Entry { status: "REVOKED", ..good }, "is REVOKED"),
        (Entry { status: "EXPIRED", ..good }, "is EXPIRED"),
        (Entry { certificate: b"another", ..good }, "has another certificate"),
        (Entry { host: "other.test", ..good }, "has another certificate"),
    ] {
        for has_lists in [true, false] {
            log.serve(log.badge(entry, has_lists));
            let found = tier(&site, &knot, &trusted).await;
            assert!(
                found == wanted || (found.starts_with("[] ") && found.contains(wanted)),
                "{wanted}: {found}"
            );
        }
        let peer = neighbour(&site.shell, &["badge", HOST, badge_record, "cert.der"]).await;
        assert_eq!(peer.is_ok(), wanted == "gold", "{wanted}: {peer:?}");
    }
    log.serve(other_log.badge(good, false));
    assert!(tier(&site, &knot, &trusted).await.contains("not signed by its log"));
    log.serve(Value::Null);
    assert_eq!(tier(&site, &knot, &trusted).await, "silver");
    log.serve(log.badge(good, false));
    assert_eq!(tier(&site, &knot, &format!("--ans-log {}", other_log.url)).await, "silver");
    assert_eq!(tier(&site, &knot, &format!("{trusted} --insecure")).await, "unchecked");
    let unanchored = format!("discover {HOST}:{} {} {trusted}", site.port, knot.flags());
    assert_eq!(site.shell.json(&unanchored).await["agents"][0]["ans"], "bronze");

    knot.stop().await;
    let knot = site
        .publish(&records.replace(&hex::encode(Sha256::digest(&certificate)), &"00".repeat(32)))
        .await;
    assert!(tier(&site, &knot, &trusted).await.contains("is of another certificate"));
}

#[tokio::test]
async fn a_record_or_a_log_that_cannot_be_used_is_named_and_hides_no_revocation() {
    let log = Log::start().await;
    let (site, records, certificate) = registered(&log).await;
    let good = Entry { host: HOST, certificate: &certificate, status: "ACTIVE" };
    let knot = site.publish(&records).await;
    // The log has no keys under this prefix.
    let keyless = format!("--ans-log {}/v1", log.url);
    log.serve(log.badge(good, false));
    assert_eq!(tier(&site, &knot, &keyless).await, "silver");
    log.serve(log.badge(Entry { status: "REVOKED", ..good }, false));
    assert!(tier(&site, &knot, &keyless).await.contains("is REVOKED"));

    knot.stop().await;
    let knot = site.publish(&records.replace("v=ans-badge1;", "v=ans-badge1")).await;
    let found = site.discover(&knot, HOST, &keyless).await;
    assert_eq!(found["agents"][0]["ans"], "unchecked");
    assert!(found["problems"].to_string().contains("is not like"), "{found}");

    // No key of the zone's is in this anchor, so each answer is bogus.
    let other_key = format!("signed.test. IN DNSKEY 257 3 15 {}", BASE64_STANDARD.encode([7; 32]));
    site.shell.write("work/other.key", other_key);
    let flags = format!("--ans-tier bronze --trust-anchor other.key {}", knot.flags());
    let refused =
        site.shell.run(&format!("contact add desk https://{HOST}:{} {flags}", site.port)).await;
    assert!(refused.stderr.contains("no DNSSEC signatures"), "{refused:?}");
}

#[tokio::test]
async fn a_contact_and_an_upstream_are_called_only_while_they_have_their_tier() {
    let log = Log::start().await;
    let (site, records, certificate) = registered(&log).await;
    let (knot, shell) = (site.publish(&records).await, &site.shell);
    let good = Entry { host: HOST, certificate: &certificate, status: "ACTIVE" };
    let gold =
        format!("--ans-tier gold --ans-log {} --trust-anchor zone.key {}", log.url, knot.flags());
    let add = format!("contact add desk https://{HOST}:{} {gold}", site.port);
    assert!(shell.run(&add).await.stderr.contains("only the silver tier"));
    log.serve(log.badge(good, false));
    assert_eq!(shell.json(&add).await["ansTier"], "gold");
    let weaker = shell.run(&add.replace("tier gold", "tier bronze")).await.stderr;
    assert!(weaker.contains("in place of gold") && weaker.contains("--accept"), "{weaker}");

    let ans = format!(
        "{{ tier = 'gold', logs = ['{}'], dns = '{}', trust_anchor = '${{file:zone.key}}' }}",
        log.url,
        knot.address()
    );
    let source =
        format!("{{ upstream = 'https://{HOST}:{}', ca_cert = 'ca.pem', ans = {ans} }}", site.port);
    shell.write("work/front.toml", format!("data_dir = 'front'\nagents.a.sources = [{source}]"));
    let send = "send -a desk --ca-cert ca.pem hello";
    assert!(shell.text(send).await.contains("hello"));
    assert!(
        shell.run(&format!("{send} --insecure")).await.stderr.contains("--insecure cannot be used")
    );
    let front = Served::start(shell, "serve --config front.toml").await;
    assert_eq!(text(&Http::new(&front.url).say("hello").await), "hello");
    front.stop().await;

    log.serve(log.badge(Entry { status: "REVOKED", ..good }, false));
    let refused = shell.run(send).await;
    assert!(refused.code != 0 && refused.stderr.contains("is REVOKED"), "{refused:?}");
    assert!(!refused.stderr.contains("--ca-cert"), "{refused:?}");
    let front = Served::start(shell, "serve --config front.toml").await;
    front.logged("is REVOKED").await;
    assert_eq!(state(&Http::new(&front.url).say("hello").await), "FAILED");
}

/// Writes a CA as `partners.pem`, and for each of `names` a certificate of ANS with its key.
fn identity_certificates<const N: usize>(shell: &Shell, names: [&str; N]) -> [Vec<u8>; N] {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, "partners");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    shell.write("work/partners.pem", ca.pem());
    names.map(|name| {
        let (mut own, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        own.subject_alt_names
            .push(SanType::URI(format!("ans://v1.0.0.{name}.signed.test").try_into().unwrap()));
        let own = own.signed_by(&key, &ca).unwrap();
        shell.write(&format!("work/{name}.pem"), own.pem() + &key.serialize_pem());
        own.der().to_vec()
    })
}

#[tokio::test]
async fn a_caller_reaches_gold_by_its_badge_or_by_a_staple_that_is_its_own_and_in_date() {
    let (log, site) = (Log::start().await, Site::start().await);
    let (shell, names) = (&site.shell, ["badged", "stapled", "unlisted"]);
    let certificates = identity_certificates(shell, names);
    let tlsa = |at: usize| {
        format!(
            "_ans-identity._tls.{} TLSA 3 0 1 {}\n",
            names[at],
            hex::encode(Sha256::digest(&certificates[at]))
        )
    };
    let badge = format!(
        "_ans-badge.badged TXT \"v=ans-badge1; version=v1.0.0; url={}\"\n",
        log.badge_url()
    );
    let knot = site.publish(&[tlsa(0), tlsa(1), badge].concat()).await;
    let own = Shell::new();
    issue(&own, "ca", &["127.0.0.1"]);
    let config = format!(
        "tls = {{ cert = 'cert.pem', key = 'key.pem', client_ca = '{0}/partners.pem' }}
        auth.ans = {{ tier = 'gold', logs = ['{1}'], dns = '{2}', trust_anchor = '${{file:{0}/zone.key}}' }}
        agents.a.sources = [{{ exec = ['printenv', 'DUTA_CALLER'] }}]",
        shell.path("work").display(),
        log.url,
        knot.address(),
    );
    let served = Served::config(&own, &config).await;
    let send = async |name: &str, staple: Option<[Vec<u8>; 2]>| {
        let headers =
            ["X-SCITT-Receipt", "X-ANS-Status-Token"].into_iter().zip(staple.into_iter().flatten());
        let headers =
            headers.map(|(name, it)| format!("--svc-param {name}:{} ", BASE64_STANDARD.encode(it)));
        let (url, ca) = (&served.url, own.path("work/ca.pem"));
        let line = format!(
            "send -a {url} --ca-cert {} --client-cert {name}.pem {} hi",
            ca.display(),
            String::from_iter(headers)
        );
        let ran = shell.run(&line).await;
        ran.stdout + &ran.stderr
    };
    log.serve(log.badge(
        Entry { host: "badged.signed.test", certificate: &certificates[0], status: "ACTIVE" },
        true,
    ));
    let good =
        Entry { host: "stapled.signed.test", certificate: &certificates[1], status: "ACTIVE" };
    let mut forged = log.staple(good, 3600);
    *forged[1].last_mut().unwrap() ^= 1;
    for (name, staple, wanted) in [
        ("badged", None, "x509#badged.signed.test"),
        ("unlisted", None, "only the bronze tier"),
        ("stapled", None, "only the silver tier"),
        ("stapled", Some(log.staple(good, 3600)), "x509#stapled.signed.test"),
        ("stapled", Some(log.staple(good, -60)), "only the silver tier"),
        ("stapled", Some(Log::start().await.staple(good, 3600)), "only the silver tier"),
        ("stapled", Some(forged), "not signed by its log"),
        ("stapled", Some(log.staple(Entry { status: "REVOKED", ..good }, 3600)), "is REVOKED"),
    ] {
        if let Some([receipt, token]) = &staple {
            shell.write("work/receipt", receipt);
            shell.write("work/token", token);
            let peer = neighbour(shell, &["staple", &log.root_key, "receipt", "token"]).await;
            assert_eq!(peer.is_ok(), wanted.starts_with("x509"), "{wanted}: {peer:?}");
        }
        let said = send(name, staple).await;
        assert!(said.contains(wanted), "{wanted}: {said}");
    }
    let replayed = send("badged", Some(log.staple(good, 3600))).await;
    assert!(replayed.contains("has another certificate"), "{replayed}");
}
