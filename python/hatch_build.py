"""Puts the program that $PINTLE_PROGRAM names into the wheel. `cargo xtask dist` builds both."""

import os
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        program = os.environ.get("PINTLE_PROGRAM")
        if not program:
            raise RuntimeError("set PINTLE_PROGRAM to the pintle program that the wheel is to hold")
        here = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["force_include"][os.path.abspath(program)] = "pintle/bin/pintle"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + os.environ.get("PINTLE_PLATFORM", here)
