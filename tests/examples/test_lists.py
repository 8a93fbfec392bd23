import pytest

from examples.common import ListError, read_labels, read_list, write_list

COLUMNS = ("text", "label")
SAMPLES = [("café", 0), ("好", 1)]
CLEAN = "text\tlabel\ncafé\t0\n好\t1\n"
SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no header": "café\t0\n好\t1",
    "spaces": "café  0\n好 1 \n",
    "semicolons": CLEAN.replace("\t", ";"),
    "quoted commas": '"text","label"\n"café","0"\n"好","1"\n',
    "title and empty rows": "My data\t\n\t\n" + CLEAN + "\n\t\n",
    "other columns": "id\tLabel\tText\t\n7\t0\tcafé\t\n8\t1.0\t好\t\n",
    "joined": "text\tlabel\ncafé\t0\ntext\tlabel\n好\t1\n",
    "no-break spaces": "café\xa00\n好\xa01\n",
}
FAULTS = {
    "empty cell": (b"text\tlabel\na\t0\n\nb\t\n", r":4: expected text, label"),
    "extra cell": (b"a\t0\nb\tc\t1\n", r":2: expected text, label"),
    "named class": (b"a\t0\nb\tsport\n", r":2: the label is 'sport'"),
    "fraction": (b"a\t0.5\n", r":1: the label is '0.5'"),
    "nan": (b"a\tNaN\n", r":1: the label is 'NaN'"),
    "total": (b"a\t1\nb\t2\nc\t2\nTotal\t5\n", r":4: the label is 5, but no line has 4"),
    "gbk": ("a\t0\n好\t1\n".encode("gbk"), r":2: .*--encoding gbk"),
    "utf-16": (CLEAN.encode("utf-16"), r":1: .*--encoding utf-16"),
    "header only": (b"text\tlabel\n", r": there is a header, but no samples"),
    "empty": (b"\n", r": is empty"),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "train.tsv"


def samples(file, *encoding):
    rows = read_list(file, COLUMNS, *encoding)
    return list(zip([row["text"] for row in rows], read_labels(rows), strict=True))


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_list_reads_as_the_clean_one(file, form):
    file.write_bytes(SAVED_AS[form].encode())
    assert samples(file) == SAMPLES


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_a_named_encoding_is_read(file, encoding):
    file.write_text(CLEAN, encoding)
    assert samples(file, encoding) == SAMPLES


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_names_file_line_and_cause(file, fault):
    content, message = FAULTS[fault]
    file.write_bytes(content)
    with pytest.raises(ListError, match="train.tsv" + message):
        samples(file)


def test_quotes_and_commas_in_a_text_are_kept(file):
    texts = [('"No," she said', 0), ('a 5" nail; bent', 1)]
    file.write_text("".join(f"{text}\t{label}\n" for text, label in texts))
    assert samples(file) == texts
    write_list(file, COLUMNS, texts)
    assert samples(file) == texts


def test_a_held_out_class_must_be_known(file):
    file.write_text("a\t0\nb\t2\n")
    with pytest.raises(ListError, match=":2: the label is 2, but training has only 0 to 1"):
        read_labels(read_list(file, COLUMNS), classes=2)


def test_paths_start_at_the_list_and_must_exist(file):
    (file.parent / "clips" / "a").mkdir(parents=True)
    file.write_text("clips\\a 0\nclips/b 1\n")
    there, absent = read_list(file, ("path", "label"))
    assert there.path() == file.parent / "clips" / "a"
    with pytest.raises(ListError, match=r":2: .*b does not exist"):
        absent.path()
