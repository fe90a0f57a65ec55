"""The command line: argument parsing and printing."""

from jaxdta.cli.commands import app


def main() -> None:
    app(prog_name="jaxdta")
