"""`python -m hint_training` writes the built-in weights again."""

import gc
from pathlib import Path

import click

from berth_plugins.hints.language.lexicon import CORPUS_WORDS
from berth_plugins.hints.language.network import SEEDS, save, weights_file
from berth_plugins.hints.language.text import DATA
from hint_training.corpus import CORPUS, corpus_words, lines
from hint_training.examples import example_of
from hint_training.fit import EPOCHS, train

_FOLDER = click.Path(exists=True, file_okay=False, writable=True, path_type=Path)


@click.command()
@click.option("--output", type=_FOLDER, default=DATA, help="A folder.  [default: the built-in one]")
@click.option("--seed", "seeds", type=click.IntRange(0), multiple=True, default=SEEDS)
@click.option("--epochs", type=click.IntRange(1), default=EPOCHS, show_default=True)
def main(output: Path, seeds: tuple[int, ...], epochs: int) -> None:
    """Train the classifier that reads hints: one network for each seed."""
    CORPUS_WORDS.write_text(corpus_words(), encoding="utf-8")
    folders = sorted(each for each in CORPUS.iterdir() if each.is_dir())
    languages = [[example_of(line) for line in lines(each)] for each in folders]
    # Or the collector would spend a fifth of the time on the examples' tokens.
    gc.freeze()
    for seed in seeds:
        save(train(languages, seed, epochs, click.echo), weights_file(seed, output))
        click.echo(f"wrote {weights_file(seed, output)}")


if __name__ == "__main__":
    main()
