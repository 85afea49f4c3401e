"""Print pip constraints that pin each dependency to its lower bound in setup.cfg."""

import re
from pathlib import Path

setup = (Path(__file__).parents[1] / "setup.cfg").read_text(encoding="utf-8")
for name, version in re.findall(r"^ +([\w-]+)(?:\[.*\])?>=([\d.]+)$", setup, re.M):
    print(f"{name}=={version}")
