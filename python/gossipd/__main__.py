"""The `gossipd` command: hands over to the program that this package holds."""

import os
import signal
import sys
from importlib.resources import files
from typing import NoReturn


def main() -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    program = str(files("gossipd") / "bin/gossipd")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
