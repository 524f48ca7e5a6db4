"""Prints angr's C for each function of a file, for the benchmark."""

import json
import logging
import sys

import angr


def main() -> None:
    """Prints one JSON object a line, with the address as the file states it. A function that fails is left out."""
    logging.disable(logging.CRITICAL)
    project = angr.Project(sys.argv[1], auto_load_libs=False)
    image = project.loader.main_object
    cfg = project.analyses.CFGFast(normalize=True, data_references=True)
    project.analyses.CompleteCallingConventions(cfg=cfg.model, recover_variables=True, analyze_callsites=True)
    for function in list(cfg.functions.values()):
        if image.contains_addr(function.addr) and not (function.is_plt or function.is_alignment):
            result = project.analyses.Decompiler(function, cfg=cfg.model, fail_fast=False).codegen
            if result is not None:
                address = function.addr - image.mapped_base + image.linked_base
                print(json.dumps({"address": hex(address), "code": result.text}))


if __name__ == "__main__":
    main()
