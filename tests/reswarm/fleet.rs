//! `worker` and `analyze --fleet`, against Temporal's development server.

use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use fixtures::fleet::{Running, Temporal, contents, free_port, until};
use fixtures::model::{Format, ScriptedModel};
use fixtures::{Target, lookalikes};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Home, assert_has, assert_lacks, ledger, text, tour};
use crate::triage_agents::idle;

struct Site {
    home: Home,
    temporal: Temporal,
}

impl Site {
    fn new() -> Self {
        let home = Home::new();
        Self { temporal: Temporal::start(&home.path("temporal")), home }
    }

    fn command(&self, name: &str, flags: &[&str]) -> Command {
        let mut command = self.home.command();
        command.args([name, "--fleet", &self.temporal.address, "--artifacts", "shared földer"]).args(flags);
        command
    }

    fn worker(&self, flags: &[&str]) -> Running {
        Running::worker(&mut self.command("worker", flags))
    }

    fn analyze(&self, flags: &[&str]) -> Output {
        self.command("analyze", flags).output().unwrap()
    }

    /// Puts so many different programs in `inbox`.
    fn fill(&self, count: u8) {
        let program = std::fs::read(ledger(Target::Gcc).stripped).unwrap();
        (0..count).for_each(|it| {
            drop(self.home.write(format!("inbox/ledger-{it}"), [&program[..], &[it]].concat()))
        });
    }

    fn workflows(&self) -> Vec<Value> {
        serde_json::from_value(self.temporal.workflow(&["list"])).unwrap()
    }
}

fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)))
}

/// It never answers, so a sample stays with its worker.
fn silent_model() -> ScriptedModel {
    ScriptedModel::start(Format::Chat, |_| {
        loop {
            std::thread::park();
        }
    })
}

#[test]
fn each_sample_gets_the_local_report_though_a_worker_and_the_server_die() {
    let mut site = Site::new();
    site.fill(8);
    let home = &site.home;
    for (number, lookalike) in lookalikes::ALL.iter().enumerate().step_by(2) {
        home.write(
            format!("inbox/look \"é\" {number}"),
            std::fs::read(lookalike.make(&home.path(number.to_string()))).unwrap(),
        );
    }
    home.write("inbox/deep/the same again", std::fs::read(home.path("inbox/look \"é\" 4")).unwrap());
    home.write("inbox/notes.txt", "no program");
    home.write("inbox/empty", "");
    fixtures::run(
        Command::new("zip")
            .args(["-qj", "inbox/both.zip", "inbox/ledger-0"])
            .arg(tour(Target::Mingw).stripped)
            .current_dir(home.path("")),
    );
    home.write("own.yar", "rule stage { strings: $a = \"lookalike\" condition: $a }");
    let flags = |folder| ["inbox", "--yara", "own.yar", "-o", folder];
    assert_eq!(home.command().arg("analyze").args(flags("local")).output().unwrap().status.code(), Some(1));

    let mut workers =
        vec![site.worker(&["--jobs", "1"]), site.worker(&["--jobs", "1"]), site.worker(&["--jobs", "1"])];
    let mut submitter = Running::start(site.command("analyze", &flags("fleet")).args([
        "--heartbeat-timeout",
        "6",
        "--attempts",
        "5",
    ]));
    let finished = || contents(&site.home.path("shared földer/reports")).len();
    workers[0].until(|it| it.said().lines().last().is_some_and(|it| it.contains("started")));
    workers.remove(0);
    until(|| finished() >= 3);
    site.temporal.restart();
    assert_eq!(submitter.wait().code(), Some(1), "{}", submitter.said());

    let [local, fleet] = ["local", "fleet"].map(|it| contents(&site.home.path(it)));
    assert_eq!(Vec::from_iter(fleet.keys()), Vec::from_iter(local.keys()), "{}", submitter.said());
    assert_eq!(local.len(), 20 * 4 + 1);
    // STIX has the time in it.
    for (name, bytes) in local.iter().filter(|it| !it.0.ends_with("report.stix.json")) {
        assert_eq!(text(&fleet[name]), text(bytes), "{}", name.display());
    }
    assert_eq!(finished(), 19, "equal files share one");
    let workflows = site.workflows();
    let history = site.temporal.workflow(&[
        "show",
        "--workflow-id",
        workflows[0]["execution"]["workflowId"].as_str().unwrap(),
    ]);
    assert!(history.to_string().len() < 8000, "the history holds only hashes: {history}");

    assert!(workers.iter_mut().all(|it| it.terminate().success()));
    let again = site.analyze(&flags("again"));
    assert_lacks(text(&again.stderr), &["Waiting"]);
    assert_eq!(contents(&site.home.path("again")).len(), local.len(), "a repeat needs no worker");
    assert_eq!(site.workflows().len(), workflows.len());
}

#[test]
fn the_submitter_can_leave_cancel_and_come_back() {
    let (site, model) = (Site::new(), silent_model());
    site.fill(2);
    assert_eq!(
        json(&site.analyze(&["inbox", "--source", "--detach", "--json"])),
        json!({ "submitted": 2, "finished": 0 })
    );
    let mut worker = site.worker(&[&model.flags()[..], &["--jobs", "1"]].concat());
    assert!(site.analyze(&["inbox", "--source", "-o", "out"]).status.success());
    assert_has(
        &std::fs::read_to_string(site.home.path("out/ledger-1/source.c")).unwrap(),
        &["int32_t main("],
    );
    assert_eq!((site.workflows().len(), model.asked().len()), (2, 0));

    let wrong = site.analyze(&["inbox/ledger-0", "--model", "ollama/other"]);
    assert_has(
        text(&wrong.stderr),
        &["is to be read by ollama/other, and its worker has", "the same --model"],
    );
    let capped = site.analyze(&["inbox/ledger-0", "--model", "ollama/other", "--max-cost", "1"]);
    assert_has(text(&capped.stderr), &["give it to the workers"]);

    assert!(worker.terminate().success());
    let mut waiting = Running::start(&mut site.command("analyze", &["inbox"]));
    waiting.until(|it| it.said().contains("Waiting"));
    assert_eq!(json(&site.analyze(&["inbox", "--cancel", "--json"]))["cancelled"], 2);
    let _worker = site.worker(&[]);
    assert_eq!(waiting.wait().code(), Some(1));
    until(|| waiting.said().contains("inbox/ledger-1: its workflow was cancelled"));
}

#[test]
fn a_cancelled_sample_frees_its_worker() {
    let site = Site::new();
    let model = ScriptedModel::start(Format::Chat, |_| {
        fixtures::model::Move::Fail(429, "retry-after: 5\r\n", "busy".into())
    });
    site.fill(1);
    let (mut worker, flags) = (site.worker(&model.flags()), ["inbox", model.flags()[0], model.flags()[1]]);
    site.analyze(&[&flags[..], &["--detach"]].concat());
    until(|| !model.asked().is_empty());
    site.analyze(&[&flags[..], &["--cancel"]].concat());
    worker.until(|it| it.said().contains("cancelled after"));
    assert!(worker.terminate().success() && contents(&site.home.path("shared földer/reports")).is_empty());
}

#[test]
fn a_sample_that_keeps_killing_its_worker_is_a_failed_row() {
    let (site, model) = (Site::new(), silent_model());
    site.fill(1);
    let hash = hex::encode(Sha256::digest(std::fs::read(site.home.path("inbox/ledger-0")).unwrap()));
    let flags = [
        "inbox",
        "-o",
        "out",
        "--attempts",
        "2",
        "--heartbeat-timeout",
        "3",
        model.flags()[0],
        model.flags()[1],
    ];
    let mut submitter = Running::start(&mut site.command("analyze", &flags));
    for attempt in 1..=2 {
        site.worker(&model.flags())
            .until(|it| it.said().contains(&format!("{hash} started, attempt {attempt}")));
    }
    let last = site.worker(&model.flags());
    assert_eq!(submitter.wait().code(), Some(1));
    assert_lacks(&last.said(), &["started"]);
    assert_has(
        &std::fs::read_to_string(site.home.path("out/summary.csv")).unwrap(),
        &["\"error\"", "ledger-0: its worker died"],
    );
    assert_eq!(
        std::fs::read_dir(site.home.path("home/cache/fleet")).unwrap().count(),
        2,
        "its lock and its folder"
    );
}

#[test]
fn a_worker_holds_all_its_samples_to_one_limit_on_calls() {
    let (site, counts) = (Site::new(), Arc::<[AtomicUsize; 2]>::default());
    let shared = counts.clone();
    let model = ScriptedModel::start(Format::Chat, move |asked| {
        shared[1].fetch_max(shared[0].fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(300));
        shared[0].fetch_sub(1, SeqCst);
        idle(asked)
    });
    site.fill(4);
    let _worker = site.worker(&[&model.flags()[..], &["--jobs", "4", "--max-model-calls", "1"]].concat());
    let output = site.analyze(&["inbox", "--json", model.flags()[0], model.flags()[1]]);
    let turns = text(&output.stdout)
        .lines()
        .map(|it| serde_json::from_str::<Value>(it).unwrap()["usage"]["turns"].as_u64().unwrap());
    assert_eq!((turns.filter(|it| *it > 0).count(), counts[1].load(SeqCst)), (4, 1));
}

#[test]
fn tls_and_an_api_key_reach_the_service() {
    let (site, port) = (Site::new(), free_port().to_string());
    site.fill(1);
    let certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
        -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem";
    fixtures::run(Command::new("openssl").args(certify.split(' ')).current_dir(site.home.path("")));
    let mut proxy = Command::new(fixtures::python_tool("python"));
    proxy.arg(fixtures::root().join("tests/tls_proxy.py")).args([
        &port,
        &site.temporal.address,
        "cert.pem",
        "key.pem",
    ]);
    let mut proxy = Running::start(proxy.current_dir(site.home.path("")));
    proxy.until(|it| it.said().contains("listening"));
    let command = |arguments: &[&str]| {
        let mut command = site.home.command();
        command
            .args(arguments)
            .args(["--fleet", &format!("127.0.0.1:{port}"), "--artifacts", "shared"])
            .env("TEMPORAL_API_KEY", "key-1234");
        command
    };
    let untrusted = command(&["analyze", "inbox"]).output().unwrap();
    assert_has(text(&untrusted.stderr), &["cannot use Temporal at", "certificate"]);
    let trust = [("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "cert.pem")];
    let worker = Running::worker(command(&["worker"]).envs(trust));
    assert_has(&fixtures::run(command(&["analyze", "inbox"]).envs(trust)), &["nothing_found"]);
    assert_has(&proxy.said(), &["authorization: Bearer key-1234"]);
    assert_lacks(
        &(proxy.said() + &worker.said().replace("key-1234", "authorization: None")),
        &["authorization: None"],
    );
}

#[test]
fn a_wrong_address_or_store_fails_at_once_with_its_cause() {
    let (home, file) = (Home::new(), ledger(Target::Gcc).stripped);
    // It is ours, and hangs up on whoever comes.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    home.write("a file", "");
    for (artifacts, cause) in [
        ("shared", "cannot use Temporal at 127.0.0.1"),
        ("a file", "cannot use the artifacts at a file"),
        ("ftp://shared", "neither a folder nor s3://"),
    ] {
        let output = home.run("analyze", &file, &["--fleet", &address, "--artifacts", artifacts]);
        assert_has(text(&output.stderr), &[cause]);
        assert_eq!(output.status.code(), Some(1));
    }
    assert_eq!(home.run("analyze", &file, &["--fleet", &address]).status.code(), Some(2));
}

/// An empty bucket that takes longer to accept a sample than its client's own limit of 30 s. Returns its URL.
fn slow_bucket() -> String {
    use std::io::{BufRead, BufReader, Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = |mut stream: std::net::TcpStream| {
        let mut reader = BufReader::new(stream.try_clone().unwrap());
        let head =
            Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
        let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        reader.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
        let (status, body) = match &head[0] {
            line if line.contains("list-type") => (200, "<ListBucketResult></ListBucketResult>"),
            line if line.starts_with("PUT") => (200, ""),
            _ => (404, ""),
        };
        if head[0].starts_with("PUT") && head[0].contains("/samples/") {
            std::thread::sleep(Duration::from_secs(32));
        }
        let headers = format!("etag: \"1\"\r\nconnection: close\r\ncontent-length: {}", body.len());
        write!(stream, "HTTP/1.1 {status} Status\r\n{headers}\r\n\r\n{body}").ok();
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || answer(it))))
    });
    url
}

#[test]
fn a_sample_reaches_s3_over_a_slow_line() {
    let site = Site::new();
    site.fill(1);
    let mut command = site.home.command();
    command.args([
        "analyze",
        "inbox",
        "--detach",
        "--fleet",
        &site.temporal.address,
        "--artifacts",
        "s3://bucket/lab",
    ]);
    command.env("AWS_ENDPOINT", slow_bucket()).env("AWS_ALLOW_HTTP", "true");
    fixtures::run(command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]));
    assert_eq!(site.workflows().len(), 1);
}
