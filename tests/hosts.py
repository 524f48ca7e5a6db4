"""Runs our two scripts for IDA or Ghidra against a stand-in that remembers what it is told.

Usage: hosts.py (ida | ghidra) TO.py FROM.py. The lint checks the scripts against the real interfaces.
"""

import runpy
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

HOST, TO, FROM = sys.argv[1:]
OUTPUT = Path(FROM).with_name("host")
BASE = 0x100000
known: dict[str, dict[int, str]] = defaultdict(dict)


def remember(kind: str, address: int, value: str) -> int:
    known[kind][address] = value
    return 1


def module(name: str) -> MagicMock:
    parts = name.split(".")
    for count in range(len(parts)):
        sys.modules.setdefault(".".join(parts[: count + 1]), MagicMock())
    return sys.modules[name]


def ida() -> dict[str, object]:
    idc, nalt, utilities = module("idc"), module("ida_nalt"), module("idautils")
    module("ida_bytes")
    nalt.get_imagebase = lambda: BASE
    nalt.retrieve_input_file_sha256 = lambda: None
    nalt.is_userti = lambda address: address in known["type"]
    idc.get_idb_path = lambda: str(OUTPUT)
    idc.parse_decls = lambda text, _: remember("header", 0, text) - 1
    idc.get_ordinal_limit = lambda: 1 + len(known["header"])
    # As in IDA, every item of the list must be a number.
    idc.print_decls = lambda ordinals, _: "".join(known["header"][int(it) - 1] for it in ordinals.split(","))
    idc.set_name = lambda address, name, _: remember("name", address, name)
    idc.set_cmt = lambda address, text, _: remember("comment", address, text)
    idc.get_cmt = lambda address, _: known["comment"].get(address)
    idc.get_func_cmt = idc.get_cmt
    idc.SetType = lambda address, text: remember("type", address, text.removesuffix(";"))
    idc.get_type = known["type"].get
    utilities.Names = lambda: known["name"].items()
    utilities.Functions = lambda: [address for address, text in known["type"].items() if "(" in text]
    utilities.Heads = lambda: sorted({*known["comment"], *known["type"]})
    return {}


class Address(int):
    def add(self, offset: int) -> "Address":
        return Address(self + offset)

    def subtract(self, other: int) -> int:
        return self - other

    def hasSameAddressSpace(self, _: int) -> bool:
        return True

    def getOffset(self) -> int:
        return self


def signature(text: str) -> MagicMock:
    """As in Ghidra, all between the last space and the parameters is taken for the name."""
    start, parameters = text.removesuffix(";").split("(", 1)
    return MagicMock(text=f"{start.rsplit(' ', 1)[0]} f({parameters}")


def signature_command(address: int, parsed: MagicMock, _: object) -> MagicMock:
    """It fails, without raising, for a parameter of this name."""
    return MagicMock(
        applyTo=lambda *_: "refused" not in parsed.text and remember("type", address, parsed.text)
    )


def ghidra() -> dict[str, object]:
    for name in ("address", "data", "symbol"):
        module(f"ghidra.program.model.{name}")
    module("ghidra.program.model.address").Address = Address
    user = module("ghidra.program.model.symbol").SourceType.USER_DEFINED
    parser, program = module("ghidra.app.util.cparser.C"), MagicMock()
    parser.CParser().parse = lambda text: known["header"].setdefault(0, text)
    parser.CParserUtils.parseSignature = lambda _, __, text, ___: signature(text)
    module("java.io").StringWriter().toString = lambda: known["header"].get(0, "")
    module("ghidra.app.cmd.function").ApplyFunctionSignatureCmd = signature_command

    def function(address: int) -> MagicMock:
        return MagicMock(
            setName=lambda name, _: remember("name", address, name),
            getEntryPoint=lambda: address,
            getSignatureSource=lambda: user,
            getPrototypeString=lambda *_: known["type"][address],
        )

    def symbol(address: int) -> MagicMock:
        return MagicMock(
            getAddress=lambda: address, getName=lambda _: known["name"][address], getSource=lambda: user
        )

    program.getImageBase = lambda: Address(BASE)
    program.getExecutableSHA256 = lambda: None
    program.getSymbolTable().getPrimarySymbolIterator = lambda _: map(symbol, known["name"])
    program.getFunctionManager().getFunctions = lambda _: map(function, known["type"])
    program.getListing().getCommentAddressIterator = lambda *_: known["comment"]
    return {
        "currentProgram": program,
        "getFunctionAt": function,
        "setPlateComment": lambda address, text: remember("comment", address, text),
        "getPlateComment": known["comment"].get,
        "askFile": lambda *_: SimpleNamespace(getAbsolutePath=lambda: f"{OUTPUT}.reswarm.json"),
    } | dict.fromkeys(
        ("monitor", "createBookmark", "getDataAt", "getPreComment", "getEOLComment"), lambda *_: None
    )


built_ins = {"ida": ida, "ghidra": ghidra}[HOST]()
for script in (TO, FROM):
    runpy.run_path(script, built_ins)
