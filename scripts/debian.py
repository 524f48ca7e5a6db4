"""Unpacks Debian's packages of any release and architecture into a folder, without installing them.

Usage: debian.py RELEASE ARCHITECTURE FOLDER PACKAGE...

They come from the mirror that the system uses, through lists of our own, so that the system's stay as they are.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str:
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return next(line.split()[0] for line in lines if line.split()[0].endswith("/debian/"))


def unpack(release: str, architecture: str, folder: Path, packages: list[str]) -> Path:
    """Does nothing if the folder is there. The lists are kept beside it."""
    if folder.exists():
        return folder
    state = folder.parent.resolve() / f"lists-{release}-{architecture}"
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",
        "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
        "Acquire::Languages": "none",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": "/dev/null",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    if not (state / "updated").exists():
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {release} main\n")
        subprocess.run([*apt, "update"], check=True)
        (state / "updated").touch()
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        subprocess.run([*apt, "download", *packages], check=True, cwd=scratch)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, Path(scratch) / "root"], check=True)
        shutil.move(Path(scratch) / "root", folder)
    return folder


if __name__ == "__main__":
    unpack(sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4:])
