import gzip
import os
import tracemalloc

import pytest

from melra.document import BadFields
from melra.effects.file import table_text
from melra.effects.file.table_model import Table
from melra.effects.file.tables import read_table
from melra.errors import MelraError

PLAIN = 'id,name\n1,Zoë €\n007,"a, b; ""c"""\n'
ROWS = [{"id": "1", "name": "Zoë €"}, {"id": "007", "name": 'a, b; "c"'}]


def read(bench, data, kind="csv", **options):
    (bench.work / "t").write_bytes(data.encode() if isinstance(data, str) else data)
    return list(read_table(Table(**{kind: "t"}, **options), bench.workspace))


def parted_by(mark):
    return PLAIN.replace(",", mark).replace(f"a{mark}", "a,")


SAVED = {
    "plain": PLAIN,
    "semicolons": parted_by(";"),
    "tabs": parted_by("\t"),
    "spaced": parted_by(", "),
    "declared": "sep=|\r\n" + parted_by("|"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r").encode("cp1252"),
    "no last line end": PLAIN.rstrip(),
    "empty rows": "\n,\n" + PLAIN.replace("\n", "\n\n,\n \n"),
    "empty columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "padded rows": PLAIN.replace("\n", ",\n").replace("name,", "name"),
    "padded header": PLAIN.replace("name", "name,,"),
    **{name: PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "utf-16-be": ("\ufeff" + PLAIN).encode("utf-16-be"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(bench, how):
    assert [row for _, row in read(bench, SAVED[how])] == ROWS


def test_a_row_has_the_line_on_which_it_begins(bench):
    rows = read(bench, 'Title\nid,note\n1,"a\n\nb"\n\n2, c \n', skip=1)
    assert rows == [(3, {"id": "1", "note": "a\n\nb"}), (7, {"id": "2", "note": " c "})]


@pytest.mark.parametrize(
    ("data", "options", "row"),
    [
        ("a;b\n1,5;2,5\n", {}, {"a": "1,5", "b": "2,5"}),
        ("a;b, c\n1;2\n", {}, {"a": "1", "b, c": "2"}),
        ("a;b,c\n1;2,3\n", {"delimiter": ";"}, {"a": "1", "b,c": "2,3"}),
        ("a\tb\n1\t2\n", {"delimiter": "tab"}, {"a": "1", "b": "2"}),
        ('name\n"Doe, J"\n', {}, {"name": "Doe, J"}),
        ("name\nDoe, J\n", {"delimiter": ";"}, {"name": "Doe, J"}),
        ("land,2024\nde,1\n", {}, {"land": "de", "2024": "1"}),
        ("1,2\na,b\n", {"skip": 0}, {"1": "a", "2": "b"}),
        ("a\nЖж\n".encode("cp1251"), {"encoding": "cp1251"}, {"a": "Жж"}),
        ("a\n" + "x" * 200_000, {}, {"a": "x" * 200_000}),
    ],
    ids=range(10),
)
def test_less_usual_tables(bench, data, options, row):
    assert read(bench, data, **options) == [(2, row)]


REFUSED = {
    "title": ("Users\n" + PLAIN, "line 1: .*`skip: 1`"),
    "title with a comma": ("Users, March\n\n" + parted_by(";"), "`skip: 2`"),
    "padded title": ("Users,\n,\n" + PLAIN, "line 1: .*title.*`skip: 2`"),
    "title of one column": ("Users\n\nname\nAnn\n", "line 1: .*title.*`skip`"),
    "no header": ("1,Ann\n2,Bob\n", "line 1: '1' looks like a value"),
    "repeated name": ("id,id \n1,2\n", "line 1: 2 columns are named 'id'"),
    "no name": ("id,,b\n1,2,3\n", "line 1: column 2 has no name, but line 2"),
    "short row": (PLAIN + "3\n", "line 4: this row has 1 cell, .*`delimiter`"),
    "long row": (PLAIN + "3,a,b\n", "line 4: this row has 3 cells, .*quote"),
    "shifted row": ("a,b,c\n1,x,\n2,Doe, J,\n", "line 3: this row has 4 cells"),
    "open quote": (PLAIN + '3,"a\n4,b\n', "line 4: a quote is not closed"),
    "stray quote": (PLAIN + '3,"a"b\n', "line 4: text follows a closing quote"),
    "two readings": ("a;b,c\n1;2,3\n", 'line 1: .*`delimiter: ","` or `delimiter: ";"`'),
    "bars": ("a|b\n1|2\n", r'`delimiter: "\|"`'),
    "quoted rows": ('"a,b"\n"1,2"\n', "each whole row is in quotes"),
    "joined": (PLAIN + "\ufeff" + PLAIN, "line 4: this repeats the header"),
    "total": ("a,b,c\nx,y,1\nx,z,2\nTotal,,3\n", "line 4: .*a total"),
    "units": ("a,b\n,kg\nx,2\n", "line 1: .*units"),
    "empty": ("", "has no header"),
    "json": ('[{"a": 1, "b": 2}]', "line 1: this is JSON"),
    "xlsx": (b"PK\x03\x04\x14\0", "is a spreadsheet"),
    "gzip": (gzip.compress(b"a"), "is compressed with gzip"),
    "unmarked utf-16": ("a,b\n".encode("utf-16-le"), "line 1: .*`encoding`"),
    "cut utf-16": (PLAIN.encode("utf-16") + b"\0", "`encoding`"),
    "two encodings": (PLAIN.encode() + b"3,\xe9\n", "line 4: this is not utf-8 .*`encoding`"),
    "another code page": (b"a\n\x81\x40\n", "line 2: this is not cp1252 .*`encoding`"),
}


@pytest.mark.parametrize("how", REFUSED)
def test_what_could_be_misread_is_refused(bench, how):
    data, says = REFUSED[how]
    with pytest.raises(MelraError, match=f"table_invalid: t.*{says}"):
        read(bench, data)


def test_lines_and_json_lines(bench):
    data = '\ufeff{"a": "\u2028"}\r\n \r\nnull\r[1]'
    assert read(bench, data, "jsonl") == [(1, {"a": "\u2028"}), (3, None), (4, [1])]
    assert read(bench, data, "lines", skip=1) == [(3, "null"), (4, "[1]")]
    for bad in ("{", "NaN", "1 2", "[" * 100_000):
        with pytest.raises(MelraError, match="t, line 2: this is not a JSON value"):
            read(bench, f"1\n{bad}", "jsonl")


@pytest.mark.parametrize("data", ['[\n  {"a": 1}\n]', '[{"a": 1},\n {"a": 2}]', '[{\n"a": 1}]'])
def test_a_json_array_is_not_json_lines(bench, data):
    with pytest.raises(MelraError, match="t, line 1: this begins a JSON array"):
        read(bench, data, "jsonl")


def test_a_table_is_streamed_whatever_the_policys_limit(bench, monkeypatch):
    read(bench, PLAIN)
    (bench.work / "t").write_text("a,b\n" + f"1,{'x' * 2000}\n" * 5000 + "2,é\n", "cp1252")
    tracemalloc.start()
    try:
        found = {row["b"] for _, row in read_table(Table(csv="t"), bench.workspace)}
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()
    assert found == {"x" * 2000, "é"}
    monkeypatch.setattr(table_text, "MAX_TABLE_BYTES", 1)
    with pytest.raises(MelraError, match="file_too_large"):
        read(bench, PLAIN)


@pytest.mark.parametrize(
    ("table", "code"),
    [
        (Table(csv="missing"), "file_not_found"),
        (Table(lines="."), "file_error"),
        (Table(lines="../outside/secret"), "path_outside_workspace"),
        (Table(glob="../outside/*"), "path_outside_workspace"),
        (Table(glob="*/../../outside/*"), "path_outside_workspace"),
    ],
)
def test_a_table_must_be_in_the_workspace(bench, table, code):
    with pytest.raises(MelraError, match=code):
        list(read_table(table, bench.workspace))


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("*", "a.txt b.md link.txt"),
        ("**/*.txt", "a.txt d/c.txt d/e/f.txt link.txt"),
        ("./d/**", "d/c.txt d/e/f.txt"),
        ("**/**/[cf].tx?", "d/c.txt d/e/f.txt"),
        ("*/c.txt", "d/c.txt"),
        (".*", ".hidden.txt"),
        ("b.md", "b.md"),
        ("*/secret", ""),
    ],
)
def test_a_glob_gives_files_in_order_and_stays_inside(bench, pattern, paths):
    bench.make(**dict.fromkeys(["b.md", "a.txt", ".hidden.txt", "d__c.txt", "d__e__f.txt"], ""))
    bench.make(home__secret="", **{"home__kept.txt": ""})
    links = {"link.txt": "a.txt", "out": "../outside", "out.txt": "../outside/secret", "d/up": ".."}
    for name, target in links.items():
        (bench.work / name).symlink_to(target)
    os.mkfifo(bench.work / "pipe.txt")
    workspace = type(bench.workspace)(bench.work, bench.work / "home", 1000)
    assert list(read_table(Table(glob=pattern), workspace)) == list(enumerate(paths.split(), 1))


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({}, "csv"),
        ({"csv": "a", "glob": "b"}, "glob"),
        ({"lines": "a", "delimiter": ","}, "delimiter"),
        ({"csv": "a", "delimiter": "::"}, "delimiter"),
        ({"glob": "a", "skip": 1}, "skip"),
    ],
)
def test_options_that_do_not_go_together_are_named(fields, key):
    with pytest.raises(BadFields) as refused:
        Table(**fields)
    assert list(refused.value.messages) == [key]


def test_a_glob_in_a_folder_that_is_not_there_is_a_mistake(bench):
    with pytest.raises(MelraError, match="no folder dsit"):
        list(read_table(Table(glob="dsit/*.html"), bench.workspace))
