//! Whom a server answers, which stored programs it shows, and what it does with requests that would exhaust it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use fixtures::Target;
use fixtures::fleet::until;
use fixtures::served::Served;
use serde_json::json;

use crate::support::{Home, assert_has, assert_lacks, column, ledger, tour};

/// Prints the status of a GET.
const CLIENT: &str = "import socket, sys
host, port = sys.argv[1].split(':')
link = socket.create_connection((host, int(port)))
link.sendall(f'GET /api/v1/tools HTTP/1.1\\r\\nHost: {sys.argv[1]}\\r\\n{sys.argv[2]}\\r\\n'.encode())
print(link.recv(12).decode()[9:])";

/// Only root can be another user, so this needs to be root or to have `sudo`, as `scripts/setup` does.
fn status_for_another_user(server: &Served, header: &str) -> String {
    let as_nobody =
        r#"exec $([ "$(id -u)" = 0 ] || echo sudo) setpriv --reuid 65534 --regid 65534 --clear-groups "$@""#;
    let mut command = Command::new("sh");
    command.args(["-c", as_nobody, "sh", "/usr/bin/python3", "-c", CLIENT, &server.address, header]);
    fixtures::run(command.current_dir("/")).trim().into()
}

#[test]
fn without_a_token_only_the_user_who_started_the_server_is_answered() {
    let home = Home::new();
    for profile in ["default", "ida-headless", "ghidra-mcp"] {
        let server = home.serve(&["--profile", profile]);
        assert_eq!(status_for_another_user(&server, ""), "403");
        assert_eq!(server.connect().mcp("ping", json!({})).status, 200);
    }
    let shared = home.serve(&["--token", "s3cret"]);
    assert_eq!(status_for_another_user(&shared, "Authorization: Bearer s3cret\r\n"), "200");
}

/// Starts `reswarm ui` with a browser that only writes its address down. Returns that address and the printed one.
pub fn ui_with_browser(home: &Home) -> (Served, String, String) {
    let browser =
        home.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" > address.tmp && mv address.tmp address\n");
    fs::set_permissions(browser, fs::Permissions::from_mode(0o755)).unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = home.command();
    command.env("PATH", format!("{}:/usr/bin:/bin", home.path("bin").display())).env("DISPLAY", ":99");
    let served = Served::start(command.arg("ui").stdout(Stdio::from(writer)));
    let printed = BufReader::new(reader).lines().next().unwrap().unwrap();
    until(|| home.path("address").exists());
    (served, home.read("address").trim().into(), printed)
}

#[test]
fn the_browsers_command_line_has_a_code_that_works_once_and_no_token() {
    let home = Home::new();
    let (served, opened, printed) = ui_with_browser(&home);
    let token = printed.split_once("token=").unwrap().1;
    assert_lacks(&opened, &[token]);
    let code = opened.split_once("login=").unwrap().1;
    let request = |method, path| {
        served.connect().with("Authorization", &format!("Bearer {code}")).request(method, path, "")
    };
    assert_eq!(request("GET", "/api/v1/tools").status, 401);
    assert_eq!(request("POST", "/api/v1/login").json()["token"], token);
    assert_eq!(request("POST", "/api/v1/login").status, 401);
}

#[test]
fn the_page_obeys_the_configured_roots() {
    let home = Home::new();
    home.write("samples/readme", "");
    home.write("home/config.toml", format!("[server]\nroots = [{:?}]", home.path("samples")));
    let (served, _, printed) = ui_with_browser(&home);
    let mut client = served
        .connect()
        .with("Authorization", &format!("Bearer {}", printed.split_once("token=").unwrap().1));
    assert_eq!(client.tool("open_binary", &json!({ "binary": ledger(Target::Gcc).stripped })).status, 403);
}

#[test]
fn a_root_holds_for_stored_programs_and_for_every_file_of_an_export() {
    let home = Home::new();
    let inside = home.write("root/ledger", fs::read(ledger(Target::Gcc).stripped).unwrap());
    let outside = home.open(tour(Target::Gcc).stripped).call("open_binary", json!({}));
    let id = home.open(&inside).call("open_binary", json!({}))["id"].take();
    let server = home.serve(&["--root", "root"]);
    let call = |tool: &str, arguments| server.connect().tool(tool, &arguments);

    assert_eq!(
        column(call("list_binaries", json!({})).json()["items"].as_array().unwrap(), "id"),
        [id.as_str().unwrap()]
    );
    assert_eq!(call("list_strings", json!({ "binary": id })).status, 200);
    for name in [&outside["id"], &outside["sha256"]] {
        assert_eq!(call("list_strings", json!({ "binary": name })).status, 404);
        assert_eq!(call("identify", json!({ "binary": name })).status, 404);
    }
    let elsewhere = call("match_functions", json!({ "binary": id, "target": "main" }));
    assert_lacks(&elsewhere.body, &[outside["id"].as_str().unwrap()]);

    home.write("elsewhere/own", "");
    fs::create_dir(home.path("root/source")).unwrap();
    symlink("../../elsewhere", home.path("root/source/functions")).unwrap();
    assert_eq!(call("export", json!({ "binary": id, "format": "c", "path": "root/source" })).status, 403);
    assert_eq!(home.files("elsewhere").len(), 1);
}

#[test]
fn json_of_too_many_values_is_refused_before_it_is_parsed() {
    let home = Home::new();
    let server = home.serve(&[]);
    let values = format!("[{}0]", "0,".repeat(10_000_000));
    for (path, body) in [
        ("/api/v1/tools/annotate", format!(r#"{{"edits": {values}}}"#)),
        ("/api/v1/tools/annotate", format!(r#"{{"binary": "any", "edits": "{values}"}}"#)),
        ("/mcp", format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {{"a": {values}}}}}"#)),
    ] {
        assert_has(&server.connect().request("POST", path, &body).body, &["more than 500000 values"]);
    }
}

#[test]
fn silent_connections_keep_nobody_out() {
    let home = Home::new();
    let mut command = Command::new("sh");
    let script = r#"ulimit -n 256 && exec "$0" serve --http 127.0.0.1:0"#;
    command.env("RESWARM_HOME", home.store()).args(["-c", script, crate::support::EXECUTABLE]);
    let server = Served::start(&mut command);
    let silent = Vec::from_iter((0..300).map(|_| TcpStream::connect(&server.address).unwrap()));
    let answer = server.connect().tool("open_binary", &json!({ "binary": ledger(Target::Gcc).stripped }));
    assert_eq!(answer.status, 200, "{}", answer.body);
    drop(silent);
}

#[test]
fn a_pipe_is_not_imported() {
    let home = Home::new();
    fixtures::run(Command::new("mkfifo").arg(home.path("pipe")));
    let mut command = Command::new("timeout");
    command.env("RESWARM_HOME", home.store()).args(["120", crate::support::EXECUTABLE, "import"]);
    let output = command.arg(ledger(Target::Gcc).stripped).arg(home.path("pipe")).output().unwrap();
    assert_has(crate::support::text(&output.stderr), &["it is a pipe"]);
}
