# Written by reswarm. Run it from Ghidra's Script Manager, to apply reswarm's notes.
# Ghidra must have been started through PyGhidra, as support/pyghidraRun does.
# @runtime PyGhidra

import json
import re
from typing import TYPE_CHECKING, Any

from ghidra.app.cmd.function import ApplyFunctionSignatureCmd
from ghidra.app.util.cparser.C import CParser, CParserUtils
from ghidra.program.model.address import Address
from ghidra.program.model.data import DataUtilities
from ghidra.program.model.symbol import SourceType

if TYPE_CHECKING:
    from ghidra.ghidra_builtins import (
        createBookmark,
        createFunction,
        createLabel,
        currentProgram,
        disassemble,
        getFunctionAt,
        monitor,
        removeFunctionAt,
        setPlateComment,
        setPreComment,
    )

NOTES = "[]"
NO_SERVICE: Any = None

STANDARD = "typedef void code;\n" + "".join(
    f"typedef signed {name} int{bits}_t; typedef unsigned {name} uint{bits}_t;\n"
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
)


def declare(header: str) -> bool:
    """Ghidra's parser stops at the first error, so after one it gets each declaration by itself."""
    types = currentProgram.getDataTypeManager()
    try:
        CParser(types, True, None).parse(STANDARD + header)
    except Exception:
        failures = 0
        for declaration in re.split(r"(?:(?<=;)|(?<=pop\)))\n(?=[a-z]|#pragma pack\(push)", header):
            try:
                CParser(types, True, None).parse(STANDARD + declaration)
            except Exception as error:
                print(f"reswarm: cannot apply the type {declaration[:60]!r}: {error}")
                failures += 1
        return failures == 0
    return True


def apply(kind: str, address: Address, key: str, value: str) -> bool:
    function = getFunctionAt(address)
    types = currentProgram.getDataTypeManager()
    if kind == "type":
        return declare(value)
    if kind == "name" and function:
        function.setName(value, SourceType.USER_DEFINED)
    elif kind == "name":
        createLabel(address, value, True, SourceType.USER_DEFINED)
    elif kind == "comment" and function:
        setPlateComment(address, value)
    elif kind == "comment":
        setPreComment(address, value)
    elif kind == "prototype" and function and "@<" not in value:
        # Ghidra takes all after the last space for the name, and would drop a star that touches it.
        spaced = value.replace("*f(", "* f(", 1)
        signature = CParserUtils.parseSignature(NO_SERVICE, currentProgram, spaced + ";", False)
        signature.setName(function.getName())
        command = ApplyFunctionSignatureCmd(address, signature, SourceType.USER_DEFINED)
        if not command.applyTo(currentProgram, monitor):
            raise ValueError(command.getStatusMsg())
    elif kind == "data_type":
        declaration = re.sub(r"(?=[\[)]|$)", f" reswarm_{address.getOffset() & 0xFFFFFFFF:x}", value, count=1)
        parsed = CParser(types).parse(f"typedef {declaration};")
        mode = DataUtilities.ClearDataMode.CLEAR_ALL_CONFLICT_DATA
        DataUtilities.createData(currentProgram, address, parsed, -1, mode)
    elif kind == "function" and value == "yes":
        disassemble(address)
        createFunction(address, f"FUN_{address}")
    elif kind == "function":
        removeFunctionAt(address)
    elif kind == "returns" and function:
        function.setNoReturn(value == "no")
    elif kind == "tag" and function:
        function.addTag(key)
    elif kind == "bookmark":
        createBookmark(address, "reswarm", value)
    else:
        return False
    return True


def main() -> None:
    base = currentProgram.getImageBase()
    notes = sorted(json.loads(NOTES), key=lambda note: note["entity"] not in ("type", "function"))
    applied = 0
    for note in notes:
        try:
            applied += apply(note["entity"], base.add(int(note["rva"], 16)), note["key"], note["value"])
        except Exception as error:
            print(f"reswarm: cannot apply the {note['entity']} at {note['rva']}: {error}")
    print(f"reswarm: applied {applied} of {len(notes)} notes")


main()
