"""Finds the COM interfaces that C headers declare, and the GUIDs that they name."""

import re
import uuid
from pathlib import Path

from clang.cindex import Cursor, CursorKind, TranslationUnit

HEADERS = """
    windows activscp amsi audioclient bits d3d11 dxgi exdisp iads mmdeviceapi mscoree mstask msxml netfw
    netlistmgr shlobj strmif taskschd urlmon wbemcli wbemdisp wincodec wuapi uuids
"""
GUID = re.compile(
    r"(?:DEFINE_(OLE)?GUID|OUR_GUID_ENTRY)\s*\(\s*((?:IID|DIID|CLSID|FOLDERID)_\w+)\s*,([\s\w,]+)\)"
)
# All that `DEFINE_OLEGUID` leaves out.
OLE_END = [0xC0, 0, 0, 0, 0, 0, 0, 0x46]


def guids(unit: TranslationUnit) -> dict[str, str]:
    """Their names, by their bytes in hex. One that is nearly all zeros would be found by chance."""
    found: dict[str, str] = {}
    for path in sorted({it.include.name for it in unit.get_includes()}):
        for is_ole, name, text in GUID.findall(Path(path).read_text(encoding="latin-1")):
            numbers = [int(it.strip().rstrip("Ll"), 0) for it in text.split(",")]
            first, second, third, *rest = numbers + (OLE_END if is_ole else [])
            node = int.from_bytes(bytes(rest[2:]))
            whole = uuid.UUID(fields=(first, second, third, rest[0], rest[1], node))
            if any(rest):
                found.setdefault(whole.bytes_le.hex(), name)
    return found


def tables(unit: TranslationUnit) -> dict[str, list[Cursor]]:
    """The members of each interface's table, by the interface's name."""
    return {
        it.spelling.removesuffix("Vtbl"): list(it.type.get_fields())
        for it in unit.cursor.get_children()
        if it.kind == CursorKind.STRUCT_DECL and it.spelling.endswith("Vtbl") and it.is_definition()
    }


def with_bases(methods: dict[str, list[str]]) -> dict[str, str]:
    """Each interface's line: the longest other one that it starts with, and its own methods."""
    by_methods = {tuple(own): name for name, own in sorted(methods.items(), reverse=True)}
    lines = {}
    for name, own in methods.items():
        count = next((it for it in range(len(own) - 1, 0, -1) if tuple(own[:it]) in by_methods), 0)
        lines[name] = "\t".join([by_methods.get(tuple(own[:count]), "") if count else "", *own[count:]])
    return lines
