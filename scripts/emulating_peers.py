"""Times angr or Unicorn on one x86-64 function, for the benchmark.

The arguments are the engine, the file, the function's address, its data in hex, and a number of runs.
"""

import json
import logging
import sys
import time
from collections.abc import Callable

import angr
import unicorn

BUFFER, STACK, END = 0x7000_0000, 0x7008_0000, 0x700F_0000

Runner = Callable[[int], int]


def with_angr(project: angr.Project, address: int, data: bytes) -> Runner:
    """Executes concretely, with angr's default engine."""
    options = {
        angr.options.ZERO_FILL_UNCONSTRAINED_MEMORY,
        angr.options.ZERO_FILL_UNCONSTRAINED_REGISTERS,
    }

    def run(seed: int) -> int:
        state = project.factory.blank_state(add_options=options)
        state.memory.store(BUFFER, data)
        prototype = "unsigned f(char *, unsigned)"
        function = project.factory.callable(address, prototype, concrete_only=True, base_state=state)
        return int(function(BUFFER, seed).concrete_value)

    return run


def with_unicorn(project: angr.Project, address: int, data: bytes) -> Runner:
    """Has no hooks and no cap on steps, which is Unicorn at its fastest."""
    machine, names = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64), unicorn.x86_const
    image = project.loader.main_object
    machine.mem_map(image.mapped_base, (image.max_addr - image.mapped_base | 0xFFF) + 1)
    for offset, content in image.memory.backers():
        machine.mem_write(image.mapped_base + offset, bytes(content))
    machine.mem_map(BUFFER, 0x10_0000)

    def run(seed: int) -> int:
        machine.mem_write(BUFFER, data)
        machine.mem_write(STACK - 8, END.to_bytes(8, "little"))
        machine.reg_write(names.UC_X86_REG_RSP, STACK - 8)
        machine.reg_write(names.UC_X86_REG_RDI, BUFFER)
        machine.reg_write(names.UC_X86_REG_RSI, seed)
        machine.emu_start(address, END)
        return int(machine.reg_read(names.UC_X86_REG_EAX))

    return run


def main() -> None:
    """Prints the seconds that the runs took, without loading, and their results."""
    logging.disable(logging.CRITICAL)
    engine, file, address, data, runs = sys.argv[1:]
    project = angr.Project(file, auto_load_libs=False)
    image = project.loader.main_object
    entry = int(address, 16) - image.linked_base + image.mapped_base
    run = {"angr": with_angr, "Unicorn": with_unicorn}[engine](project, entry, bytes.fromhex(data))
    start = time.perf_counter()
    results = [hex(run(seed)) for seed in range(int(runs))]
    print(json.dumps({"seconds": time.perf_counter() - start, "results": results}))


if __name__ == "__main__":
    main()
