"""`python -m berth_plugins.hints.language.training` writes the built-in weights again."""

import os
import sys
from pathlib import Path

import click

from berth_plugins.hints.language.network import BUILT_IN
from berth_plugins.hints.language.training.fit import EPOCHS, TEXTS, train

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@click.command()
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), default=BUILT_IN)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--texts", type=click.IntRange(1), default=TEXTS, show_default=True)
@click.option("--epochs", type=click.IntRange(1), default=EPOCHS, show_default=True)
def main(output: Path, seed: int, texts: int, epochs: int) -> None:
    """Train the classifier that reads hints."""
    if not output.parent.is_dir():
        raise click.BadParameter("its folder does not exist. Create it.", param_hint="--output")
    train(seed, texts, epochs, click.echo).save(output)
    click.echo(f"wrote {output}")


if __name__ == "__main__":
    # Sums depend on how threads split them, and NumPy read these settings when it was imported.
    if not _ONE_THREAD.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | _ONE_THREAD)
    main()
