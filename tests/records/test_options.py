"""One declaration gives a flag, a job key and a Python argument that agree."""

from dataclasses import dataclass, field
from typing import Annotated

import pytest
import typer
from pydantic import TypeAdapter

from distsearch.api.arguments import given_options
from distsearch.cli.flags import with_flags
from distsearch.corpus import LineFiles, Scoring, Selection
from distsearch.records import Decoding, Searches, Tuning, UserError
from distsearch.records.options import Option, Written, check_limits, declared
from distsearch.runs.jobfile import key_type
from distsearch.runs.options import OPTIONS, GivenOptions
from distsearch.runs.settings import Job, Setup


@dataclass(frozen=True)
class Made:
    heat: Annotated[float | None, Option("T", "Help.", low=0, high=2)] = None
    rolls: Annotated[tuple[int, ...], Option("1,2", "Help.", Written.SIZES, low=1, high=9)] = ()
    members: Annotated[tuple[str, ...], Option("M", "Help.", Written.MODEL, flag="--member")] = ()
    extra: Annotated[dict[str, str], Option("KEY=VALUE", "Help.", Written.PAIRS)] = field(default_factory=dict)
    labels: Annotated[tuple[str, ...] | None, Option("FILE", "Help.", Written.FILE_LINES)] = None
    turns: Annotated[tuple[tuple[str, str], ...], Option()] = ()

    def __post_init__(self):
        check_limits(self)


def from_flags(*arguments):
    @with_flags(declared(Made))
    def command(*, options):
        found.append(options.build(Made))

    found, app = [], typer.Typer()
    app.command()(command)
    app(list(arguments), standalone_mode=False)
    return found[0]


def from_keys(**keys):
    types = {name: TypeAdapter(key_type(declared(Made)[name], limited=False)) for name in keys}
    return GivenOptions({name: types[name].validate_python(value) for name, value in keys.items()}).build(Made)


def from_python(**arguments):
    return given_options(arguments, Made).build(Made)


def test_the_three_ways_agree(tmp_path):
    (labels := tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfyes\r\nno")
    expected = Made(heat=0.0, rolls=(1, 3, 4), members=("a", "b"), extra={"k": "v=w"}, labels=("yes", "no"))
    flags = ["--heat=0", "--rolls=1,3-4", "--member=a", "--member=b", "--extra=k=v=w", f"--labels={labels}"]
    assert from_flags(*flags) == expected
    assert from_keys(heat="0", rolls=[1, "3-4"], members=["a", "b"], extra={"k": "v=w"}, labels=str(labels)) == expected
    assert from_python(heat=0, rolls=(1, 3, 4), members=("a", "b"), extra={"k": "v=w"}, labels=labels) == expected
    assert from_flags() == from_keys() == from_python() == Made()


def test_an_option_without_help_is_a_key_and_no_flag():
    assert from_keys(turns=[["hi", "hello"]]).turns == (("hi", "hello"),)
    with pytest.raises(typer.TyperException, match="No such option"):
        from_flags("--turns=hi")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_flags("--heat=3"), "heat is 3.0, but must be from 0 to 2"),
        (lambda: from_keys(heat="3"), "heat is 3.0, but must be from 0 to 2"),
        (lambda: from_python(heat=3.0), "heat is 3.0, but must be from 0 to 2"),
        (lambda: from_flags("--extra=k"), "--extra is 'k', but must be KEY=VALUE"),
        (lambda: from_flags("--labels=absent.txt"), "absent.txt does not exist"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_no_name_is_declared_twice():
    holders = (Decoding, Job, LineFiles, Scoring, Searches, Selection, Setup, Tuning)
    assert sorted(name for holder in holders for name in declared(holder)) == sorted(OPTIONS)
