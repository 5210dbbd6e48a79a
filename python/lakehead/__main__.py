"""The `lakehead` command."""

import signal
import sys

from lakehead._native import engine


def main() -> int:
    # The command handles Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return engine.ENGINE.main(["lakehead", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
