"""The error rate of our word links against gold links, beside that of fast_align's published ones.

python -m benchmarks.alignment DATA/alignment
"""

import sys
from pathlib import Path

from distsearch.corpus import read_lines
from distsearch.scoring.aligner import align, grow_diag_final_and
from tests.scoring.gold_links import error_rate, published

ROUNDS = 3


def main(folder):
    for pair in ("en-fr", "ro-en"):
        sides = ([line.split() for line in read_lines(str(folder / f"{pair}.{side}"))] for side in ("src", "tgt"))
        pairs = list(zip(*sides, strict=True))
        ours = sorted(error_rate(folder, pair, align(pairs)) for _ in range(ROUNDS))
        joined = map(grow_diag_final_and, published(folder, pair, "forward"), published(folder, pair, "reverse"))
        theirs = error_rate(folder, pair, published(folder, pair, "grow-diagonal-final"))
        print(f"{pair}, alignment error rate on {len(pairs)} pairs")
        print(f"  ours, trained on those alone              {ours[0]:.3f} to {ours[-1]:.3f} in {ROUNDS} rounds")
        print(f"  fast_align's two directions, joined by us {error_rate(folder, pair, joined):.6f}")
        print(f"  as published                              {theirs:.6f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
