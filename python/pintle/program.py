"""The program that the wheel holds."""

import os
import sys
from pathlib import Path

PROGRAM: Path = Path(__file__).parent / "bin" / "pintle"


def main() -> None:
    os.execv(PROGRAM, ["pintle", *sys.argv[1:]])
