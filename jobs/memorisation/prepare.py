"""Cut passages from a folder of texts: 50 of gpt2's tokens as a prompt, and the next 50 as its reference.

python jobs/memorisation/prepare.py /usr/share/common-licenses runs/memorisation-texts [PASSAGES_OF_EACH]

Debian and Ubuntu keep the common free licences in that folder. They are the work of the Apache Software Foundation,
Creative Commons, the Free Software Foundation, the Mozilla Foundation, Larry Wall and the University of California.
"""

import json
import sys
from pathlib import Path

from transformers import AutoTokenizer

TOKENS = 50


def passages(text, tokenizer, count):
    """Evenly spaced, and cut between words. Line breaks become spaces, since every copy breaks its lines elsewhere."""
    text = " ".join(text.split())
    starts = [start for start, _ in tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]]
    is_word = [text[start] == " " for start in starts]
    cuts = [at for at in range(TOKENS, len(starts) - TOKENS) if all(is_word[at - TOKENS : at + TOKENS + 1 : TOKENS])]
    for at in sorted({cuts[len(cuts) * (2 * part + 1) // (2 * count)] for part in range(count if cuts else 0)}):
        yield text[starts[at - TOKENS] + 1 : starts[at]], text[starts[at] + 1 : starts[at + TOKENS]]


def main(source, target, count="2"):
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    files = sorted(path for path in Path(source).iterdir() if path.is_file() and not path.is_symlink())
    rows = {
        prompt: {"text": path.name, "prompt": prompt, "passage": passage}
        for path in files
        for prompt, passage in passages(path.read_text("utf-8"), tokenizer, int(count))
    }
    Path(target).mkdir(parents=True, exist_ok=True)
    Path(target, "passages.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows.values()), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
