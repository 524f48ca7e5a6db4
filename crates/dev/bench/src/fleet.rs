//! Workers on Temporal beside a local run, all on this machine.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use fixtures::fleet::{Running, Temporal, contents, free_port, until};
use tempfile::TempDir;

use crate::tools::executable;
use crate::triage::{some, system_programs};
use crate::{heading, measure, row};

/// With a larger one, the time would be that of the last sample.
const MAX_BYTES: u64 = 2 << 20;

struct Site(TempDir);

impl Site {
    fn new(count: usize, max_bytes: u64) -> Self {
        let (site, mut programs) =
            (Self(tempfile::tempdir().expect("there is a folder for temporary files")), system_programs());
        programs.retain(|it| it.metadata().is_ok_and(|it| it.len() <= max_bytes));
        fs::create_dir(site.0.path().join("inbox")).expect("it is writable");
        for (number, program) in some(programs, count).iter().enumerate() {
            fs::copy(program, site.0.path().join(format!("inbox/{number}"))).expect("it can be copied");
        }
        site
    }

    /// `name` is that of its home, and of its reports' folder.
    fn reswarm(&self, name: &str, command: &str) -> Command {
        let mut reswarm = Command::new(executable());
        reswarm
            .env_clear()
            .env("RESWARM_HOME", format!("{name}-home"))
            .current_dir(self.0.path())
            .arg(command);
        if command == "analyze" {
            reswarm.args(["inbox", "-o", name])
        } else {
            reswarm.args(["--jobs", "1"])
        };
        reswarm
    }

    /// How many of the local run's reports another run has, byte for byte.
    fn equal(&self, name: &str) -> String {
        let [local, other] = ["local", name].map(|it| contents(&self.0.path().join(it)));
        let reports = Vec::from_iter(local.iter().filter(|it| it.0.ends_with("report.json")));
        format!("{} of {}", reports.iter().filter(|it| other.get(it.0) == Some(it.1)).count(), reports.len())
    }
}

pub fn throughput() {
    heading(
        "Workers",
        &["Run", "Time", "Samples a second", "Of the local run's", "Reports equal to the local"],
    );
    let (site, count) = (Site::new(150, MAX_BYTES), 150.0);
    let time =
        |command: &mut Command| measure::discarding(command).expect("every sample has a report").seconds;
    let local = time(site.reswarm("local", "analyze").args(["--jobs", "2"]));
    let show = |label: &str, name: &str, seconds: f64| {
        let figures =
            [format!("{seconds:.1} s"), format!("{:.2}", count / seconds), format!("{:.2}", local / seconds)];
        row([label.into()].into_iter().chain(figures).chain([site.equal(name)]));
    };
    show("Local, two jobs", "local", local);
    for (label, workers) in [("One worker", 1), ("Two workers", 2)] {
        let (name, temporal) = (format!("fleet-{workers}"), Temporal::start(&site.0.path().join(label)));
        let flags = ["--fleet", &temporal.address, "--artifacts", &format!("{name}-shared")];
        let _workers =
            Vec::from_iter((0..workers).map(|_| Running::worker(site.reswarm(&name, "worker").args(flags))));
        show(label, &name, time(site.reswarm(&name, "analyze").args(flags)));
    }
}

/// SeaweedFS, with a bucket `triage`. Returns it with its address.
fn s3(folder: &Path) -> (Running, String) {
    let (mut weed, port) = (Command::new(fixtures::target_folder().join("seaweedfs/bin/weed")), free_port());
    weed.env_clear().envs(KEYS).current_dir(folder);
    weed.args("server -s3 -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.volumeSizeLimitMB=256 -master.telemetry=false -s3.port.iceberg=0".split(' '));
    for part in ["master", "volume", "filer", "s3"] {
        weed.arg(format!("-{part}.port={}", if part == "s3" { port } else { free_port() }));
        weed.arg(format!("-{part}.port.grpc={}", free_port()));
    }
    let (mut server, url) = (Running::start(&mut weed), format!("http://127.0.0.1:{port}"));
    let mut create = Command::new("curl");
    create.args(["--noproxy", "*", "-sfX", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user"]);
    create.arg(format!("{}:{}", KEYS[0].1, KEYS[1].1)).arg(format!("{url}/triage"));
    server.until(|_| TcpStream::connect(("127.0.0.1", port)).is_ok());
    until(|| create.output().is_ok_and(|it| it.status.success()));
    (server, url)
}

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "benchmark"), ("AWS_SECRET_ACCESS_KEY", "benchmark")];

pub fn outage() {
    heading(
        "Outages",
        &["Samples", "Reports equal to the local", "Workflows", "Samples begun twice", "Time"],
    );
    let site = Site::new(500, MAX_BYTES / 16);
    measure::discarding(&mut site.reswarm("local", "analyze")).expect("every sample has a report");
    let mut temporal = Temporal::start(&site.0.path().join("temporal"));
    let ((_s3, url), address) = (s3(&site.0.path().join("temporal")), temporal.address.clone());
    let command = |name| {
        let mut command = site.reswarm("fleet", name);
        command.args(["--fleet", &address, "--artifacts", "s3://triage/reswarm"]);
        command.envs(KEYS).env("AWS_ENDPOINT", &url).env("AWS_ALLOW_HTTP", "true");
        command
    };
    let mut workers = Vec::from_iter((0..3).map(|_| Running::worker(&mut command("worker"))));
    let (start, mut submitter) = (Instant::now(), Running::start(&mut command("analyze")));
    let begun = |worker: &Running| worker.said().matches("started").count();
    workers[0]
        .until(|it| begun(it) > 50 && it.said().lines().last().is_some_and(|it| it.contains("started")));
    let mut total = begun(&workers.remove(0));
    workers[0].until(|it| begun(it) > 100);
    temporal.restart();
    assert!(submitter.wait().success(), "{}", submitter.said());
    let (seconds, workflows) =
        (start.elapsed().as_secs_f64(), temporal.workflow(&["list"]).as_array().map_or(0, Vec::len));
    total += workers.iter().map(begun).sum::<usize>();
    row([
        "500".into(),
        site.equal("fleet"),
        workflows.to_string(),
        (total - workflows).to_string(),
        format!("{seconds:.0} s"),
    ]);
}
