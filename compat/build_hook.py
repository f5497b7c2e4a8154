"""Makes `pip install` of this repository one step on Python 3.12 and later.

MMPose requires xtcocotools, which can't be installed there. A wheel that is built by such a Python
therefore asks for the stand-in beside this file. Build wheels for others with Python 3.11, so that
they name no local path.
"""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StandInHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.version_info >= (3, 12):
            stand_in = Path(self.root, "compat", "xtcocotools").as_uri()
            build_data["dependencies"].append(f"xtcocotools @ {stand_in}")
