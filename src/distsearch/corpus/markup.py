"""WMT's markup: the SGML of 2020 and before, the XML since 2021, and the XML of NIST's mteval and of IWSLT."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser
from xml.etree import ElementTree

from distsearch.corpus.document import Role, SegmentId, Stream, brief
from distsearch.corpus.text import decode, require_few_lines
from distsearch.records import UserError

_KINDS: dict[Role, str] = {"source": "src", "reference": "ref", "output": "hyp"}
_SETS = {"srcset": "src", "refset": "ref", "tstset": "hyp"}
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});")


@dataclass
class _Column:
    texts: dict[SegmentId, str] = field(default_factory=dict)
    languages: set[str] = field(default_factory=set)


class Markup:
    """Takes either parser's events, and sorts the segments into the columns src, ref:TRANSLATOR and hyp:SYSTEM."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._columns: defaultdict[str, _Column] = defaultdict(_Column)
        self._ids: dict[SegmentId, None] = {}  # in the file's order
        self._seen = Counter[tuple[str, ...]]()
        self._open: dict[str, Mapping[str, str]] = {}  # the attributes of each open element, by its tag
        self._document = ""
        self._pieces: list[str] = []
        self._sided = False  # whether documents hold their own src, ref and hyp

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._open[tag.lower()] = attributes
        if tag.lower() == "seg":
            self._pieces = []
        elif tag.lower() == "doc":
            # SGML repeats a docid for each translator. In XML, a repeated id is another document.
            name = attributes.get("id", "")
            self._seen["doc", name] += bool(name)
            count = self._seen["doc", name]
            self._document = attributes.get("docid") or (f"{name} ({count})" if count > 1 else name)

    @property
    def in_segment(self) -> bool:
        return "seg" in self._open

    def data(self, text: str) -> None:
        if self.in_segment:
            self._pieces.append(text)

    def end(self, tag: str) -> None:
        if tag.lower() == "seg" and "supplemental" not in self._open:
            self._add(" ".join("".join(self._pieces).split()))
        self._open.pop(tag.lower(), None)

    def _add(self, text: str) -> None:
        document = self._open.get("doc", {})
        if kind := next((tag for tag in _KINDS.values() if tag in self._open), None):
            self._sided, side = True, self._open[kind]
            author, language = side.get("translator") or side.get("system"), side.get("lang") or side.get("language")
        else:
            tag = next((tag for tag in _SETS if tag in self._open), "srcset")
            kind, side = _SETS[tag], self._open.get(tag, {})
            author = side.get("refid") or side.get("sysid") or document.get("sysid")
            language = side.get("srclang" if kind == "src" else "trglang")
        name = kind if kind == "src" or author in (None, kind) else f"{kind}:{author}"
        place = self._document, self._open["seg"].get("id", "")
        segment = *place, self._seen[name, *place]
        self._seen[name, *place] += 1
        self._ids[segment] = None
        require_few_lines(self._location, len(self._ids))
        # As in sacreBLEU, test suites are not scored, and an empty segment in WMT's XML is no reference.
        if not (kind == "ref" and self._sided and (not text or "testsuite" in document)):
            self._columns[name].texts[segment] = text
            self._columns[name].languages |= {language} if language and language != "any" else set()

    def finish(self) -> "Markup":
        if self.in_segment:
            raise UserError(f"{self._location} ends inside a <seg>; fetch the whole file again")
        if not self._columns:
            raise UserError(
                f"{self._location} has no <seg> elements, so it is not in WMT's markup; "
                "text: before the name reads whole lines"
            )
        return self

    @property
    def columns(self) -> list[str]:
        return sorted(self._columns, key=lambda name: ([*_KINDS.values()].index(name[:3]), name))

    def pick(self, column: str | None, role: Role) -> list[Stream]:
        names = self._choose(column, role)
        languages = {language for name in names for language in self._columns[name].languages}
        if len(languages) > 1 and len(names) > 1:
            raise UserError(f"{self._location} mixes the languages {brief(sorted(languages))}; {self._remedy}")
        language, ids = languages.pop() if len(languages) == 1 else None, list(self._ids)
        references = (each.texts for name, each in self._columns.items() if name.startswith("ref"))
        referenced = frozenset().union(*references)
        brings = bool(referenced) and column is None and names == ["src"]
        shared = Stream([], ids=ids, referenced=referenced, brings_references=brings, language=language)
        return [replace(shared, texts=[*map(self._columns[name].texts.get, ids)]) for name in names]

    def _choose(self, column: str | None, role: Role) -> list[str]:
        if column and column in self._columns:
            return [column]
        wanted = column or _KINDS[role]
        names = [name for name in self.columns if wanted in (name[:3], name[4:])]
        if not (names or column or self._sided) and len({name[:3] for name in self._columns}) == 1:
            names = self.columns  # one direction's srcset serves as the other's references
        if not names:
            problem = f"has no column {column!r}" if column else f"holds no {role}"
            raise UserError(f"{self._location} {problem}; {self._remedy}")
        if len(names) > 1 and (role != "reference" or wanted not in _KINDS.values()):
            raise UserError(f"{self._location} has {len(names)} columns that could be the {role}; {self._remedy}")
        return names

    @property
    def _remedy(self) -> str:
        return f"add #COLUMN to its name, with one of {brief(self.columns)}"


class _SgmlParser(HTMLParser):
    """WMT's SGML leaves & and < bare inside segments, so a segment is taken as it stands, up to its end tag."""

    CDATA_CONTENT_ELEMENTS = ("seg",)  # type: ignore[misc]

    def __init__(self, location: str) -> None:
        super().__init__()
        self._location, self.markup = location, Markup(location)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.markup.start(tag, {name: value or "" for name, value in attrs})

    def handle_endtag(self, tag: str) -> None:
        if tag == "seg" and not self.markup.in_segment:
            raise UserError(f"{self._location} line {self.getpos()[0]} has </seg> without <seg>; repair the tag")
        self.markup.end(tag)

    def handle_data(self, data: str) -> None:
        if re.search(r"<seg\s", data, re.IGNORECASE):
            raise UserError(f"{self._location} line {self.getpos()[0]} opens a <seg> and does not close it; add </seg>")
        self.markup.data(_ENTITY.sub(lambda entity: html.unescape(entity[0]), data))


def read_sgml(location: str, data: bytes) -> Markup:
    parser, text = _SgmlParser(location), decode(location, data)
    try:
        parser.feed(text)
    except AssertionError as error:  # how the parser reports a declaration that it cannot read
        raise UserError(f"{location} line {parser.getpos()[0]} is not SGML ({error}); repair it") from None
    if re.search(r"<seg\s", parser.rawdata, re.IGNORECASE):
        raise UserError(f"{location} line {parser.getpos()[0]} opens a tag and does not close it; repair it")
    return parser.markup.finish()


def read_xml(location: str, data: bytes) -> Markup:
    """The parser fetches nothing from outside, and a file may declare no entities of its own."""
    text, markup = decode(location, data), Markup(location)
    if "<!ENTITY" in text:
        raise UserError(f"{location} declares entities, which are not expanded; write their text in their place")
    parser = ElementTree.XMLParser(target=markup)
    try:
        parser.feed(text.lstrip())
        parser.close()
    except ElementTree.ParseError as error:
        raise UserError(
            f"{location} is not well-formed XML ({error}); sgml: before the name reads looser markup, "
            "and text: whole lines"
        ) from None
    return markup.finish()


def resembles_sgml(start: str) -> bool:
    return re.match(r"<(?:srcset|refset|tstset|doc|seg)[\s>]|<p>\s*<seg\s", start, re.IGNORECASE) is not None


def resembles_xml(start: str) -> bool:
    """Sentences may start with <unk>, <s> or <2de>, so this asks for a declaration, a known root, or a tag alone."""
    known = r"<\?xml|<!DOCTYPE|<!--|<(?:dataset|mteval|tmx|xliff|html|url)[\s>]"
    alone = r"<(?!unk>|s>)[a-z][\w:.-]*(?: [^<>\n]*)?>\s*\n\s*<[a-z][\w:.-]*[ >].*(?:>\s*$)"
    return re.match(f"{known}|{alone}", start, re.IGNORECASE | re.MULTILINE) is not None
