import gzip
import threading

import fsspec
import pytest

from distsearch.corpus import read_corpus, read_lines, stream_lines
from distsearch.records import UserError
from distsearch.runs.remote import PatientOpener
from tests.services import Minio


def test_test_sets_on_s3(tmp_path, monkeypatch):
    opener = PatientOpener()
    with Minio(tmp_path) as minio:
        for name, value in minio.environment.items():
            monkeypatch.setenv(name, value)
        bucket = fsspec.filesystem("s3", skip_instance_cache=True)
        bucket.pipe_file("runs/a.tsv.gz", gzip.compress("en\tde\r\nHi\tGrüß dich\r\n".encode()))
        corpus = read_corpus("s3://runs/a.tsv.gz#en", ["s3://runs/a.tsv.gz#de"], opener=opener)
        assert (corpus.sources, corpus.references) == (["Hi"], [["Grüß dich"]])
        with pytest.raises(UserError, match="s3://runs/b does not exist"):
            read_lines("s3://runs/b", opener)

        # The server goes away in the middle of a long file, and comes back when the reader first waits for it.
        class Restart(threading.Event):
            waits = 0

            def wait(self, timeout=None):
                Restart.waits += 1
                if Restart.waits == 1:
                    minio.start()
                return False

        bucket.pipe_file("runs/long", b"a line of twenty ch\n" * 300_000)
        lines = stream_lines("s3://runs/long", PatientOpener(60, Restart()))
        first = next(lines)
        minio.stop()
        assert [first, *lines] == ["a line of twenty ch"] * 300_000 and Restart.waits

        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(UserError, match="cannot use s3://runs"):
            read_lines("s3://runs/a.tsv.gz#en", opener)
