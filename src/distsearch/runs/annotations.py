"""What a run stores beside a setup's records, so that the report needs neither tokenizers nor training data."""

import hashlib

from pydantic import BaseModel, ValidationError

from distsearch.records import UserError
from distsearch.runs.storage import Storage


class Annotations(BaseModel):
    subwords: dict[int, int] = {}  # each source's length for the model's tokenizer, by line
    split_punctuation: bool = True  # how the words of the next two are found
    frequencies: dict[str, int] = {}  # of the sources' words, in the training data
    links: dict[int, tuple[str, str]] = {}  # by line: the output that they are for, and the links in Pharaoh format
    aligned_with: str | None = None  # a digest of the aligner's further text; None for links that the user gave


def _name(setup: str) -> str:
    return f"annotations/{hashlib.sha256(setup.encode()).hexdigest()[:32]}.json"


def read_annotations(storage: Storage, setup: str) -> Annotations:
    try:
        return Annotations.model_validate_json(storage.read(_name(setup)))
    except FileNotFoundError:
        return Annotations()
    except ValidationError:
        raise UserError(f"{storage.path(_name(setup))} is damaged; delete it and run the job again") from None


def write_annotations(storage: Storage, setup: str, annotations: Annotations) -> None:
    storage.write(_name(setup), annotations.model_dump_json().encode())
