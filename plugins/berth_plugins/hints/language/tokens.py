"""What the classifier reads: words, and terms with their names taken out."""

from dataclasses import dataclass

from berth_plugins.hints.language.cluster import Meaning
from berth_plugins.hints.language.lexicon import PLAIN, Word
from berth_plugins.hints.language.text import is_han

HAN = "han"
NUMBER = "number"
#: A word, its class, and two more things about it. Any but the class may be empty.
Features = tuple[str, str, str, str]


@dataclass(slots=True)
class Token:
    #: Where it stands in the text as written.
    start: int
    end: int
    word: Word | None = None
    meaning: Meaning | None = None
    #: Of a term: "plural" for a level, "store" or "role" for a workload, a topic for a value.
    detail: str = ""

    @property
    def word_class(self) -> str:
        return self.word.word_class if self.word else ""

    @property
    def sort(self) -> str:
        return self.meaning.sort if self.meaning else "word"

    @property
    def is_mention(self) -> bool:
        return self.sort in ("workload", "value")

    @property
    def features(self) -> Features:
        if self.word is not None:
            lemma, word_class = self.word.lemma, self.word.word_class
            if word_class == PLAIN and is_han(lemma):
                word_class = HAN
            if " " in lemma:
                parts = lemma.split()
                return lemma, f"<{word_class}>", f"{parts[0]}+", f"+{parts[-1]}"
            return lemma, f"<{word_class}>", self.word.ending and f"-{self.word.ending}", ""
        assert self.meaning is not None
        sort, level = self.meaning.sort, self.meaning.level
        if sort == "workload":
            return "", "<workload>", "", ""
        if sort == "level":
            return "", "<level>", f"<{level}>", "-s" if self.detail else ""
        if level is not None:
            return "", "<value>", "<place>", f"<a {level}>"
        return self.detail and f"<{self.detail} value>", "<value>", "<kind>", ""
