"""Builds a few programs, and records what the executable for Linux on x86-64 makes of them, for check.py.

Usage: reference.py EXECUTABLE FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from host import ROOT

COMPILERS = {
    "shop": ["gcc"],
    "shop.exe": ["x86_64-w64-mingw32-gcc"],
    "shop-arm": ["aarch64-linux-gnu-gcc"],
    "shop-mac": [sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-macos"],
}
PROGRAMS = [*COMPILERS, "ls"]
REPORTED = ["shop.exe", "both.zip"]
# The commands whose output must be the same on every host, by the file that has it.
COMMANDS = {
    **{f"{it}.c": ["decompile", it, "--all"] for it in PROGRAMS},
    **{f"{it}.json": ["analyze", it, "--yara", "own.yar", "--json"] for it in REPORTED},
    "emulation.json": ["emulate", "shop", "main", "1", "buf:16", "--json"],
}


def main() -> None:
    """The folder gets `files`, `outputs`, and a `store` in which a function has been renamed."""
    executable, folder = (Path(it).resolve() for it in sys.argv[1:3])
    files, outputs = folder / "files", folder / "outputs"
    files.mkdir(parents=True)
    outputs.mkdir()
    for name, compiler in COMPILERS.items():
        source = ROOT / "crates/dev/fixtures/programs/shop.c"
        subprocess.run([*compiler, "-O1", "-s", "-o", files / name, source], check=True)
    shutil.copy("/bin/ls", files)
    subprocess.run(["zip", "-q", "both.zip", "shop.exe", "ls"], cwd=files, check=True)
    (files / "own.yar").write_text('rule kettle { strings: $a = "kettle" condition: $a }')

    def run(store: Path | str, arguments: list[str]) -> bytes:
        return subprocess.check_output([executable, *arguments], cwd=files, env={"RESWARM_HOME": str(store)})

    with tempfile.TemporaryDirectory() as store:
        for name, arguments in COMMANDS.items():
            (outputs / name).write_bytes(run(store, arguments))
    run(folder / "store", ["rename", "shop", "main", "from_linux"])


if __name__ == "__main__":
    main()
