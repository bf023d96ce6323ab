"""Choices and schemas: from files beside a job, or as Python values."""

import json

import pytest

from distsearch.api.arguments import given_options
from distsearch.records import Decoding, UserError
from distsearch.runs.job import load_job

SCHEMA = {"type": "object", "properties": {"größe": {"enum": [5, True, None]}}}


def from_python(**options):
    return given_options(options, Decoding).build(Decoding)


def from_mapping(**options):
    return load_job({"output": "run", "setups": {"a": {"model": "m", "source": "s"}}}, **options).setups[0].decoding


@pytest.mark.parametrize("build", [from_python, from_mapping])
def test_python_may_give_the_content_in_place_of_a_file(build):
    assert build(choices=["yes", "no"]).choices == build(choices=("yes", "no")).choices == ("yes", "no")
    assert json.loads("\n".join(build(json_schema=SCHEMA).json_schema)) == SCHEMA


@pytest.mark.parametrize("build", [from_python, from_mapping])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"choices": []}, "a list of one or more texts"),
        ({"choices": [1, 2]}, "a list of one or more texts"),
        ({"choices": {"a": 1}}, "a list of one or more texts"),
        ({"json_schema": ["{}"]}, "a file's name, or a dict"),
        ({"json_schema": {"const": {1}}}, "a value that JSON cannot"),
        ({"json_schema": "broken"}, r"broken is not JSON \(line 3\)"),
        ({"choices": "blank"}, "blank is empty; it needs one text a line"),
    ],
)
def test_other_values_are_refused(tmp_path, monkeypatch, build, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken").write_text('{\n\n"type" "string"}')
    (tmp_path / "blank").write_text("\n \n")
    with pytest.raises(UserError, match=message):
        build(**options)


def test_files_are_relative_to_the_job_and_may_be_saved_in_any_way(tmp_path):
    (tmp_path / "labels").write_bytes(b"\xef\xbb\xbfyes \r\n\r\nno")
    (tmp_path / "schema").write_bytes(json.dumps(SCHEMA, indent=2).replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    (job := tmp_path / "job.yaml").write_text(
        "output: run\ntest_sets: {t: {source: s, model: m}}\n"
        "systems: {a: {choices: labels}, b: {choices: [yes, no]}, c: {json_schema: schema}}"
    )
    a, b, c = (setup.decoding for setup in load_job(job).setups)
    assert a.choices == b.choices == ("yes", "no")
    assert json.loads("\n".join(c.json_schema)) == SCHEMA

    job.write_text(job.read_text().replace("json_schema: schema", "json_schema: {const: 5}"))
    with pytest.raises(UserError, match="json_schema takes a file's name"):
        load_job(job)
