"""Written by reswarm. In IDA, run it with File > Script file, then `reswarm import` what it writes."""

import json
from collections.abc import Iterator

import ida_bytes
import ida_nalt
import idautils
import idc


def at_addresses() -> Iterator[tuple[str, int, str | None]]:
    for address, name in idautils.Names():
        if ida_bytes.has_user_name(idc.get_full_flags(address)):
            yield "name", address, name
    entries = set(idautils.Functions())
    for entry in sorted(entries):
        yield "function", entry, "yes"
        yield "comment", entry, idc.get_func_cmt(entry, 1) or idc.get_func_cmt(entry, 0)
    for address in idautils.Heads():
        if ida_nalt.is_userti(address):
            yield "prototype" if address in entries else "data_type", address, idc.get_type(address)
        if address not in entries:
            yield "comment", address, idc.get_cmt(address, False) or idc.get_cmt(address, True)


def types() -> str:
    ordinals = ",".join(map(str, range(1, idc.get_ordinal_limit())))
    # print_decls fails on an empty list.
    return str(idc.print_decls(ordinals, idc.PDF_INCL_DEPS | idc.PDF_DEF_FWD)) if ordinals else ""


def main() -> None:
    base = ida_nalt.get_imagebase()
    notes = [{"entity": "type", "value": types()}]
    for kind, address, value in at_addresses():
        if value and address >= base:
            notes.append({"entity": kind, "rva": hex(address - base), "value": value})
    sha256 = ida_nalt.retrieve_input_file_sha256()
    path = idc.get_idb_path() + ".reswarm.json"
    with open(path, "w", encoding="utf-8") as file:
        json.dump({"version": 1, "tool": "ida", "sha256": sha256 and sha256.hex(), "notes": notes}, file)
    print(f"reswarm: wrote {len(notes)} notes to {path}")


main()
