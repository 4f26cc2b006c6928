//! Microsoft Graph for a thousand partners, each with a secret of its own, and for one.
//!
//! A call names its partner's mailbox, and the mock API refuses it without that partner's secret.

use std::time::{Duration, Instant};

use crate::Bench;
use crate::document::Document;
use crate::figures::{Figures, heading, interleave};
use crate::load::{Length, Load, Request};
use crate::mock::graph::{PAGE_ROWS, secret_of};
use crate::race::{Runner, race};
use crate::score::Target::{AtLeast, AtMost};
use crate::server::Server;

const MANY: usize = 1000;
const STARTS: usize = 5;

const SELECTORS: &str = "\
exclude = ['path:/admin/**']
[agents.api.skills.'tag:users.* method:GET']
scopes = ['read']
[agents.api.skills.'method:DELETE']
scopes = ['delete']
";

const SHAPING: &str = "\
[agents.api.skills.'users.ListMessages']
set = { user-id = 'caller.subject' }
hide = ['from.emailAddress.address']
fields = ['id', 'subject', 'from']
";

pub(super) fn measure(bench: &Bench) -> anyhow::Result<()> {
    starts(bench)?;
    let one = serve(bench, 1, "")?;
    calls(bench, &one)?;
    shaping(bench, &one)
}

fn starts(bench: &Bench) -> anyhow::Result<()> {
    let sizes = [1, MANY];
    let rounds = bench.settings.rounds.get().min(STARTS);
    let times = interleave(rounds, &sizes, |&partners| until_first_answer(bench, partners))?;
    let [one, many] = [0, 1].map(|at| Figures::millis(&times[at]));
    heading(
        "Starting with Microsoft Graph",
        &["Partners", "ms to the first answer, median (range)"],
    );
    println!("| 1 | {one} |\n| 1,000 | {many} |");
    bench.scores.judge("1,000 partners: seconds to start", many.median() / 1e3, AtMost(5.0));
    Ok(())
}

fn until_first_answer(bench: &Bench, partners: usize) -> anyhow::Result<Duration> {
    let call = &get_message(partners).into();
    let (server, ready) = (serve(bench, partners, "")?, Instant::now());
    Load { call, connections: 1, length: Length::Calls(1) }.run(server.address)?;
    Ok(server.start_up + ready.elapsed())
}

fn calls(bench: &Bench, one: &Server) -> anyhow::Result<()> {
    let Bench { settings, scores, .. } = bench;
    let (many, connections) = (serve(bench, MANY, "")?, settings.connections);
    // Every partner is checked once, however few calls a turn has time for.
    let call = get_message(MANY).into();
    Load { call: &call, connections, length: Length::Calls(MANY) }.run(many.address)?;
    let runners = [
        Runner::new("Duta, with one partner", one, get_message(1).into()),
        Runner::new("Duta, with 1,000 partners", &many, call),
    ];
    let [one, many] = race(bench, "A call of Microsoft Graph", connections, runners)?;
    let cpu = many.cpu_micros() / one.cpu_micros();
    scores.judge("1,000 partners: CPU ÷ that with one", cpu, AtMost(1.15));
    scores.judge("1,000 partners: rate ÷ that with one", many.rate() / one.rate(), AtLeast(0.85));
    Ok(())
}

fn shaping(bench: &Bench, plain: &Server) -> anyhow::Result<()> {
    let shaped = serve(bench, 1, SHAPING)?;
    let page = |input: &str| {
        let call = format!(r#"{{"data":{{"skill":"users.ListMessages","input":{{{input}}}}}}}"#);
        Request::send("/api", &call).with([sign_in(0)]).expecting(r#""subject":"p@""#, PAGE_ROWS)
    };
    let whole = page(&format!(r#""user-id":"{}","$search":"p@""#, name(0)));
    let picked = page(r#""$search":"p@""#).expecting(r#""name":"Depot""#, PAGE_ROWS);
    let (hidden, unpicked) = ("example.com", "Changi");
    let runners = [
        Runner::new("Duta", plain, whole.expecting(hidden, PAGE_ROWS).into()),
        Runner::new(
            "Duta, with `set`, `hide` and `fields`",
            &shaped,
            picked.without(hidden).without(unpicked).into(),
        ),
    ];
    let title = format!("A page of {PAGE_ROWS} rows");
    race(bench, &title, bench.settings.connections, runners).map(drop)
}

/// Starts Duta with two files for each partner: its key, and its secret at the API.
fn serve(bench: &Bench, partners: usize, tables: &str) -> anyhow::Result<Server> {
    let directory = bench.directory()?;
    let secrets = directory.path().join("secrets");
    std::fs::create_dir(&secrets)?;
    let (mut keys, mut callers) = (String::new(), String::new());
    for partner in 0..partners {
        let name = name(partner);
        std::fs::write(secrets.join(format!("{name}.key")), key(partner))?;
        std::fs::write(secrets.join(&name), secret_of(&name))?;
        keys += &format!(
            "{{ caller = '{name}', key = '${{file:secrets/{name}.key}}', scopes = ['read'] }},\n"
        );
        callers +=
            &format!("callers.{name}.headers.Authorization = 'Bearer ${{file:secrets/{name}}}'\n");
    }
    let agent = bench.agent_of(Document::Graph)?;
    bench.duta_in(
        directory,
        &format!("auth.api_keys = [{keys}]\n{agent}{callers}{SELECTORS}{tables}"),
    )
}

/// Calls in which the partners take turns.
fn get_message(partners: usize) -> Request {
    let call = |partner| {
        let input = format!(r#"{{"user-id":"{}","message-id":"p@"}}"#, name(partner));
        format!(r#"{{"data":{{"skill":"users.GetMessages","input":{input}}}}}"#)
    };
    Request::sends("/api", (0..partners).map(call))
        .with((0..partners).map(sign_in))
        .expecting(r#""id":"p@""#, 1)
}

fn name(partner: usize) -> String {
    format!("partner{partner:04}")
}

fn key(partner: usize) -> String {
    format!("0123456789abcdef0123456789ab{partner:04}")
}

fn sign_in(partner: usize) -> String {
    format!("x-api-key: {}", key(partner))
}
