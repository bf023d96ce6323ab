"""Write BANKING77's intents as plain words, and its questions with and without the list of intents.

python jobs/banking77/prepare.py data/banking77 runs/banking77-texts
"""

import csv
import json
import sys
from pathlib import Path


def words(intent):
    return intent.replace("_", " ").removesuffix("?").lower()


def main(source, target):
    labels = [words(intent) for intent in json.loads((source / "categories.json").read_text("utf-8-sig"))]
    with (source / "test.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    questions = [" ".join(row["text"].split()) for row in rows]
    ask = f"Options: {', '.join(labels)}. Which option is the intent of this bank customer's question?"
    files = {
        "labels.txt": labels,
        "intents.txt": [words(row["category"]) for row in rows],
        "questions.txt": questions,
        "with-options.txt": [f"{ask} {question}" for question in questions],
    }
    target.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (target / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
