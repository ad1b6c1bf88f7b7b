"""The command line. click and printing live only here."""
