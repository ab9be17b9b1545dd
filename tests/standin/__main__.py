"""python -m tests.standin COMMAND ... runs a command on `bss2`, with the stand-in as the chip."""

import subprocess
import sys

import platformdirs

from tests.standin.rig import Rig

# A lasting folder, since a result names its calibration, and later commands must find that.
rig = Rig(platformdirs.user_cache_path("dendrotune", False, ensure_exists=True) / "stand-in")
command = [sys.executable, "-m", "dendrotune_desktop", *sys.argv[1:]]
sys.exit(subprocess.run([*command, "--backend", "bss2", "--launcher", rig.launcher]).returncode)
