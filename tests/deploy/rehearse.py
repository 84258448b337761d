"""Follow the commissioning guide, command by command: python tests/deploy/rehearse.py NEW_DIRECTORY

It installs Steelsight twice and records in real time, so it is not among the tests. The directory
is used as $HOME.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

if __name__ == "__main__":
    home = Path(sys.argv[1]).absolute()
    home.mkdir()
    guide = (ROOT / "docs" / "commissioning.md").read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    script = "".join(["trap 'jobs -p | xargs -r kill' EXIT\n", *blocks])
    environment = {**os.environ, "HOME": str(home)}
    sys.exit(subprocess.run(["bash", "-exc", script], cwd=ROOT, env=environment).returncode)
