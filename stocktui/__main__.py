from stocktui.cli.process import program

program()
