"""YAML in which every scalar is text, so that a term may be `no`, and a label's value `1.10`."""

import yaml

TextLoader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def problem_in(error: yaml.YAMLError | UnicodeError) -> str:
    return getattr(error, "problem", None) or "it has a character that YAML forbids"
