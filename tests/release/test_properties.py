"""The project's own parsers, against generated files."""

import csv
import io
import json
import re
import tomllib
from urllib.parse import quote, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.release.notes import SET_ASIDE, Notes
from runner.release.redirects import with_routing
from runner.release.release import Release
from runner.release.settings.key_lines import json_places, toml_places
from runner.release.urls import encode_url
from runner.run.release_file import load_config
from runner.system.errors import RunnerError
from tests.release.projects import MEDIA, RELEASE_TOML, project

FORMATS = ("m.csv", "_redirects", "vercel.json")
segments = st.text("abZ9 ,;|\"'%?#$&+=(:é中\\", min_size=1, max_size=6)
tables = st.dictionaries(
    st.lists(segments, min_size=1, max_size=3).map(lambda parts: "/old/" + "/".join(parts)),
    st.tuples(segments.map(lambda part: "/new/" + quote(part)), st.sampled_from([301, 302, 303, 307, 308])),
    min_size=1,
    max_size=5,
)
PIECES = [
    *'/*:?#%,;\t \n"\\.@[](é\u2028',
    *("/a", "/b", "//", "..", ":splat", ":p*", "(.*)", "$1", "%2F", "%00", "301", "200", "source", "target"),
    *("https://", "www.example.org"),
]
noise = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    configs = {
        name: project(tmp_path_factory.mktemp("p"), more=f'[mappings]\nfile = "{name}"') for name in FORMATS
    }

    def read(name, text):
        """Each rule that is served, with its target and status. One that is set aside has none."""
        configs[name].mappings.file[0].write_bytes(text.encode())
        notes = Notes()
        release = with_routing(configs[name], Release({}), [], notes)
        rows = {row.source: (row.target, row.status) for row in release.mappings}
        rows |= {rule.pattern[0].rstrip("/") or "/": (rule.target, rule.status) for rule in release.rules}
        return rows or ({"/": ("/", 0)} if any(kind.startswith(SET_ASIDE) for kind in notes.whole()) else {})

    return read


def assert_placed(error, name):
    assert error.exit_code == 2
    for one in getattr(error, "errors", [error]):
        assert re.match(rf"\S+/{name}:[1-9]\d*: ", one.cause), one.cause


@given(
    table=tables,
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    bom=st.sampled_from(["", "\ufeff"]),
    above=st.sampled_from(
        [[], [["from", "to", "code"]], [["Our redirects"], [], ["Old URL", "New URL", "Status"]]]
    ),
)
def test_any_table_survives_any_csv_dialect(read, table, delimiter, quoting, ending, bom, above):
    text = io.StringIO()
    rows = [[quote(source, safe="/,;|\"'$&+="), *rest] for source, rest in table.items()]
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(above + rows)
    assert read("m.csv", bom + text.getvalue()) == table


@given(table=tables, indent=st.sampled_from([None, 2, "\t"]))
def test_the_other_formats_give_the_same_table(read, table, indent):
    rows = [(quote(source), target, status) for source, (target, status) in table.items()]
    assert read("_redirects", "".join(" {}\t{}  {}\n".format(*row) for row in rows)) == table
    rules = [dict(zip(("source", "destination", "statusCode"), row, strict=True)) for row in rows]
    assert read("vercel.json", json.dumps({"redirects": rules}, indent=indent)) == table


@pytest.mark.parametrize("name", FORMATS)
@given(source=noise, target=noise, start=st.sampled_from(["", "/"]))
def test_any_rule_is_served_safely_or_refused_by_line_and_never_dropped(read, name, source, target, start):
    source, target = "/" + source, start + target
    text = {
        "m.csv": f"source,target\n{source},{target}",
        "_redirects": f"{source} {target}",
        "vercel.json": json.dumps({"redirects": [{"source": source, "destination": target}]}),
    }
    try:
        table = read(name, text[name])
    except RunnerError as error:
        assert_placed(error, name)
        return
    assert table
    for path, (location, _) in table.items():
        assert re.fullmatch(r"/[^\x00-\x1f]*", path) and "//" not in path
        assert re.fullmatch(r"(/(?!/)|https?://)[!-~]*", location) and not set(location) & set('"\\')


@pytest.mark.parametrize("name", FORMATS)
@given(text=st.lists(noise, max_size=6).map("".join) | st.text())
def test_no_text_crashes_a_reader(read, name, text):
    try:
        read(name, text)
    except RunnerError as error:
        assert_placed(error, name)


@given(st.text())
def test_encoding_a_url_keeps_its_meaning_and_is_stable(typed):
    encoded = encode_url(typed)
    assert encode_url(encoded) == encoded and re.fullmatch(r"[!-~]*", encoded)
    assert unquote(encoded) == unquote(typed)


tricky = st.text("a \"'#[]{},=:.\\\n", max_size=5)
documents = st.dictionaries(
    tricky,
    st.recursive(
        st.integers() | tricky,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tricky, inner, max_size=3),
        max_leaves=10,
    ),
    max_size=4,
)


def write(value, path, out, lines, sign):
    """Append `value` to `out` as JSON (sign `:`) or TOML (sign `=`), noting the line of each part."""
    if not isinstance(value, dict | list):
        out.append(json.dumps(value))
        return
    is_list = isinstance(value, list)
    out.append("[" if is_list else "{")
    for index, (key, inner) in enumerate(enumerate(value) if is_list else value.items()):
        out.append("," * bool(index) + ("\n" if sign == ":" else " # ] \" '\n" if is_list else " "))
        lines[(*path, key)] = "".join(out).count("\n") + 1
        out.append("" if is_list else json.dumps(key) + sign)
        write(inner, (*path, key), out, lines, sign)
    out.append("]" if is_list else "}")


@given(documents)
def test_every_json_value_is_placed_on_its_line(document):
    out, lines = [], {}
    write(document, (), out, lines, ":")
    assert json.loads("".join(out)) == document
    assert dict(json_places("".join(out))) == lines


@given(st.lists(documents, min_size=1, max_size=3))
def test_every_toml_value_is_placed_on_its_line(items):
    out = ["text = '''\n[[list]]\n'''\nwhen = 2027-03-01 02:00:00Z\n"]
    lines = {("text",): 1, ("when",): 4, ("list",): 5}
    for index, item in enumerate(items):
        lines["list", index] = "".join(out).count("\n") + 1
        out.append("[[ list ]] # [x]\n")
        for key, value in item.items():
            lines["list", index, key] = "".join(out).count("\n") + 1
            out.append(json.dumps(key) + " = ")
            write(value, ("list", index, key), out, lines, "=")
            out.append("\n\n")
    assert tomllib.loads("".join(out))["list"] == items
    assert dict(reversed(list(toml_places("".join(out))))) == lines


TABLES = {
    "": "format name title window_ends site media deploy steps gates guard paths telegram",
    "site": "dir live_url build not_found clean_urls",
    "deploy": "target root preview_url reload",
    "media": "store endpoint site_path keys",
    "mappings": "file store",
    "verify": "keep allow access max_rate",
    "gates": "auto quorum signers",
    "guard": "patterns allow env_files",
    "telegram": "chat users",
    "webhook": "url",
}
VALUES = '1|-1|nan|true|""|"a"|"~a"|"http://["|[]|[1]|["a"]|[[]]|{}|{ a = 1 }|[{}]|[{ regex = "(" }]|02:00:00'


@pytest.mark.parametrize("table", TABLES)
@given(data=st.data())
def test_any_setting_is_accepted_or_refused_by_line(tmp_path, table, data):
    key, value = (
        data.draw(st.sampled_from(choices)) for choices in (TABLES[table].split(), VALUES.split("|"))
    )
    text, header = re.sub(rf"(?m)^{key} = .*\n", "", RELEASE_TOML + MEDIA), f"[{table}]\n" if table else ""
    text = (text if header in text else text + header).replace(header, f"{header}{key} = {value}\n", 1)
    (tmp_path / "release.toml").write_text(text)
    try:
        load_config(tmp_path / "release.toml")
    except RunnerError as error:
        assert_placed(error, "release.toml")
