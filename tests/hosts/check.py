"""Uses a built executable on its host, and holds its results against those that reference.py has recorded.

It needs only Python on a real host. Under an emulator, it also needs the executable for Linux on x86-64.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from host import PATIENCE, ROOT, TARGET, Host, Qemu, Wine
from model import Model
from reference import COMMANDS, PROGRAMS, REPORTED


def until(is_so: Callable[[], object]) -> None:
    """Waits for something that another process does."""
    end = time.monotonic() + PATIENCE
    while not is_so():
        assert time.monotonic() < end, "it has not happened in time"
        time.sleep(0.1)


class Case(unittest.TestCase):
    """Each test has a folder of its own, with a store and the programs."""

    host: Host
    options: argparse.Namespace

    def setUp(self) -> None:
        """The folder's name has a space and letters that no code page has together."""
        self.folder = Path(tempfile.mkdtemp(prefix="é 語 ", dir=self.host.scratch))
        self.store = self.folder / "store"
        shutil.copytree(self.options.reference / "files", self.folder, dirs_exist_ok=True)

    def start(self, *arguments: str, **variables: str) -> subprocess.Popen[str]:
        """Starts the executable."""
        own = {"RESWARM_HOME": self.host.path(self.store), "ANTHROPIC_API_KEY": "key"}
        return subprocess.Popen(
            [*self.host.runner, self.host.executable, *arguments],
            cwd=self.folder,
            env={**os.environ, **own, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def reswarm(self, *arguments: str, fails: bool = False, **variables: str) -> str:
        """What it prints or, if it is to fail, its complaint."""
        process = self.start(*arguments, **variables)
        printed, complaint = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode != 0, fails, printed[-2000:] + complaint)
        return printed + complaint if fails else printed

    @contextlib.contextmanager
    def serving(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """A server that is ended afterwards."""
        with self.start(*arguments) as process:
            try:
                yield process
            finally:
                process.kill()

    def expected(self, name: str) -> str:
        """What one of `COMMANDS` has printed on Linux."""
        return (self.options.reference / "outputs" / name).read_text("utf-8")

    def doctor(self) -> dict[str, str]:
        """The status of each check."""
        return {it["name"]: it["status"] for it in json.loads(self.reswarm("doctor", "--json"))["checks"]}

    def post(self, server: subprocess.Popen[str]) -> tuple[str, Callable[[], Any]]:
        """The port of a server without a token, and a request to it from this process."""
        assert server.stderr
        (address,) = re.findall(r"http://[\d.:]+", server.stderr.readline())[:1]
        body = json.dumps({"binary": self.host.path(self.folder / "shop")}).encode()
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(f"{address}/api/v1/tools/open_binary", body, headers)
        return address.rsplit(":", 1)[1], lambda: json.load(urllib.request.urlopen(request))


class OnEveryHost(Case):
    """The command line, triage, the emulator, patches, the swarm and MCP."""

    def test_the_c_is_the_same(self) -> None:
        """For four small programs, and a real one."""
        for program in PROGRAMS:
            with self.subTest(program):
                self.assertIn(" main(", self.expected(f"{program}.c"))
                self.assertEqual(self.reswarm(*COMMANDS[f"{program}.c"]), self.expected(f"{program}.c"))

    def test_the_report_is_the_same_and_verifies(self) -> None:
        """Also of an archive, and with YARA."""
        for file in REPORTED:
            with self.subTest(file):
                self.reswarm("analyze", file, "--yara", "own.yar", "-o", f"{file} report")
                path = self.folder / f"{file} report/report.json"
                report = json.loads(path.read_bytes())
                self.assertEqual(report, json.loads(self.expected(f"{file}.json")))
                self.assertIn("kettle", json.dumps(report["findings"]))
                self.reswarm("verify", self.host.path(path), file, "--yara", "own.yar")

    def test_a_store_from_linux_opens(self) -> None:
        """A program can be removed from it."""
        shutil.copytree(self.options.reference / "store", self.store)
        self.assertIn(" from_linux(", self.reswarm("decompile", "shop", "from_linux"))
        self.reswarm("remove", "shop", "--force")
        self.assertEqual(list((self.store / "samples").iterdir()), [])

    def test_the_emulator_runs_a_function_and_a_patched_program_runs(self) -> None:
        """The program is one for this host."""
        self.assertEqual(self.reswarm(*COMMANDS["emulation.json"]), self.expected("emulation.json"))
        self.assertIn("agrees", self.reswarm("check", "shop", "main"))
        program, patched = self.host.own_program(), self.folder / "patched.exe"
        (address,) = re.findall(r"0x\w+", self.reswarm("strings", program, "--filter", "saucer"))
        self.reswarm("patch", program, address, "bytes", b"SAUCER".hex(), "--apply")
        self.reswarm("export", program, "binary", patched.name)
        patched.chmod(0o700)
        environment = {**os.environ, "QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu"}
        self.assertIn(b"SAUCER", subprocess.check_output([*self.host.runner, patched], env=environment))

    def test_long_paths_work(self) -> None:
        """The store's own path is over 260 characters too."""
        deep = self.folder.joinpath(*["a long name " * 5 + "é"] * 5)
        deep.mkdir(parents=True)
        self.store = deep / "store"
        program = self.host.path(shutil.copy(self.folder / "shop", deep / "shop 語"))
        self.reswarm("export", program, "c", self.host.path(deep / "source"))
        self.assertTrue(any((deep / "source/functions").iterdir()))

    def test_edits_of_many_processes_all_land(self) -> None:
        """They also make the store at once."""
        writers = [self.start("edit", "shop", "main", "tag", f"tag{number}") for number in range(6)]
        for writer in writers:
            complaint = writer.communicate(timeout=PATIENCE)[1]
            self.assertEqual(writer.returncode, 0, complaint)
        self.assertEqual(json.loads(self.reswarm("history", "shop", "--json"))["total"], 6)

    def test_a_run_is_locked_stops_on_ctrl_c_and_is_resumed(self) -> None:
        """The turn that is under way is kept."""
        model = Model()
        self.addCleanup(model.server_close)
        document = ["document", "shop.exe", "--agents", "1", "--json", *model.flags]
        with self.serving(*document) as first:
            until(lambda: model.asked.is_set() or first.poll() is not None)
            run = json.loads(self.reswarm("status", "shop.exe", "--json"))
            self.assertEqual(run["state"], "running")
            self.assertIn("still running", self.reswarm(*document, "--resume", run["run"], fails=True))
            self.host.interrupt(first)
            time.sleep(1)
            model.gate.set()
            stopped = json.loads(first.communicate(timeout=PATIENCE)[0])
        self.assertEqual((stopped["error"]["code"], stopped["usage"]["turns"]), ("interrupted", 1))
        self.assertEqual(json.loads(self.reswarm(*document))["run"], run["run"])
        self.assertIn("// Does it, é.", self.reswarm("decompile", "shop.exe", "--all"))

    def test_the_server_keeps_to_its_root(self) -> None:
        """Over MCP's standard streams."""
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        }
        (self.folder / "root").mkdir()
        inside = self.host.path(shutil.copy(self.folder / "shop", self.folder / "root/shop"))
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
            outside = "outside the server's root"
            cases = {inside: " main(", "root/../shop": outside}
            if self.host.system == "Windows":
                cases |= {inside.upper(): " main(", "root\\..\\shop": outside, "\\\\.\\NUL": outside}
            for binary, expected in cases.items():
                result = ask(
                    "tools/call", {"name": "decompile", "arguments": {"binary": binary, "target": "main"}}
                )
                self.assertIn(expected, result["content"][0]["text"], binary)


class OnWindows(Case):
    """Real, or Wine."""

    def test_reserved_names_are_refused(self) -> None:
        """Each would write to a device, or to another file than the one named."""
        for name in ["NUL", "aux.json", "notes.json:stream", "folder.\\notes.json"]:
            self.assertIn("does not allow the name", self.reswarm("export", "shop", "json", name, fails=True))


class WithoutJail(Case):
    """Windows and macOS."""

    def test_what_needs_an_outside_program_says_what_the_host_lacks(self) -> None:
        """An assembly patch, the debugger and a script."""
        (self.folder / "script.py").write_text("")
        for arguments in [
            ["patch", "shop", "main", "assembly", "ret"],
            ["debug", "shop", "continue", "--allow-execute"],
            ["script", "shop", "script.py"],
        ]:
            self.assertRegex(self.reswarm(*arguments, fails=True), "which (Windows|macOS) lacks")


class OnRealHost(Case):
    """All of its tests run with workers that are confined."""

    def test_a_worker_cannot_escape(self) -> None:
        """`doctor` has one try."""
        checks = self.doctor()
        self.assertEqual([checks[it] for it in ["decompiler", "confinement", "files", "network"]], ["ok"] * 4)

    def test_the_server_answers_its_own_user(self) -> None:
        """Over HTTP, without a token."""
        with self.serving("serve", "--http", "127.0.0.1:0") as server:
            self.assertIn("x86", json.dumps(self.post(server)[1]()))


class UnderQemu(Case):
    """It does not pass on the question of whose a connection is."""

    def test_a_server_that_cannot_tell_its_user_answers_nobody(self) -> None:
        """Over HTTP, without a token."""
        with self.serving("serve", "--http", "127.0.0.1:0") as server:
            self.assertRaisesRegex(OSError, "403", self.post(server)[1])


class UnderEmulator(Case):
    """Workers cannot be confined, and Linux is at hand."""

    def test_a_worker_that_is_not_confined_refuses_to_run(self) -> None:
        """`doctor` warns of it when that is allowed."""
        complaint = self.reswarm("info", "shop", fails=True, RESWARM_ALLOW_UNCONFINED="0")
        self.assertRegex(complaint, "(?s)cannot be confined.*--allow-unconfined")
        checks = self.doctor()
        self.assertEqual(
            [checks[it] for it in ["decompiler", "store", "confinement"]], ["ok", "ok", "warning"]
        )

    def test_its_store_opens_on_linux(self) -> None:
        """A backup does too."""
        self.reswarm("comment", "shop", "main", "From elsewhere, é 語.")
        self.reswarm("backup", "copy")
        for store in ["store", "copy"]:
            command, environment = (
                [self.options.linux, "decompile", "shop", "main"],
                {"RESWARM_HOME": str(self.folder / store)},
            )
            printed = subprocess.check_output(command, cwd=self.folder, env=environment, encoding="utf-8")
            self.assertIn("// From elsewhere, é 語.", printed)


class UnderWine(Case):
    """What only Wine lets us try without Windows."""

    host: Wine

    def test_another_drive_works(self) -> None:
        """The store and the program are on drive Z."""
        self.reswarm("export", "shop", "json", "C:\\notes é.json")
        self.assertIn("notes", json.loads((self.host.scratch / "prefix/drive_c/notes é.json").read_bytes()))

    def test_the_server_answers_its_own_user_and_no_stranger(self) -> None:
        """A client under Linux is no process that Wine knows, so it is taken for a stranger."""
        with self.serving("serve", "--http", "127.0.0.1:0") as server:
            port, ask = self.post(server)
            self.assertRaisesRegex(OSError, "403", ask)
            client = self.host.compile("client.c", "client.exe", "-lws2_32")
            self.assertIn(b"200 OK", subprocess.check_output([*self.host.runner, client, port]))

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


def main() -> None:
    """Runs the tests that apply to the host."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["executable", "reference"]:
        parser.add_argument(name, type=lambda it: Path(it).resolve())
    parser.add_argument("--under", choices=["wine", "qemu"])
    parser.add_argument("--linux", type=lambda it: Path(it).resolve(), help="the executable for this machine")
    parser.add_argument("--only", default="", help="a part of the names of the tests to run")
    options = Case.options = parser.parse_args()
    kind = {None: Host, "wine": Wine, "qemu": Qemu}[options.under]
    applies = {
        OnEveryHost: True,
        OnWindows: kind.system == "Windows",
        WithoutJail: kind.system != "Linux",
        OnRealHost: kind is Host,
        UnderEmulator: kind is not Host,
        UnderQemu: kind is Qemu,
        UnderWine: kind is Wine,
    }
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{options.only}*"]
    suite = unittest.TestSuite(loader.loadTestsFromTestCase(it) for it in applies if applies[it])
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        contextlib.closing(kind(options.executable, Path(scratch).resolve())) as Case.host,
    ):
        result = unittest.TextTestRunner(verbosity=2).run(suite)
    sys.exit(not (result.wasSuccessful() and result.testsRun))


if __name__ == "__main__":
    main()
