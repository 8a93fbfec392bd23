from refluid.cli import main

main(prog_name="refluid")
