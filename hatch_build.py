"""Compiles mdpc's loops while a wheel is built. If that fails, each is compiled on first use."""

import subprocess
import sys

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrecompileHook(BuildHookInterface):
    def initialize(self, version, build_data):
        command = [sys.executable, "-m", "mdpc.precompile"]
        try:
            subprocess.run(command, cwd=self.root, check=True, timeout=600)
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"loops will be compiled on first use: {error}")
        build_data["artifacts"].append("/mdpc/precompiled/")
