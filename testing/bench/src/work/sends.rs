//! Sends to an echo agent, beside the official SDK and the floor.

use crate::Bench;
use crate::load::{Call, Length, Load, Request};
use crate::peer::SDK;
use crate::race::{Runner, race};
use crate::score::Target::{AtLeast, AtMost};
use crate::server::{ECHO, Server};

const KEY: &str = "0123456789abcdef0123456789abcdef";

pub(super) fn in_json(bench: &Bench) -> anyhow::Result<()> {
    let Bench { settings, mocks, scores, .. } = bench;
    let ([_, stock], echo) = (bench.stocks()?, || Call::from(Request::echo()));
    let keys = format!("auth.api_keys = [{{ caller = 'acme', key = '{KEY}' }}]");
    let duta = bench.duta_on(stock, "")?;
    let (keyed, issued) =
        (bench.duta_on(stock, &keys)?, bench.duta_on(stock, &mocks.issuer.config())?);
    // Filled with its own work, so that it holds a claim for each task.
    let effects = bench.duta(&format!("{ECHO}agents.echo.skills.echo.read_only = false"))?;
    let effects = filled(bench, effects, &echo())?;
    let (sdk, floor) = (filled(bench, bench.peer(&["sdk"])?, &echo())?, bench.peer(&["floor"])?);

    let with = |header: String| Request::echo().with([header]).into();
    let token = mocks.issuer.token();
    let runners = [
        Runner::new("The floor", &floor, Request::floor().into()),
        Runner::new("Duta, with effects", &effects, echo()),
        Runner::new("SDK, JSON-RPC", &sdk, echo()),
        Runner::new("Duta, JSON-RPC", &duta, echo()),
        Runner::new("Duta, with an API key", &keyed, with(format!("x-api-key: {KEY}"))),
        Runner::new("Duta, with a JWT", &issued, with(format!("authorization: Bearer {token}"))),
        Runner::new("SDK, HTTP+JSON", &sdk, Request::echo_by_rest().into()),
        Runner::new("Duta, HTTP+JSON", &duta, Request::echo_by_rest().into()),
    ];
    let [floor, effects, sdk, duta, keyed, issued, sdk_rest, rest] =
        race(bench, "Blocking sends", settings.connections, runners)?;

    scores.compare("JSON-RPC", duta.rate(), (SDK, sdk.rate()), Some(2.0));
    scores.judge("JSON-RPC: CPU ÷ the floor", duta.cpu_micros() / floor.cpu_micros(), AtMost(2.5));
    scores.compare("HTTP+JSON", rest.rate(), (SDK, sdk_rest.rate()), Some(2.0));
    scores.compare("With effects", effects.rate(), (SDK, sdk.rate()), Some(1.0));
    scores.judge("With an API key: rate ÷ no sign-in", keyed.rate() / duta.rate(), AtLeast(0.85));
    scores.judge("With a JWT: rate ÷ no sign-in", issued.rate() / duta.rate(), AtLeast(0.85));
    Ok(())
}

pub(super) fn in_grpc(bench: &Bench) -> anyhow::Result<()> {
    let call = |text| Call::Grpc { method: "SendMessage", text };
    let duta = bench.duta_on(&bench.stocks()?[1], "")?;
    let sdk = filled(bench, bench.peer(&["sdk", "--grpc"])?, &call("hello @"))?;
    let floor = bench.peer(&["floor", "--grpc"])?;
    let runners = [
        Runner::new("The floor, gRPC", &floor, call("hello")),
        Runner::new("SDK, gRPC", &sdk, call("hello @")),
        Runner::new("Duta, gRPC", &duta, call("hello @")),
    ];
    let [_, sdk, duta] =
        race(bench, "Blocking sends by gRPC", bench.settings.connections, runners)?;
    bench.scores.compare("gRPC", duta.rate(), (SDK, sdk.rate()), Some(1.2));
    Ok(())
}

pub(super) fn streamed(bench: &Bench) -> anyhow::Result<()> {
    let grpc = || Call::Grpc { method: "SendStreamingMessage", text: "hello @" };
    let (duta, sdk) = (bench.duta(ECHO)?, bench.peer(&["sdk", "--streams"])?);
    let sdk_grpc = bench.peer(&["sdk", "--streams", "--grpc"])?;
    let runners = [
        Runner::new("SDK, JSON-RPC", &sdk, Request::echo_streamed().into()),
        Runner::new("Duta, JSON-RPC", &duta, Request::echo_streamed().into()),
        Runner::new("SDK, gRPC", &sdk_grpc, grpc()),
        Runner::new("Duta, gRPC", &duta, grpc()),
    ];
    let [sdk, duta, sdk_grpc, grpc] =
        race(bench, "Streamed sends", bench.settings.connections, runners)?;
    bench.scores.compare("JSON-RPC, streamed", duta.rate(), (SDK, sdk.rate()), None);
    bench.scores.compare("gRPC, streamed", grpc.rate(), (SDK, sdk_grpc.rate()), None);
    Ok(())
}

fn filled(Bench { settings, .. }: &Bench, server: Server, call: &Call) -> anyhow::Result<Server> {
    let (connections, length) = (settings.connections, Length::Calls(settings.stored.get()));
    Load { call, connections, length }.run(server.address).map(|_| server)
}
