"""Installs packages of conda-forge into a new folder, with micromamba if the machine has it.

Usage: conda.py [--no-deps] FOLDER PACKAGE...
"""

import asyncio
import shutil
import subprocess
import sys

from rattler import MatchSpec, VirtualPackage, install, solve

CHANNEL = "conda-forge"


async def with_rattler(folder: str, packages: list[str], is_alone: bool) -> None:
    """Needs nothing that pip cannot install."""
    records = await solve([CHANNEL], packages, virtual_packages=VirtualPackage.detect())
    if is_alone:
        records = [it for it in records if any(MatchSpec(package).matches(it) for package in packages)]
    await install(records, folder, show_progress=False)


def main() -> None:
    """micromamba comes first, since it knows the user's mirrors."""
    flags = [it for it in sys.argv[1:] if it == "--no-deps"]
    folder, *packages = sys.argv[1 + len(flags) :]
    if shutil.which("micromamba"):
        options = ["--quiet", "--yes", "--override-channels", f"--channel={CHANNEL}", f"--prefix={folder}"]
        subprocess.run(["micromamba", "create", *options, *flags, *packages], check=True)
    else:
        asyncio.run(with_rattler(folder, packages, bool(flags)))


if __name__ == "__main__":
    main()
