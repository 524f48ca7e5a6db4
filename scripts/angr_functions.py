"""Prints the entry of each function that angr finds in a file, for the benchmark."""

import logging
import sys

import angr


def main() -> None:
    """Prints one hex address a line, as the file states it."""
    logging.disable(logging.CRITICAL)
    project = angr.Project(sys.argv[1], auto_load_libs=False)
    image = project.loader.main_object
    thumb_bit = 1 if project.arch.name.startswith("ARM") else 0
    for function in project.analyses.CFGFast(normalize=True).functions.values():
        if image.contains_addr(function.addr) and not (function.is_plt or function.is_alignment):
            print(hex((function.addr & ~thumb_bit) - image.mapped_base + image.linked_base))


if __name__ == "__main__":
    main()
