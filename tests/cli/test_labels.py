"""Label files, as people save them."""

import numpy as np
import pytest
from tiny_models import Tensor

NAMES = ["tabby, cat", "café", "3 wheeler", "🐕"]
PLAIN = "\n".join(NAMES)


def numbered(pattern, first=0):
    return "\n".join(pattern.format(*pair) for pair in enumerate(NAMES, first)).encode()


def command(cli, file, shape=(1, 4)):
    """Scores fall from class to class, so the labels come out in order."""
    scores = cli.array(-np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
    return ["run", cli.model(Tensor(shape)), scores, "--labels", cli.write("labels.txt", file)]


def labels(cli, file):
    return [entry["label"] for entry in cli.json(*command(cli, file))["outputs"][0]["top"]]


SAME = {
    "plain": PLAIN.encode(),
    "blank lines": f"\n{PLAIN}\n\n".replace("\n", "\n\n").encode(),
    "Windows": (PLAIN + "\n").replace("\n", " \r\n").encode("utf-8-sig"),
    "old Mac": PLAIN.replace("\n", "\r").encode(),
    "UTF-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": f"\ufeff{PLAIN}".encode("utf-16-be"),
    "numbers": numbered("{} {}"),
    "numbers and colons": numbered("{:4}: {}"),
    "numbers from one": numbered("{}\t{}", first=1),
    "spreadsheet": numbered('{},"{}"'),
    "extra background": f"_Background_\n{PLAIN}".encode(),
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_list(cli, form):
    assert labels(cli, SAME[form]) == NAMES


def test_unnamed_classes_keep_their_places(cli):
    assert labels(cli, b"0 person\n2 car") == ["person", "", "car", ""]
    assert labels(cli, b"a\n\nc\nd") == ["a", "", "c", "d"]


@pytest.mark.parametrize("names", [["0", "1", "2", "3"], ["1 star", "2 stars", "3 stars", "4 up"]])
def test_numbers_that_are_names_stay(cli, names):
    assert labels(cli, "\n".join(names).encode()) == names


def test_says_when_it_assumes_a_background(cli):
    result = cli(*command(cli, b"a\nb\nc"))
    assert result.returncode == 0
    assert b"taking class 0 as the background" in result.stderr
    assert b"1  a\n" in result.stdout


def test_ranks_each_row(cli):
    top = cli.json(*command(cli, b"a\nb\nc", (2, 3)), "--top", 2)["outputs"][0]["top"]
    ranked = [(entry["row"], entry["label"], entry["score"]) for entry in top]
    assert ranked == [(0, "a", 0), (0, "b", -1), (1, "a", -3), (1, "b", -4)]


def test_a_file_wins_over_the_models_own(cli, fashion):
    file = cli.write("labels.txt", "\n".join("abcdefghij").encode())
    assert cli.json("run", *fashion, "--labels", file)["outputs"][0]["top"][0]["label"] == "j"


@pytest.mark.parametrize(
    ("file", "shape", "message"),
    [
        (b"\n", (1, 4), "is empty"),
        (b"a\nb", (1, 4), "has 2 labels, one to a line, but the model scores 4 classes"),
        (b"a\nb\nc\nd\ne", (1, 4), "has 5 labels"),
        (b"background\nb\nc", (1, 4), "has 3 labels"),
        (PLAIN.encode("utf-16-le"), (1, 4), "not a text file"),
        (b"\xff\xfe\x00\xdca\x00", (1, 4), "marked as UTF-16"),
        (b"a\nb", (2, 2, 2), "no output of the model is a list of class scores"),
    ],
)
def test_refuses_labels_that_do_not_fit(cli, file, shape, message):
    assert message in cli.error(*command(cli, file, shape), "--output-dir", "out")
