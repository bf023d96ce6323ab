"""Training pairs for grammar correction: JFLEG's and CWEB's development sets, and copies of them with further errors.

python jobs/replication/make_pairs.py DATA OUTPUT
"""

import random
import sys
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from pathlib import Path

from distsearch.corpus import read_lines

HELD_OUT_STRIDE = 15  # of JFLEG's sources, each with all four of its corrections
MAX_WORDS = 30  # of a web sentence; short ones teach more for their cost
EDIT_RATE = 1.5  # times that of JFLEG's learners
MISSPELLING_RATE = 0.13  # of the words with four or more letters
VOWELS = "aeiou"


def learners_edits(pairs):
    """For a correct word, what learners wrote in its place, and how likely each is."""
    seen, edits = Counter(), defaultdict(Counter)
    for source, target in pairs:
        wrong, right = source.split(), target.split()
        seen.update(right)
        for kind, start, end, low, high in SequenceMatcher(None, right, wrong, autojunk=False).get_opcodes():
            if kind == "insert" and high - low == 1 and start < len(right):
                edits[right[start]][f"{wrong[low]} {right[start]}"] += 1
            elif kind != "equal" and end - start == 1 and high - low <= 2:
                edits[right[start]][" ".join(wrong[low:high])] += 1
    return {word: {text: count / (seen[word] + 8) for text, count in found.items()} for word, found in edits.items()}


def misspelt(word, chance):
    at = chance.randrange(1, len(word) - 1)
    vowels = [place for place in range(1, len(word)) if word[place] in VOWELS] or [at]
    vowel = chance.choice(vowels)
    return chance.choice(
        [
            word[:at] + word[at + 1 :],
            word[:at] + word[at + 1 :],
            word[:at] + word[at] + word[at:],
            word[:at] + word[at + 1] + word[at] + word[at + 2 :],
            word[:vowel] + chance.choice(VOWELS) + word[vowel + 1 :],
            word[:vowel] + chance.choice(VOWELS) + word[vowel + 1 :],
            word[:at] + chance.choice(VOWELS) + word[at:],
        ]
    )


def inflected(word, known, chance):
    """Another form of the word, such as a singular for a plural."""
    stems = [word.removesuffix(ending) for ending in ("s", "es", "d", "ed", "ing", "ly")]
    forms = {stem + ending for stem in stems for ending in ("", "e", "s", "ed", "ing")} & known - {word}
    return chance.choice(sorted(forms)) if forms else word


def corrupted(sentence, edits, known, chance):
    words = []
    for word in sentence.split():
        options = edits.get(word, {})
        if chance.random() < EDIT_RATE * sum(options.values()):
            word = chance.choices(list(options), list(options.values()))[0]
        elif len(word) > 3 and word.isalpha():
            if chance.random() < MISSPELLING_RATE:
                word = misspelt(word, chance)
            elif chance.random() < 0.07:
                word = inflected(word, known, chance)
        words += word.split()
    if words and chance.random() < 0.1:
        words[0] = words[0].lower()
    return " ".join(words)


def main(data, output):
    def pairs(source, target):
        sides = ([" ".join(line.split()) for line in read_lines(str(data / name))] for name in (source, target))
        return list(zip(*sides, strict=True))

    essays = [entry for number in range(4) for entry in enumerate(pairs("jfleg/dev.src", f"jfleg/dev.ref{number}"))]
    dev = [pair for line, pair in essays if line % HELD_OUT_STRIDE == 0]
    real = [pair for line, pair in essays if line % HELD_OUT_STRIDE]
    web = [pair for pair in pairs("cweb/dev.src", "cweb/dev.ref") if 4 < len(pair[1].split()) <= MAX_WORDS]
    edits, chance = learners_edits(real), random.Random(0)
    known = {word for _, target in real + web for word in target.split()}
    synthetic = [(corrupted(target, edits, known, chance), target) for _, target in real + web + web]
    output.mkdir(parents=True, exist_ok=True)
    for name, chosen in (("train", real + real + synthetic), ("dev", dev)):
        for suffix, side in zip(("src", "tgt"), zip(*chosen, strict=True), strict=True):
            (output / f"{name}.{suffix}").write_text("".join(f"{line}\n" for line in side), encoding="utf-8")
        print(f"{len(chosen):,} pairs in {output / name}.*", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
