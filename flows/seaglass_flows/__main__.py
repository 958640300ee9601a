from seaglass_flows.cli import main

main()
