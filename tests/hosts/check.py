"""Uses the Windows executable under Wine, and holds its results against those of the Linux executable.

Usage: wine.py WINDOWS_EXECUTABLE LINUX_EXECUTABLE [TEST...]

Wine accepts a restricted token but does not enforce it, so all but one test allow unconfined workers.
"""

import contextlib
import http.server
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
WINE = "/usr/lib/wine/wine64"
WINDOWS, LINUX = (Path(it).resolve() for it in sys.argv[1:3])
PATIENCE = 180
SHARED = Path(tempfile.mkdtemp())


def on_drive(path: Path) -> str:
    """Wine has the whole file system as drive Z."""
    return "Z:" + str(path).replace("/", "\\")


def until(is_so: Callable[[], object]) -> None:
    """Waits for something that another process does."""
    end = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < end, "it has not happened in time"
        time.sleep(0.1)


def setUpModule() -> None:
    """Builds the programs, and keeps Wine's services running, so that they hold no pipe of a test."""
    shutil.copy(WINDOWS, SHARED / "reswarm.exe")
    compilers = {"shop": "gcc", "shop.exe": "x86_64-w64-mingw32-gcc", "shop-arm": "aarch64-linux-gnu-gcc"}
    for name, compiler in compilers.items():
        source = ROOT / "crates/dev/fixtures/programs/shop.c"
        subprocess.run([compiler, "-O1", "-s", "-o", SHARED / name, source], check=True)
    library = ["-shared", "-o", SHARED / "bcryptprimitives.dll", Path(__file__).with_name("random.c")]
    subprocess.run(["x86_64-w64-mingw32-gcc", *library], check=True)
    os.environ.update(WINEPREFIX=str(SHARED / "prefix"), WINEDEBUG="-all", LANG="C.UTF-8")
    os.environ.update(
        WINEDLLOVERRIDES="mscoree,mshtml=", RESWARM_ALLOW_UNCONFINED="1", ANTHROPIC_API_KEY="key"
    )
    (SHARED / "prefix").mkdir()
    for command in [["/usr/lib/wine/wineserver", "--persistent"], [WINE, "wineboot"]]:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def tearDownModule() -> None:
    """Ends the services of our own prefix."""
    for flag in ["--kill", "--wait"]:
        subprocess.run(["/usr/lib/wine/wineserver", flag], check=False)
    shutil.rmtree(SHARED)


class Model(http.server.ThreadingHTTPServer):
    """Documents each function in one turn, in Anthropic's format, once `gate` is set."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Turn)
        self.gate, self.asked = threading.Event(), threading.Event()
        self.flags = [
            "--model",
            "anthropic/claude-sonnet-4-5",
            "--base-url",
            f"http://127.0.0.1:{self.server_port}",
        ]
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Turn(http.server.BaseHTTPRequestHandler):
    """One request to the model."""

    server: Model

    def do_POST(self) -> None:
        """The task starts with the addresses of its functions."""
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.server.asked.set()
        self.server.gate.wait(PATIENCE)
        task = messages[0]["content"][0]["text"]
        entries = re.findall(r"0x\w+", re.split(r"[^x\da-f ]", task)[0]) if len(messages) == 1 else []
        functions = [{"at": it, "is": f"does_{it}", "comment": "Does it, é."} for it in entries]
        call = {"type": "tool_use", "id": "call", "name": "annotate", "input": {"functions": functions}}
        reply = {
            "type": "message",
            "content": [call] if entries else [{"type": "text", "text": "Done."}],
            "stop_reason": "tool_use" if entries else "end_turn",
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: object) -> None:
        """Says nothing."""


class OnWindows(unittest.TestCase):
    """Each test has a folder of its own, with a store and the programs."""

    def setUp(self) -> None:
        """The folder's name has a space and letters that no code page has together."""
        self.folder = Path(tempfile.mkdtemp(prefix="é 語 ", dir=SHARED))
        self.store = self.folder / "store"
        for program in SHARED.glob("shop*"):
            shutil.copy(program, self.folder)

    def start(self, *arguments: str, **variables: str) -> subprocess.Popen[str]:
        """Starts the Windows executable."""
        environment = {**os.environ, "RESWARM_HOME": on_drive(self.store), **variables}
        command = [WINE, str(SHARED / "reswarm.exe"), *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, cwd=self.folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    def windows(self, *arguments: str, fails: bool = False, **variables: str) -> str:
        """What it prints or, if it is to fail, its complaint."""
        process = self.start(*arguments, **variables)
        printed, complaint = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode != 0, fails, printed[-2000:] + complaint)
        return printed + complaint if fails else printed

    def linux(self, *arguments: str, store: str = "on Linux") -> str:
        """What the Linux executable prints."""
        environment = {"RESWARM_HOME": str(self.folder / store)}
        return subprocess.check_output([LINUX, *arguments], cwd=self.folder, env=environment, text=True)

    @contextlib.contextmanager
    def serving(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """A server that is ended afterwards."""
        with self.start(*arguments) as process:
            try:
                yield process
            finally:
                process.kill()

    def test_a_worker_that_is_not_confined_refuses_to_run(self) -> None:
        """It has started with its restricted token, and has found that it can still read."""
        complaint = self.windows("info", "shop", fails=True, RESWARM_ALLOW_UNCONFINED="0")
        self.assertRegex(complaint, "(?s)cannot be confined.*still lets it read files.*--allow-unconfined")
        checks = {it["name"]: it for it in json.loads(self.windows("doctor", "--json"))["checks"]}
        statuses = [checks[it]["status"] for it in ["decompiler", "store", "confinement", "files"]]
        self.assertEqual(statuses, ["ok", "ok", "warning", "warning"])

    def test_the_c_is_the_same(self) -> None:
        """For three small programs, and a real one."""
        shutil.copy("/bin/ls", self.folder)
        for program in ["shop", "shop.exe", "shop-arm", "ls"]:
            with self.subTest(program):
                expected = self.linux("decompile", program, "--all")
                self.assertIn(" main(", expected)
                self.assertEqual(self.windows("decompile", program, "--all"), expected)

    def test_the_report_is_the_same_and_verifies(self) -> None:
        """Also of an archive, and with YARA."""
        shutil.copy("/bin/ls", self.folder)
        subprocess.run(["zip", "-q", "both.zip", "shop.exe", "ls"], cwd=self.folder, check=True)
        (self.folder / "own.yar").write_text('rule kettle { strings: $a = "kettle" condition: $a }')
        for file in ["shop.exe", "both.zip"]:
            with self.subTest(file):
                self.windows("analyze", file, "--yara", "own.yar", "-o", f"{file} report")
                report = json.loads((self.folder / f"{file} report/report.json").read_text())
                self.assertEqual(
                    report, json.loads(self.linux("analyze", file, "--yara", "own.yar", "--json"))
                )
                self.assertIn("kettle", json.dumps(report["findings"]))
                self.windows("verify", f"{file} report\\report.json", file, "--yara", "own.yar")

    def test_a_store_of_either_host_opens_on_the_other(self) -> None:
        """A backup does too, and a program can be removed."""
        self.linux("rename", "shop", "main", "from_linux", store="store")
        self.windows("comment", "shop", "from_linux", "From Windows, é 語.")
        self.windows("backup", "copy")
        for store in ["store", "copy"]:
            self.assertRegex(
                self.linux("decompile", "shop", "from_linux", store=store), "// From Windows, é 語."
            )
        self.windows("remove", "shop", "--force")
        self.assertEqual(list((self.store / "samples").iterdir()), [])

    def test_the_emulator_runs_a_function_and_a_patched_program_runs(self) -> None:
        """An assembly patch, the debugger and a script say what this host lacks."""
        emulation = ["emulate", "shop", "main", "1", "buf:16", "--json"]
        self.assertEqual(self.windows(*emulation), self.linux(*emulation))
        self.assertIn("agrees", self.windows("check", "shop", "main"))
        (address,) = re.findall(r"0x\w+", self.windows("strings", "shop.exe", "--filter", "saucer"))
        self.windows("patch", "shop.exe", address, "bytes", b"SAUCER".hex(), "--apply")
        self.windows("export", "shop.exe", "binary", "patched.exe")
        self.assertIn("SAUCER", subprocess.check_output([WINE, "patched.exe"], cwd=self.folder, text=True))
        (self.folder / "script.py").write_text("")
        for arguments in [
            ["patch", "shop", "main", "assembly", "ret"],
            ["debug", "shop", "continue", "--allow-execute"],
            ["script", "shop", "script.py"],
        ]:
            self.assertIn("which Windows lacks", self.windows(*arguments, fails=True))

    def test_long_paths_and_drives_work_and_reserved_names_are_refused(self) -> None:
        """The store's own path is over 260 characters too."""
        deep = self.folder.joinpath(*["a long name " * 5 + "é"] * 5)
        deep.mkdir(parents=True)
        self.store = deep / "store"
        program = on_drive(shutil.copy(self.folder / "shop", deep / "shop 語"))
        self.windows("export", program, "c", on_drive(deep / "source"))
        self.assertTrue(any((deep / "source/functions").iterdir()))
        self.windows("export", program, "json", "C:\\notes é.json")
        self.assertIn("notes", json.loads((SHARED / "prefix/drive_c/notes é.json").read_text()))
        for name in ["NUL", "aux.json", "notes.json:stream", "folder.\\notes.json"]:
            self.assertIn(
                "does not allow the name", self.windows("export", program, "json", name, fails=True)
            )

    def test_edits_of_many_processes_all_land(self) -> None:
        """They also make the store at once."""
        writers = [self.start("edit", "shop", "main", "tag", f"tag{number}") for number in range(6)]
        for writer in writers:
            complaint = writer.communicate(timeout=PATIENCE)[1]
            self.assertEqual(writer.returncode, 0, complaint)
        self.assertEqual(json.loads(self.windows("history", "shop", "--json"))["total"], 6)

    def test_a_run_is_locked_stops_on_ctrl_c_and_is_resumed(self) -> None:
        """The turn that is under way is kept."""
        model = Model()
        self.addCleanup(model.server_close)
        document = ["document", "shop.exe", "--agents", "1", "--json", *model.flags]
        with self.serving(*document) as first:
            until(model.asked.is_set)
            run = json.loads(self.windows("status", "shop.exe", "--json"))
            self.assertEqual(run["state"], "running")
            self.assertIn("still running", self.windows(*document, "--resume", run["run"], fails=True))
            first.send_signal(signal.SIGINT)
            time.sleep(1)
            model.gate.set()
            stopped = json.loads(first.communicate(timeout=PATIENCE)[0])
        self.assertEqual((stopped["error"]["code"], stopped["usage"]["turns"]), ("interrupted", 1))
        self.assertEqual(json.loads(self.windows(*document))["run"], run["run"])
        self.assertIn("// Does it, é.", self.windows("decompile", "shop.exe", "--all"))

    def test_the_server_answers_its_own_user_and_keeps_to_its_root(self) -> None:
        """Over MCP's standard streams, and over HTTP without a token."""
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        }
        (self.folder / "root").mkdir()
        inside = on_drive(shutil.copy(self.folder / "shop", self.folder / "root/shop"))
        with self.serving("serve", "--root", "root") as server:

            def ask(method: str, parameters: object) -> Any:  # noqa: ANN401
                assert server.stdin and server.stdout
                print(
                    json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}),
                    file=server.stdin,
                )
                server.stdin.flush()
                return json.loads(server.stdout.readline())["result"]

            ask("initialize", hello)
            for binary, expected in [
                (inside, " main("),
                (inside.upper(), " main("),
                ("root\\..\\shop", "outside the server's root"),
                ("\\\\.\\NUL", "outside the server's root"),
            ]:
                result = ask(
                    "tools/call", {"name": "decompile", "arguments": {"binary": binary, "target": "main"}}
                )
                self.assertIn(expected, result["content"][0]["text"], binary)

        with self.serving("serve", "--http", "127.0.0.1:0") as server:
            assert server.stderr
            (address,) = re.findall(r"http://[\d.:]+", server.stderr.readline())[:1]
            body = json.dumps({"binary": inside}).encode()
            # A client under Linux is no process that Wine knows, so it is taken for a stranger.
            with self.assertRaisesRegex(OSError, "403"):
                urllib.request.urlopen(f"{address}/api/v1/tools/open_binary", body)
            client = [WINE, str(self.client()), address.rsplit(":", 1)[1]]
            self.assertIn("200 OK", subprocess.check_output(client, text=True))

    def client(self) -> Path:
        """A Windows program that asks a port of this machine for the list of tools."""
        source = Path(__file__).with_name("client.c")
        subprocess.run(
            ["x86_64-w64-mingw32-gcc", source, "-lws2_32", "-o", SHARED / "client.exe"], check=True
        )
        return SHARED / "client.exe"

    def test_a_whole_job_is_done_in_the_page(self) -> None:
        """It is the page's own test of that."""
        with self.serving("ui", "--no-browser") as server:
            assert server.stdout
            script = [
                TARGET / "node/bin/node",
                ROOT / "tests/page/job.mjs",
                server.stdout.readline().strip(),
                "shop",
            ]
            environment = {**os.environ, "NODE_PATH": str(TARGET / "node/node_modules")}
            subprocess.run(script, cwd=self.folder, env=environment, check=True)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
