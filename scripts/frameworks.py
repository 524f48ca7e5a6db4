"""Writes linker stubs for the frameworks of macOS that we use, since Apple's own come only with its SDK.

A stub is a library's path and the names that it exports. The names are those that its Rust bindings declare.

Usage: frameworks.py FOLDER
"""

import json
import re
import subprocess
import sys
from pathlib import Path

BINDINGS = {"core-foundation-sys": "CoreFoundation", "security-framework-sys": "Security"}
DECLARATION = re.compile(r"pub (?:fn|static(?: mut)?) (\w+)")
STUB = """--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: /System/Library/Frameworks/{name}.framework/Versions/A/{name}
exports:
  - targets: [ arm64-macos ]
    symbols: [ {symbols} ]
...
"""


def main() -> None:
    """Reads the versions of the bindings that the lock file pins."""
    command = [
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform=aarch64-apple-darwin",
    ]
    for package in json.loads(subprocess.check_output(command))["packages"]:
        if name := BINDINGS.get(package["name"]):
            sources = Path(package["manifest_path"]).parent.glob("src/**/*.rs")
            symbols = {f"_{it}" for source in sources for it in DECLARATION.findall(source.read_text())}
            stub = Path(sys.argv[1]) / f"{name}.framework/{name}.tbd"
            stub.parent.mkdir(parents=True, exist_ok=True)
            stub.write_text(STUB.format(name=name, symbols=", ".join(sorted(symbols))))


if __name__ == "__main__":
    main()
