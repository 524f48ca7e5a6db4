# Written by reswarm. Run it from Ghidra's Script Manager, then `reswarm import` what it writes.
# Ghidra must have been started through PyGhidra, as support/pyghidraRun does.
# @runtime PyGhidra

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ghidra.program.model.address import Address
from ghidra.program.model.data import DataTypeWriter
from ghidra.program.model.symbol import SourceType
from java.io import StringWriter

if TYPE_CHECKING:
    from ghidra.ghidra_builtins import (
        askFile,
        currentProgram,
        getDataAt,
        getEOLComment,
        getPlateComment,
        getPreComment,
        monitor,
    )


def at_addresses() -> Iterator[tuple[str, Address, str, str | None]]:
    for symbol in currentProgram.getSymbolTable().getPrimarySymbolIterator(True):
        if symbol.getSource() == SourceType.USER_DEFINED:
            yield "name", symbol.getAddress(), "", symbol.getName(True)
            data = getDataAt(symbol.getAddress())
            yield "data_type", symbol.getAddress(), "", data.getDataType().getName() if data else None
    for function in currentProgram.getFunctionManager().getFunctions(True):
        entry = function.getEntryPoint()
        yield "function", entry, "", "yes"
        if function.getSignatureSource() == SourceType.USER_DEFINED:
            yield "prototype", entry, "", function.getPrototypeString(True, False)
        for tag in function.getTags():
            yield "tag", entry, tag.getName(), "yes"
    for address in currentProgram.getListing().getCommentAddressIterator(currentProgram.getMemory(), True):
        comments = (getPlateComment(address), getPreComment(address), getEOLComment(address))
        yield "comment", address, "", "\n".join(filter(None, comments))


def types() -> str:
    manager, text = currentProgram.getDataTypeManager(), StringWriter()
    DataTypeWriter(manager, text).write(manager, monitor)
    return str(text.toString())


def main() -> None:
    base = currentProgram.getImageBase()
    notes = [{"entity": "type", "value": types()}]
    for kind, address, key, value in at_addresses():
        if value and address.hasSameAddressSpace(base) and address.subtract(base) >= 0:
            notes.append({"entity": kind, "rva": hex(address.subtract(base)), "key": key, "value": value})
    path = askFile("Notes for reswarm", "Write").getAbsolutePath()
    sha256 = currentProgram.getExecutableSHA256()
    with open(path, "w", encoding="utf-8") as file:
        json.dump({"version": 1, "tool": "ghidra", "sha256": sha256, "notes": notes}, file)
    print(f"reswarm: wrote {len(notes)} notes to {path}")


main()
