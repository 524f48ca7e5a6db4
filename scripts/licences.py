"""Prints the licence of every crate that is linked into the executable for a target, which is its argument."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|notice|copyright)", re.IGNORECASE)
# Where crates keep the licences of the C and C++ that they bundle.
BUNDLED = ("ghidra", "c_src/mimalloc/*")
MINGW = Path("/usr/share/doc/mingw-w64-common/copyright")


def cargo(*arguments: str) -> str:
    """What a cargo command prints."""
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def main() -> None:
    """Prints each distinct text once, under the crates that carry it."""
    target = sys.argv[1]
    features = ["--features=fleet"] if "linux" in target else []
    options = [*features, f"--target={target}", "--edges=normal,no-proc-macro", "--prefix=none"]
    tree = cargo("tree", "--package=reswarm", *options)
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    carriers: dict[str, list[str]] = defaultdict(list)
    for package in json.loads(cargo("metadata", "--format-version=1", "--features=fleet"))["packages"]:
        name, licence = f"{package['name']} v{package['version']}", package["license"] or ""
        if name not in linked or package["source"] is None:
            continue
        if all("GPL" in choice for choice in licence.split(" OR ")):
            sys.exit(f"{name} is under {licence}, which must not be linked")
        root = Path(package["manifest_path"]).parent
        folders = [root, *(folder for pattern in BUNDLED for folder in root.glob(pattern) if folder.is_dir())]
        files = sorted(it for folder in folders for it in folder.iterdir() if LICENCE_FILE.match(it.name))
        texts = [file.read_text(errors="replace").strip() for file in files if file.is_file()]
        for text in texts or [f"Licensed under {licence}."]:
            carriers[text].append(f"{name} ({licence})")
    if "windows" in target:
        carriers[MINGW.read_text().strip()].append("mingw-w64's start-up code and threads")
    for text, names in carriers.items():
        print("=" * 80, *names, "-" * 80, text, "", sep="\n")


if __name__ == "__main__":
    main()
