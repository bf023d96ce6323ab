"""GEC references are tokenised, and a model's output often is not."""

import re
from collections.abc import Iterable

_CLITIC = r"(?i:n['’]t|['’](?:s|re|ve|ll|d|m))\b"
_TOKEN = re.compile(
    rf"""<unk> | `` | '' | \.\.+ | --+ | {_CLITIC}
    | (?:[A-Za-z]\.){{2,}}(?!\w) | (?:Mrs?|Ms|Dr|Prof|St|vs)\. | etc\.(?!\s*$)
    | (?i:can(?=not\b))
    | (?: (?!{_CLITIC}) (?: [\w\u0300-\u036f] | (?<=\w)[-/.&'’](?=\w) | (?<=\d)[,:](?=\d) ) )+
    | \S""",
    re.VERBOSE,
)
_LOOSE_MARK = re.compile(r"(?<!\S)[.,?!](?!\S)")
_ATTACHED_MARK = re.compile(r"\w[.,?!](?!\S)")


def retokenize(output: str, source: str = "") -> str:
    """Split English text in Penn Treebank style, as CoNLL-2014 and JFLEG are. Tokens of the source stay whole."""
    known = set(source.split())
    words = output.split()
    tokens: list[str] = []
    for position, word in enumerate(words, 1):
        # The pattern treats a full stop differently at the end of the sentence.
        found = _TOKEN.findall(word) if position == len(words) else _TOKEN.findall(word + " |")[:-1]
        tokens += [word] if word in known else found
    return " ".join(tokens)


def tokenization_warning(outputs: Iterable[str], references: Iterable[str]) -> str | None:
    """A warning where one side sets punctuation apart and the other does not."""
    (output_share, output_marks), (reference_share, reference_marks) = _loose_marks(outputs), _loose_marks(references)
    evidence = min(output_marks, reference_marks)
    if not evidence or abs(output_share - reference_share) <= 0.25 + 1 / evidence:
        return None
    if reference_share > output_share:
        return (
            "the references look tokenised and the outputs do not, which lowers the score; "
            "add --retokenize, or `retokenize: true` in the job file"
        )
    return "the outputs look tokenised and the references do not, which lowers the score; detokenise the outputs"


def _loose_marks(texts: Iterable[str]) -> tuple[float, int]:
    """The share of punctuation marks that stand alone, and the number of marks."""
    text = "\n".join(texts)
    loose, attached = len(_LOOSE_MARK.findall(text)), len(_ATTACHED_MARK.findall(text))
    return loose / max(1, loose + attached), loose + attached
