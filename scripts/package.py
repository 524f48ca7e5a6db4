"""Packs a built executable into an archive and a Python wheel, and writes their checksums.

Usage: package.py TARGET EXECUTABLE FOLDER
"""

import base64
import hashlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLATFORMS = {
    "x86_64-unknown-linux-gnu": "manylinux_2_28_x86_64",
    "aarch64-unknown-linux-gnu": "manylinux_2_28_aarch64",
    "x86_64-pc-windows-gnu": "win_amd64",
    "aarch64-apple-darwin": "macosx_11_0_arm64",
}
CONTENTS = (
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
    "NOTICE",
    "Dockerfile",
    "deploy",
    "docs",
    "skills",
    ".claude-plugin",
)
NOTICES = ("LICENSE", "NOTICE", "THIRD-PARTY.txt")
REGULAR_FILE = 0o100000


def write_wheel(path: Path, version: str, platform: str, executable: Path, notices: Path) -> None:
    """The wheel has the executable alone, which an installer puts among the environment's scripts."""
    summary = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["description"]
    info = f"reswarm-{version}.dist-info"
    fields = [
        "Metadata-Version: 2.4",
        "Name: reswarm",
        f"Version: {version}",
        f"Summary: {summary}",
        "License-Expression: Apache-2.0",
        *(f"License-File: {name}" for name in NOTICES),
        "Description-Content-Type: text/markdown",
    ]
    wheel = f"Wheel-Version: 1.0\nGenerator: reswarm\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n"
    files = {
        f"reswarm-{version}.data/scripts/{executable.name}": executable.read_bytes(),
        **{f"{info}/licenses/{name}": (notices / name).read_bytes() for name in NOTICES},
        f"{info}/METADATA": "\n".join([*fields, "", ""]).encode() + (ROOT / "README.md").read_bytes(),
        f"{info}/WHEEL": wheel.encode(),
    }
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (REGULAR_FILE | (0o755 if "/scripts/" in name else 0o644)) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


def main() -> None:
    """Prints the paths of the archive and the wheel."""
    target, executable, folder = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]).resolve()
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    name, platform = f"reswarm-{version}-{target}", PLATFORMS[target]
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"reswarm-{version}-py3-none-{platform}.whl"
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / name
        tree.mkdir()
        shutil.copy(executable, tree)
        for part in CONTENTS:
            if (ROOT / part).is_dir():
                shutil.copytree(ROOT / part, tree / part)
            else:
                shutil.copy(ROOT / part, tree)
        licences = subprocess.check_output([sys.executable, ROOT / "scripts/licences.py", target], cwd=ROOT)
        (tree / "THIRD-PARTY.txt").write_bytes(licences)
        archive = shutil.make_archive(
            str(folder / name), "zip" if "windows" in target else "gztar", scratch, name
        )
        write_wheel(wheel, version, platform, executable, tree)
    packed = sorted(folder.glob(f"reswarm-{version}-*"))
    sums = (f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.name}\n" for it in packed)
    (folder / "SHA256SUMS").write_text("".join(sums))
    print(archive, wheel, sep="\n")


if __name__ == "__main__":
    main()
