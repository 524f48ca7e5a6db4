"""Prints the methods and the strings of a DEX file, with no more of androguard than that takes."""

import sys
from pathlib import Path

from androguard.core.dex import DEX
from loguru import logger


def main() -> None:
    logger.remove()
    dex = DEX(Path(sys.argv[1]).read_bytes())
    for method in dex.get_encoded_methods():
        print(ascii(f"{method.get_class_name()}->{method.get_name()}{method.get_descriptor()}"))
    for text in dex.get_strings():
        print(ascii(text))


if __name__ == "__main__":
    main()
