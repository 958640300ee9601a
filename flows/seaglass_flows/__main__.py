"""The command line, as `python -m seaglass_flows`."""

from seaglass_flows.cli import main

main()
