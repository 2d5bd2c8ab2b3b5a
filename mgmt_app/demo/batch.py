"""Run several `guacs` commands in one process, since starting one costs far more than an administrator's command."""

import json
import sys

from guacs.cli import main

if __name__ == "__main__":
    for command in json.loads(sys.argv[1]):
        try:
            main(command, prog_name="guacs")
        except SystemExit as end:
            if end.code:
                raise
