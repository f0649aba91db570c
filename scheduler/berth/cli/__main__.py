from berth.cli import main

main(prog_name="berth")
