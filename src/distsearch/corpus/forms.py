"""The table of file forms, with one reader for each."""

from collections.abc import Callable
from typing import NamedTuple

from distsearch.corpus import m2, markup, nested, tables, utterances
from distsearch.corpus.document import Document, Role, Stream
from distsearch.corpus.text import split_lines


class PlainText:
    columns = ()

    def __init__(self, location: str, data: bytes) -> None:
        self._lines = split_lines(location, data)

    def pick(self, column: str | None, role: Role) -> list[Stream]:
        return [Stream(self._lines)]


class Form(NamedTuple):
    title: str
    endings: tuple[str, ...]
    read: Callable[[str, bytes], Document]
    resembles: Callable[[str], bool] = lambda start: False  # whether a file that starts so is probably of this form


# A file is taken to resemble the first form that claims it.
FORMS = {
    "text": Form("plain text", (), PlainText),
    "parquet": Form("Parquet", ("parquet",), nested.ParquetFile, nested.resembles_parquet),
    "m2": Form("M2", ("m2",), m2.M2File, m2.resembles_m2),
    "sgml": Form("SGML markup", ("sgm", "sgml"), markup.read_sgml, markup.resembles_sgml),
    "xml": Form("XML markup", ("xml",), markup.read_xml, markup.resembles_xml),
    "jsonl": Form("JSON Lines", ("jsonl", "ndjson"), nested.read_json_lines, nested.resembles_json_lines),
    "json": Form("JSON", ("json",), nested.read_json, nested.resembles_json),
    "kaldi": Form("Kaldi's form, with an id before each line", (), utterances.read_kaldi, utterances.resembles_kaldi),
    "trn": Form("sclite's form, with an id after each line", (), utterances.read_trn, utterances.resembles_trn),
    "tsv": Form("a tab-separated table", ("tsv",), tables.read_tsv, tables.resembles_tsv),
    "csv": Form("a CSV table", ("csv",), tables.read_csv, tables.resembles_csv),
}
_START_BYTES = 2**18


def resembled_form(data: bytes) -> str | None:
    """The structured form that a file seems to have, whatever its name says."""
    start = data[:_START_BYTES].decode("utf-8-sig", "replace").lstrip()
    if len(data) > _START_BYTES:
        start = start.rpartition("\n")[0] or start
    return next((name for name, form in FORMS.items() if form.resembles(start)), None)
