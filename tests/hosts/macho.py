"""Checks with LLVM's tools what macOS would ask of an executable before running it.

Usage: macho.py EXECUTABLE
"""

import hashlib
import re
import struct
import subprocess
import sys
import unittest
from pathlib import Path

EXECUTABLE = Path(sys.argv[1])
CODE_DIRECTORY = 0xFADE0C02


def dump(*flags: str) -> str:
    """llvm-objdump checks each table that it prints, and complains of a malformed one."""
    result = subprocess.run(
        ["llvm-objdump-19", "--macho", *flags, EXECUTABLE], check=False, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


class ForMacOs(unittest.TestCase):
    """Of the executable as it is packed."""

    def test_it_is_for_macos_11_on_arm64_with_a_large_stack(self) -> None:
        """The wheel's tag promises that version, and decompiling needs the stack."""
        headers = dump("--private-headers")
        for expected in [r"ARM64 .* EXECUTE .* TWOLEVEL .*PIE", r"platform macos\n.*\n +minos 11\.0\n"]:
            self.assertRegex(headers, expected)
        self.assertIn(f"stacksize {256 << 20}\n", headers)

    def test_each_import_comes_from_a_library_that_macos_has(self) -> None:
        """None is left to be looked for in whatever is loaded."""
        libraries = re.findall(r"^\t(\S+)", dump("--dylibs-used"), re.MULTILINE)
        self.assertEqual([it for it in libraries if not it.startswith(("/usr/lib/", "/System/Library/"))], [])
        imports = dump(
            "--bind", "--lazy-bind", "--weak-bind", "--rebase", "--chained-fixups", "--unwind-info"
        )
        self.assertRegex(imports, r"libSystem +_sandbox_init\b")
        self.assertRegex(imports, r"Security +_SecTrustEvaluateWithError\b")
        self.assertNotRegex(imports, "flat-namespace")

    def test_its_signature_has_the_hash_of_every_page(self) -> None:
        """On arm64, macOS kills a program whose signature does not."""
        (offset,) = re.findall(r"LC_CODE_SIGNATURE\n.*\n +dataoff (\d+)", dump("--private-headers"))
        content = EXECUTABLE.read_bytes()
        signed, signature = content[: int(offset)], content[int(offset) :]
        directory = signature[signature.index(struct.pack(">I", CODE_DIRECTORY)) :]
        hashes, _, _, count, limit, _, _, _, page_bits = struct.unpack_from(">5I4B", directory, 16)
        pages = [signed[at : at + (1 << page_bits)] for at in range(0, len(signed), 1 << page_bits)]
        self.assertEqual((count, limit), (len(pages), len(signed)))
        self.assertEqual(
            directory[hashes:][: 32 * count], b"".join(hashlib.sha256(it).digest() for it in pages)
        )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
