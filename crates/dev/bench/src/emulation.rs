//! How fast the emulator runs, beside angr and Unicorn.

use std::path::Path;

use fixtures::{Subject, Target};
use serde_json::{Value, json};

use crate::measure::{median, once};
use crate::tools::{self, Reswarm};
use crate::{heading, row};

/// They call no import, which each peer would model in its own way.
const KERNELS: &[&str] = &["crc_by_bits", "xtea", "sort_by_recursion"];
const RUNS: usize = 5000;

pub fn speed() {
    heading("Emulation", &["Function", "Tool", "Time for one call", "Times ours"]);
    let (fixture, ours) = (fixtures::build(Subject::Kernels, Target::Gcc, "-O2"), Reswarm::new());
    let data = String::from_iter((0..256u32).map(|it| format!("{:02x}", (it * it * 31 + it * 7) % 251)));
    for name in KERNELS {
        let target = format!("{:#x}", fixture.address_of(name));
        let call = json!({
            "binary": fixture.stripped,
            "target": target,
            "arguments": [format!("hex:{data}"), "i32:{}"],
            "result": "i32",
            "each": Vec::from_iter((0..RUNS).map(|seed| seed.to_string())),
        });
        let run = median(3, || once(&mut ours.command("call", Path::new("emulate"), &[&call.to_string()])))
            .expect("reswarm emulates it");
        let (items, own) = (tools::list(&run, "items"), run.seconds / RUNS as f64);
        let show = |tool: &str, seconds: Option<f64>| {
            let time = seconds.map_or("not run".into(), |it| format!("{:.3} ms", it * 1e3));
            let ratio = seconds.map(|it| format!("{:.2}", it / own)).unwrap_or_default();
            row([format!("`{name}` ({} instructions)", items[0]["steps"]), tool.into(), time, ratio]);
        };
        show("reswarm", Some(own));
        for (engine, runs) in [("Unicorn", RUNS), ("angr", 1)] {
            let mut command = tools::python("emulating_peers.py");
            command.arg(engine).arg(&fixture.stripped).args([&target, &data, &runs.to_string()]);
            let printed = once(&mut command).and_then(|run| serde_json::from_str::<Value>(&run.printed).ok());
            if let Some(printed) = &printed {
                let results = Value::from_iter(items[..runs].iter().map(|it| it["return_value"].clone()));
                assert!(printed["results"] == results, "{engine} has other results for {name}");
            }
            show(engine, printed.and_then(|it| it["seconds"].as_f64()).map(|it| it / runs as f64));
        }
    }
}
