from parity_run.cli import main

main()
