"""What the lab provides to these scripts."""

import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PROGRAM = CHECKOUT / "tests/lab/lab"


def jars(name: str) -> Path:
    """The folder of the jars that tests/lab/NAME/pom.xml lists."""
    return Path(subprocess.check_output([PROGRAM, "jars", name], text=True).strip())
