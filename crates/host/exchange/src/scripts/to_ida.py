"""Written by reswarm. In IDA, run it with File > Script file, to apply reswarm's notes."""

import json
import re

import ida_nalt
import idc

NOTES = "[]"

# IDA has its own names for these.
STANDARD = "typedef void code;\n" + "".join(
    f"typedef __int{bits} int{bits}_t; typedef unsigned __int{bits} uint{bits}_t;\n"
    for bits in (8, 16, 32, 64)
)


def prototype(text: str) -> str:
    """IDA wants to be told when a prototype names registers."""
    return re.sub(r"(?:__\w+ )?\bf(?=[(@])", "__usercall f", text, count=1) if "@<" in text else text


def apply(kind: str, address: int, value: str) -> bool:
    is_entry = idc.get_func_attr(address, idc.FUNCATTR_START) == address
    if kind == "type":
        return bool(idc.parse_decls(STANDARD + value, idc.PT_SIL) == 0)
    if kind == "name":
        return bool(idc.set_name(address, value, idc.SN_NOCHECK | idc.SN_NOWARN))
    if kind == "comment" and is_entry:
        return bool(idc.set_func_cmt(address, value, 1))
    if kind == "comment":
        return bool(idc.set_cmt(address, value, False))
    if kind in ("prototype", "data_type"):
        return bool(idc.SetType(address, prototype(value) + ";"))
    if kind == "function" and value == "yes":
        return is_entry or bool(idc.add_func(address))
    if kind == "function":
        return bool(idc.del_func(address))
    if kind == "function_size":
        return bool(idc.set_func_end(address, address + int(value)))
    if kind == "returns" and is_entry:
        flags = idc.get_func_attr(address, idc.FUNCATTR_FLAGS) & ~idc.FUNC_NORET
        flags |= idc.FUNC_NORET if value == "no" else 0
        return bool(idc.set_func_attr(address, idc.FUNCATTR_FLAGS, flags))
    return False


def main() -> None:
    base = ida_nalt.get_imagebase()
    notes = sorted(json.loads(NOTES), key=lambda note: note["entity"] not in ("type", "function"))
    applied = sum(apply(note["entity"], base + int(note["rva"], 16), note["value"]) for note in notes)
    print(f"reswarm: applied {applied} of {len(notes)} notes")


main()
