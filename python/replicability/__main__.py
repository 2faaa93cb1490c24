from replicability.cli import program

program()
