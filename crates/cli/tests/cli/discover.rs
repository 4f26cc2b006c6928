//! `duta dns-records` and `duta discover`, through a real DNS server.

mod ans;
mod catalog;
mod dan_adp;
mod knot;
mod log;

use serde_json::{Value, json};

use crate::call::shell::Shell;
use crate::harness::Served;
use crate::relay::Relay;
use crate::serve::admin::installed;
use crate::serve::tls::issue;
use knot::{Knot, Zone};

const HOSTS: &str = "signed.test. A 127.0.0.1\nagents.signed.test. A 127.0.0.1\n";
const AGENTS: &str = r#"
tls = { cert = "cert.pem", key = "key.pem" }
auth.public = true
root = "desk"
agents.desk = { name = 'Desk; "é"', sources = [{ echo = true }] }
agents.Back_Office.sources = [{ echo = true }]
"#;

/// A server at `agents.signed.test`.
struct Site {
    shell: Shell,
    port: u16,
    _server: (Served, Relay),
}

impl Site {
    async fn start() -> Self {
        let (shell, relay) = (Shell::new(), Relay::start().await);
        let port = relay.url.rsplit_once(':').unwrap().1.parse().unwrap();
        issue(&shell, "ca", &["agents.signed.test", "signed.test"]);
        let config = format!("public_url = 'https://agents.signed.test:{port}'{AGENTS}");
        let served = Served::config(&shell, &config).await;
        relay.lead_to(&served.url.replace("https", "http"));
        Self { shell, port, _server: (served, relay) }
    }

    async fn records(&self, flags: &str) -> String {
        self.shell.text(&format!("dns-records {flags}")).await
    }

    /// Serves `signed.test` with these `records`, and writes its keys to `zone.key`.
    async fn publish(&self, records: &str) -> Knot {
        let knot =
            Knot::start(&self.shell, &[Zone("signed.test.", true, &[HOSTS, records].concat())])
                .await;
        self.shell.write("work/zone.key", knot.ask(&self.shell, "keys", "signed.test.").await);
        knot
    }

    async fn discover(&self, knot: &Knot, domain: &str, flags: &str) -> Value {
        let reach = format!("{} --egress-allow 127.0.0.1 --trust-anchor zone.key", knot.flags());
        let ran = self
            .shell
            .run(&format!("discover {domain}:{} {reach} {flags} -o json", self.port))
            .await;
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
    }
}

/// What the program in `testing/interop/neighbours` prints, or else its error.
async fn neighbour(shell: &Shell, arguments: &[&str]) -> Result<String, String> {
    let mut command =
        tokio::process::Command::new(installed("neighbours", "debug/duta-neighbours"));
    let ran =
        command.args(arguments).current_dir(shell.path("work")).env_clear().output().await.unwrap();
    let [stdout, stderr] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if ran.status.success() { Ok(stdout) } else { Err(stderr) }
}

/// A [`Site`], and the records that publish it under `signed.test`, which is
/// signed, under `plain.test`, which is not, and under `bogus.test`, which should be.
struct World {
    shell: Shell,
    knot: Knot,
    port: u16,
    _server: (Served, Relay),
}

impl World {
    /// `broken.test` has the records that `broken` makes of the server's URL.
    async fn start(broken: impl FnOnce(&str) -> String) -> Self {
        let Site { shell, port, _server } = Site::start().await;
        let url = format!("https://agents.signed.test:{port}");

        let first = Knot::start(&shell, &[Zone("signed.test.", true, HOSTS)]).await;
        let records = async |domain: &str| {
            shell
                .text(&format!(
                    "dns-records --domain {domain} --endpoint-key --digest {}",
                    first.flags()
                ))
                .await
        };
        let (signed, plain, bogus) = (
            records("signed.test").await,
            records("plain.test").await,
            records("bogus.test").await,
        );
        let signer = first.ask(&shell, "ds", "signed.test.").await;
        first.stop().await;
        let delegations =
            ["signed", "plain", "bogus"].map(|it| format!("{it}.test. NS ns.invalid.\n")).concat();
        let root = [delegations, signer.replace("signed", "bogus"), signer].concat();
        let zones = [
            Zone(".", true, &root),
            Zone("signed.test.", true, &(signed + HOSTS)),
            Zone("plain.test.", false, &plain),
            Zone("bogus.test.", false, &bogus),
            Zone("broken.test.", false, &broken(&url)),
        ];
        let knot = Knot::start(&shell, &zones).await;
        shell.write("work/root.key", knot.ask(&shell, "keys", ".").await);
        shell.write(
            "work/zone.key",
            knot.ask(&shell, "keys", "signed.test.").await.replace(" IN ", " "),
        );
        Self { shell, knot, port, _server }
    }

    fn line(&self, domain: &str, flags: &str) -> String {
        format!("discover {domain}:{} {} {flags}", self.port, self.knot.flags())
    }

    /// The exit code and the report.
    async fn discover(&self, domain: &str, flags: &str) -> (i32, Value) {
        let ran = self.shell.run(&self.line(domain, &format!("{flags} -o json"))).await;
        (ran.code, serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")))
    }
}

/// Those fields of each entry of a list, a space apart.
fn rows(list: &Value, fields: &str) -> Vec<String> {
    let row = |entry: &Value| {
        Vec::from_iter(fields.split(' ').map(|it| entry[it].as_str().unwrap_or("-"))).join(" ")
    };
    list.as_array().unwrap().iter().map(row).collect()
}

#[tokio::test]
async fn the_printed_records_are_found_signed_and_unsigned_and_each_claim_is_only_what_was_verified()
 {
    let world = World::start(|_| String::new()).await;
    let fields = "method record dnssec digest keyProof signature";
    for anchor in ["root.key", "zone.key"] {
        let (code, found) = world
            .discover("signed.test", &format!("--egress-allow 127.0.0.1 --trust-anchor {anchor}"))
            .await;
        assert_eq!((code, &found["problems"]), (0, &json!([])), "{anchor}: {found}");
        let wanted = [
            &format!(
                "well-known https://signed.test:{}/.well-known/agent-card.json absent absent absent verified",
                world.port
            ),
            "dns-aid back-office.signed.test secure verified absent verified",
            "dns-aid desk.signed.test secure verified absent verified",
            "aid _agent.signed.test secure absent bound verified",
            "ai-catalog urn:air:agents.signed.test:agent:Back_Office absent absent absent verified",
            "ai-catalog urn:air:agents.signed.test:agent:desk absent absent absent verified",
        ];
        assert_eq!(rows(&found["agents"], fields), wanted);
        let card = format!(
            "https://agents.signed.test:{}/Back_Office/.well-known/agent-card.json",
            world.port
        );
        assert_eq!(found["agents"][1]["cardUrl"], card);
    }
    let allowed = "--egress-allow 127.0.0.1";
    let anchored = format!("{allowed} --trust-anchor root.key");
    let (_, plain) = world.discover("plain.test", &anchored).await;
    assert_eq!(
        rows(&plain["agents"], "dnssec keyProof"),
        ["insecure absent", "insecure absent", "insecure unbound"]
    );
    // The real root's keys are not this server's.
    let (_, unanchored) = world.discover("signed.test", allowed).await;
    assert_eq!(rows(&unanchored["agents"], "dnssec")[1..4], ["unchecked"; 3]);

    let (code, bogus) = world.discover("bogus.test", &anchored).await;
    assert_eq!((code, &bogus["agents"]), (1, &json!([])));
    assert!(
        rows(&bogus["problems"], "record message")
            .iter()
            .any(|it| it.starts_with("_agent.bogus.test it has no DNSSEC")),
        "{bogus}"
    );
}

#[tokio::test]
async fn the_packages_of_both_drafts_read_the_printed_records_and_accept_the_digest_and_the_key_proof()
 {
    let world = World::start(|_| String::new()).await;
    for (domain, is_bound) in [("signed.test", true), ("plain.test", false)] {
        let read: Value =
            serde_json::from_str(&world.knot.ask(&world.shell, "agents", domain).await).unwrap();
        let wanted = ["back-office agents.signed.test a2a", "desk agents.signed.test a2a"];
        assert_eq!(rows(&read["dns-aid"], "name target_host bap"), wanted);
        assert!(
            read["dns-aid"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["port"] == world.port && it["cap_sha256_verified"] == true),
            "{read}"
        );
        let (aid, card) = (&read["aid"], &read["dns-aid"][1]["cap_uri"]);
        assert_eq!(
            [&aid["uri"], &aid["proto"], &aid["desc"]],
            [card, &json!("a2a"), &json!("Desk  \"é\"")]
        );
        assert_eq!(
            (aid["pka"].is_string(), &aid["domain_bound"]),
            (true, &json!(is_bound)),
            "{aid}"
        );
    }
}

#[tokio::test]
async fn a_private_address_from_a_record_is_not_dialled_and_a_found_agent_becomes_a_contact() {
    let world = World::start(|_| String::new()).await;
    let (code, guarded) = world.discover("plain.test", "").await;
    assert_eq!(
        rows(&guarded["agents"], "method name digest signature"),
        ["dns-aid - unchecked unchecked"; 2]
    );
    let problems = rows(&guarded["problems"], "message");
    assert!(code == 1 && problems.iter().any(|it| it.ends_with("--egress-allow")));
    assert_eq!(
        problems.iter().filter(|it| it.contains("not a public address")).count(),
        3,
        "{problems:?}"
    );

    let keep = world.line("plain.test", "--egress-allow 127.0.0.1 --contact desk");
    assert!(world.shell.run(&keep).await.stderr.contains("--pick: back-office.plain.test"));
    let text = world.shell.text(&format!("{keep} --pick desk.plain.test")).await;
    assert!(text.contains("Found by: dns-aid, at desk.plain.test"), "{text}");
    let contact = &world.shell.json("contact list").await["contacts"][0];
    assert_eq!(contact["url"], format!("https://agents.signed.test:{}", world.port));
    assert!(text.contains(contact["key"].as_str().unwrap()));
    assert_eq!(world.shell.run(&format!("{keep} --pick desk.plain.test")).await.code, 2);
}

#[tokio::test]
async fn records_that_conflict_or_are_malformed_are_reported_by_name_and_give_no_agent() {
    let world = World::start(|url| {
        let card = format!("{url}/.well-known/agent-card.json");
        let service = format!("SVCB 1 agents.signed.test. alpn=a2a key65400=\"{card}\"");
        format!(
            r#"_index._agents TXT "agents=good:a2a,lost:a2a,loop:a2a,both:a2a,pinned:a2a,needy:a2a,tool:mcp,\027[2J"
            good SVCB 1 agents.signed.test. alpn=a2a key65409=".."
            good SVCB 2 agents.signed.test. alpn=a2a key65400="{card}"
            good SVCB 3 agents.signed.test. alpn=a2a key65400="{card}?unneeded"
            loop SVCB 0 loop.broken.test.
            both SVCB 0 good.broken.test.
            both {service}
            pinned {service} key65401="AAAA"
            needy {service} mandatory=key65500 key65500="x"
            _agent TXT "v=aid2;p=a2a;u={card}"
            _agent TXT "v=aid2;p=a2a;u={url}"
            _agent TXT "v=aid2;p=a2a"
            _agent.keyed TXT "v=aid2;p=a2a;u={card};k=JrQLj5P_89iXES9-vFgrIy29clF9CC_oPPsw3c5D0bs""#
        )
    })
    .await;
    let (_, found) = world.discover("broken.test", "--egress-allow 127.0.0.1").await;
    assert_eq!(rows(&found["agents"], "record"), ["good.broken.test"]);
    let (code, keyed) = world.discover("keyed.broken.test", "--egress-allow 127.0.0.1").await;
    assert_eq!((code, &keyed["agents"]), (1, &json!([])));
    let problems =
        [rows(&found["problems"], "record message"), rows(&keyed["problems"], "record message")]
            .concat();
    for (name, why) in [
        ("_index._agents", "not NAME:PROTOCOL"),
        ("good", "no plain path"),
        ("lost", "no SVCB record"),
        ("loop", "circle"),
        ("both", "conflict"),
        ("pinned", "digest"),
        ("needy", "key65500"),
        ("_agent", "2 valid records"),
        ("_agent", "has no u"),
        ("_agent.keyed", "key proof failed"),
    ] {
        let is_it =
            |it: &String| it.starts_with(&format!("{name}.broken.test ")) && it.contains(why);
        assert!(problems.iter().any(is_it), "{name}: {problems:#?}");
    }
    assert!(!world.shell.run(&world.line("broken.test", "")).await.stdout.contains('\u{1b}'));
}

#[tokio::test]
async fn a_dns_server_that_never_answers_is_reported_and_an_agent_on_this_machine_needs_none() {
    let (shell, silent) = (Shell::new(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let dns = format!("--dns {}", silent.local_addr().unwrap());
    let ran = shell.run(&format!("discover silent.test {dns} --timeout 1s")).await;
    assert!(ran.code == 1 && ran.stdout.contains("the time ran out"), "{ran:?}");
    let served = Served::start(&shell, "serve --echo").await;
    let found = shell.json(&format!("discover {} {dns}", served.url)).await;
    assert_eq!(
        rows(&found["agents"], "method signature"),
        ["well-known verified", "ai-catalog verified"]
    );
}
