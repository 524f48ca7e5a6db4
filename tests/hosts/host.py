"""Where an executable is tried: on this machine itself, under Wine or under qemu."""

import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
PATIENCE = 300


class Host:
    """This machine."""

    system = platform.system()
    machine = platform.machine()
    # What comes before a program on the command line.
    runner: tuple[str, ...] = ()

    def __init__(self, executable: Path, scratch: Path) -> None:
        self.executable, self.scratch = executable, scratch

    def close(self) -> None:
        """Ends what it has started."""

    def path(self, path: Path) -> str:
        """As a program of the host would write it."""
        return str(path)

    def own_program(self) -> str:
        """The one of reference.py's programs that it can run."""
        for_linux = "shop-arm" if self.machine == "aarch64" else "shop"
        return {"Windows": "shop.exe", "Darwin": "shop-mac"}.get(self.system, for_linux)

    def interrupt(self, process: subprocess.Popen[str]) -> None:
        """Windows can send only Ctrl-Break to one process and spare the others of its console."""
        process.send_signal(signal.CTRL_BREAK_EVENT if sys.platform == "win32" else signal.SIGINT)


class Wine(Host):
    """It accepts a restricted token, but does not enforce it."""

    system = "Windows"
    runner = ("/usr/lib/wine/wine64",)
    SERVER = "/usr/lib/wine/wineserver"

    def __init__(self, executable: Path, scratch: Path) -> None:
        """Keeps Wine's services running, so that they hold no pipe of a test."""
        super().__init__(Path(shutil.copy(executable, scratch)), scratch)
        self.compile("random.c", "bcryptprimitives.dll", "-shared")
        (scratch / "prefix").mkdir()
        os.environ.update(WINEPREFIX=str(scratch / "prefix"), WINEDEBUG="-all", LANG="C.UTF-8")
        os.environ.update(WINEDLLOVERRIDES="mscoree,mshtml=", RESWARM_ALLOW_UNCONFINED="1")
        for command in [[self.SERVER, "--persistent"], [*self.runner, "wineboot"]]:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def close(self) -> None:
        """Ends the services of our own prefix."""
        for flag in ["--kill", "--wait"]:
            subprocess.run([self.SERVER, flag], check=False)

    def path(self, path: Path) -> str:
        """Wine has the whole file system as drive Z."""
        return "Z:" + str(path).replace("/", "\\")

    def compile(self, source: str, name: str, flag: str) -> Path:
        """Builds a helper from this folder."""
        command = ["x86_64-w64-mingw32-gcc", Path(__file__).with_name(source), flag]
        subprocess.run([*command, "-o", self.scratch / name], check=True)
        return self.scratch / name


class Qemu(Host):
    """Linux on arm64, with the oldest C library that it is built for. qemu has no seccomp.

    The executable starts itself again as a worker, so the kernel has to know what runs it. check.py must
    therefore be run under `unshare --user --map-root-user --mount`, where it can tell that to its own
    processes and no others.
    """

    machine = "aarch64"
    SYSROOT = TARGET / "compilers-linux-aarch64/aarch64-conda-linux-gnu/sysroot"

    def __init__(self, executable: Path, scratch: Path) -> None:
        """A worker has no environment, so the copy that is run names its libraries itself."""
        super().__init__(Path(shutil.copy(executable, scratch)), scratch)
        libraries = self.SYSROOT / "lib64"
        loader = ["--set-interpreter", libraries / "ld-linux-aarch64.so.1"]
        unwinder = next(self.SYSROOT.parents[1].glob("lib/gcc/*/*/libgcc_s.so.1"))
        search = ["--force-rpath", "--set-rpath", f"{libraries}:{unwinder.parent}"]
        subprocess.run(["patchelf", *loader, *search, self.executable], check=True)
        self.formats = scratch / "formats"
        self.formats.mkdir()
        subprocess.run(["mount", "--types", "binfmt_misc", "none", self.formats], check=True)
        # Bytes 18 and 19 of an ELF file are its processor.
        (self.formats / "register").write_text(rf":arm64:M:18:\xb7\x00::{shutil.which('qemu-aarch64')}:")
        os.environ.update(RESWARM_ALLOW_UNCONFINED="1")

    def close(self) -> None:
        """Lets the scratch folder be removed."""
        subprocess.run(["umount", self.formats], check=True)
