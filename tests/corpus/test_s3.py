import gzip

import fsspec
import pytest

from distsearch.corpus import read_corpus, read_lines
from distsearch.records import UserError
from tests.services import Minio


def test_test_sets_on_s3(tmp_path, monkeypatch):
    with Minio(tmp_path) as minio:
        for name, value in minio.environment.items():
            monkeypatch.setenv(name, value)
        bucket = fsspec.filesystem("s3", skip_instance_cache=True)
        bucket.pipe_file("runs/a.tsv.gz", gzip.compress("en\tde\r\nHi\tGrüß dich\r\n".encode()))
        corpus = read_corpus("s3://runs/a.tsv.gz#en", ["s3://runs/a.tsv.gz#de"])
        assert (corpus.sources, corpus.references) == (["Hi"], [["Grüß dich"]])
        with pytest.raises(UserError, match="s3://runs/b does not exist"):
            read_lines("s3://runs/b")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(UserError, match="cannot read s3://runs/a"):
            read_lines("s3://runs/a.tsv.gz#en")
