"""`berth hint`."""

import click


@click.group()
def hint() -> None:
    """Try, check and improve placement hints."""
