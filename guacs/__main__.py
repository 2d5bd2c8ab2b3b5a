from guacs.cli import main

main(prog_name="guacs")
