from replicability._cli import program

program()
