//! The server: what a cached call costs beside a ping, and a long run with many clients.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fixtures::served::{Served, message};
use fixtures::{Subject, Target, soak};
use serde_json::json;

use crate::tools::Reswarm;
use crate::{heading, row};

const CALLS: usize = 2000;
const SOAK: Duration = Duration::from_secs(600);

fn serve(reswarm: &Reswarm) -> Command {
    reswarm.command("serve", "--profile=default".as_ref(), &[])
}

fn over_http(reswarm: &Reswarm) -> Served {
    Served::start(serve(reswarm).args(["--http", "127.0.0.1:0"]))
}

/// The two kinds of request take turns, so that both meet the same machine.
fn compare(transport: &str, ask: &mut dyn FnMut(&str) -> String) {
    let lua = fixtures::build(Subject::Lua, Target::Gcc, "-O2");
    for function in ["main", "luaH_resize"] {
        let arguments =
            json!({ "binary": lua.stripped, "target": format!("{:#x}", lua.address_of(function)) });
        let requests = [
            message("ping", json!({})),
            message("tools/call", json!({ "name": "decompile", "arguments": arguments })),
        ];
        let answer = ask(&requests[1]);
        assert!(answer.contains(r"\n}"), "{answer}");
        let mut times = [Vec::new(), Vec::new()];
        for kind in (0..2 * CALLS).map(|it| it % 2) {
            let start = Instant::now();
            ask(&requests[kind]);
            times[kind].push(start.elapsed());
        }
        let [ping, call] = times.map(|mut all| all.select_nth_unstable(CALLS / 2).1.as_secs_f64() * 1e6);
        let label = format!("Lua's `{function}` ({} lines)", answer.matches("\\n").count());
        row([
            transport.into(),
            label,
            format!("{ping:.0} µs"),
            format!("{call:.0} µs"),
            format!("{:.1}", call / ping),
        ]);
    }
}

pub fn latency() {
    heading("A cached `decompile` beside a ping", &["Transport", "Function", "Ping", "Decompile", "Pings"]);
    let reswarm = Reswarm::new();
    let server = over_http(&reswarm);
    let mut connection = server.connect();
    compare("HTTP", &mut |request| connection.request("POST", "/mcp", request).body);

    let mut child =
        serve(&reswarm).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the server starts");
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let mut lines = BufReader::new(output).lines();
    let mut ask = move |request: &str| {
        input.write_all(format!("{request}\n").as_bytes()).expect("the server reads");
        lines.next().and_then(Result::ok).expect("the server answers")
    };
    let client = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } });
    ask(&message("initialize", client));
    compare("stdio", &mut ask);
    drop(ask);
    child.wait().expect("the server ends");
}

pub fn soak() {
    let (reswarm, folder) =
        (Reswarm::new(), tempfile::tempdir().expect("there is a folder for temporary files"));
    let start = Instant::now();
    let outcome = soak::run(folder.path(), || over_http(&reswarm), &|_| start.elapsed() < SOAK);
    outcome.tally.wrong.iter().take(10).for_each(|it| eprintln!("{it}"));
    heading(
        &format!("{} clients on {} programs", soak::CLIENTS, soak::PROGRAMS),
        &[
            "Calls",
            "Workers killed",
            "Calls that failed with them",
            "Wrong answers",
            "Comments acknowledged",
            "Lost",
        ],
    );
    let soak::Outcome { tally, kills, edits, lost, memory } = outcome;
    row([tally.calls, kills, tally.failed, tally.wrong.len(), edits, lost].map(|it| it.to_string()));
    heading("Its memory, as the mean of each fifth of the run", &["Of", "1", "2", "3", "4", "5"]);
    for (index, name) in ["The server", "Its workers"].into_iter().enumerate() {
        let mean = |part: &[[f64; 2]]| {
            format!("{:.0} MB", part.iter().map(|it| it[index]).sum::<f64>() / part.len() as f64)
        };
        row([name.into()].into_iter().chain(memory.chunks(memory.len().div_ceil(5)).map(mean)));
    }
}
