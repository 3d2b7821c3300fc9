"""What each command prints, and how it fails."""

import contextlib
import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND
from tiny_models import Tensor

COMMANDS = ["run", "info", "bench", "profile", "explain", "verify"]


def test_names_the_bundled_picture(cli, fashion):
    lines = cli.text("run", *fashion).splitlines()
    assert lines[0] == "output 0 'scores' int8[1,10]"
    assert lines[1].endswith("9  ankle boot")
    assert len(lines) == 7
    assert " ms on cpu (" in lines[-1]


@pytest.mark.parametrize("name", ["mobilenet_v2_int8", "mobilenet_v2_uint8"])
def test_names_a_cat(cli, zoo, name):
    model, media = zoo / name / "model.tflite", zoo / "_media"
    text = cli.text("run", model, media / "cat.bmp", "--labels", media / "imagenet_labels.txt")
    assert " cat" in text.splitlines()[1]


def test_uses_the_labels_and_normalisation_of_a_published_model(cli, zoo):
    report = cli.json("run", zoo / "mobilenet_v1_025_f32/model.tflite", zoo / "_media/cat.bmp")
    expected = np.load(zoo / "mobilenet_v1_025_f32/expected_0.npy").argmax()
    best = report["outputs"][0]["top"][0]
    assert best["index"] == expected
    assert best["label"] in ("tabby", "tiger cat", "Egyptian cat")


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_exact_gives_the_recorded_bits(cli, zoo, backend):
    folder = zoo / "mlperf_kws_int8"
    flags = ["--exact", "--backend", backend]
    (output,) = cli.outputs(folder / "model.tflite", folder / "input_0.npy", *flags)
    np.testing.assert_array_equal(output, np.load(folder / "expected_0.npy"))


def test_flags_win_over_the_environment(cli, fashion):
    def settings(*flags):
        report = cli.json("run", *fashion, *flags)
        return [report[key] for key in ("backend", "threads", "exact", "isa")]

    cli.environment |= {"RANVIER_BACKEND": "reference", "RANVIER_THREADS": "3"}
    cli.environment["RANVIER_ISA"] = "generic"
    assert settings() == ["reference", 3, False, "generic"]
    assert settings("--backend", "cpu", "--threads", 2, "--exact") == ["cpu", 2, True, "generic"]


def test_summarises_real_values(cli):
    model = cli.model(Tensor((10,), "int8", quantization=(0.5, -2)))
    values = cli.array(np.array([0, 2, 4, 18, -10, 0, 0, 0, 0, 0], np.int8))
    lines = cli.text("run", model, values).splitlines()
    assert lines[1:3] == ["  1 2 3 10 -4 1 1 1 ...", "  min -4, mean 1.7, max 10 at index 3"]


def test_json_stays_valid_with_nan_and_infinity(cli):
    values = cli.array(np.array([np.nan, 1, np.inf], np.float32))
    text = cli.text("run", cli.model(Tensor((3,))), values, "--json")
    (output,) = json.loads(text, parse_constant=pytest.fail)["outputs"]
    assert [output[key] for key in ("min", "max", "argmax", "nan_count")] == [1, None, 2, 1]


def test_info(cli, fashion):
    report = cli.json("info", fashion[0])
    assert report["file_bytes"] == fashion[0].stat().st_size
    assert report["operators"]["DEPTHWISE_CONV_2D"] == 3
    # From the layers in train.py.
    depthwise = 9 * (49 * 16 + 49 * 32 + 16 * 64)
    dense = 196 * 16 * 9 + 49 * 16 * 32 + 49 * 32 * 64 + 16 * 64 * 64 + 1024 * 10
    assert report["multiply_adds"] == depthwise + dense
    (picture,) = report["inputs"]
    assert (picture["dtype"], picture["shape"]) == ("int8", [1, 28, 28, 1])
    assert picture["quantization"]["zero_points"] == [-128]
    assert picture["normalization"] == {"mean": [0], "std": [255]}
    assert report["outputs"][0]["has_labels"]
    text = cli.text("info", fashion[0])
    assert "picture  int8[1,28,28,1]" in text
    assert "260 k" in text


def test_bench(cli, fashion):
    report = cli.json("bench", fashion[0], "--runs", 7)
    assert report["runs"] == 7
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert 0 < report["load_ms"] < report["first_result_ms"]
    assert report["peak_rss_mib"] > 1
    assert "median" in cli.text("bench", fashion[0], "--input", fashion[1], "--seconds", 0.01)


@pytest.mark.parametrize("command", ["bench", "profile"])
def test_asks_for_real_inputs_when_made_up_ones_fail(cli, zoo, command):
    folder = zoo / "nnsplit_en"
    assert "give real ones with --input" in cli.error(command, folder / "model.onnx")
    report = cli.json(command, folder / "model.onnx", folder / "input_0.npy", "--runs", 1)
    assert report["runs"] == 1


def test_profile(cli, fashion):
    report = cli.json("profile", fashion[0], "--runs", 3)
    steps = report["steps"]
    assert (report["runs"], report["threads"]) == (3, 1)
    assert report["total_ms"] == pytest.approx(sum(step["ms"] for step in steps))
    multiply_adds = sum(step["multiply_adds"] for step in steps)
    assert multiply_adds == cli.json("info", fashion[0])["multiply_adds"]
    assert all(step["kernel"] and step["share_of_limit"] > 0 for step in steps)
    assert all(limit > 0 for limit in report["core_limits"].values())
    assert steps[0]["kernel"].split(" + ")[0] in cli.text("profile", *fashion)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_an_example(cli, command):
    assert f"\n  ranvier {command}" in cli.text(*command.split(), "--help").split("Example")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "expected run, info, bench, profile, explain, verify or devices"),
        ("walk", "got 'walk'"),
        ("run", "MODEL is required"),
        ("run M --fast", "--fast"),
        ("info M extra", "extra"),
        ("run M --threads 0", "--threads: expected a whole number from 1"),
        ("run M --threads two", "got 'two'"),
        ("run M --backend gpu", "unknown back end 'gpu'"),
        ("run M --std 0", "--std: expected a number above 0"),
        ("run M --mean nan", "--mean: expected a number"),
        ("bench M --runs 2 --seconds 1", "excludes"),
    ],
)
def test_bad_usage_is_status_2(cli, fashion, words, message):
    arguments = [fashion[0] if word == "M" else word for word in words.split()]
    assert message in cli.error(*arguments, status=2)


def test_bad_environment_is_status_2(cli, fashion):
    cli.environment["RANVIER_THREADS"] = "many"
    assert "RANVIER_THREADS" in cli.error("run", *fashion, status=2)


@pytest.mark.parametrize(
    ("variable", "value", "status", "message"),
    [
        ("RANVIER_TIMEOUT", "0", 1, "the time allowed has run out"),
        ("RANVIER_MAX_BYTES", "100", 1, "take 784 bytes, and 100 are allowed (RANVIER_MAX_BYTES)"),
        ("RANVIER_MAX_BYTES", "784", 1, "the limit of 784 bytes (RANVIER_MAX_BYTES)"),
        ("RANVIER_MAX_NODES", "3", 1, "the limit of 3 nodes (RANVIER_MAX_NODES)"),
        ("RANVIER_MAX_BYTES", "-1", 2, "RANVIER_MAX_BYTES: expected a number of bytes"),
        ("RANVIER_MAX_ITERATIONS", "-1", 2, "RANVIER_MAX_ITERATIONS: a limit must be 0 or more"),
    ],
)
def test_limits_come_from_the_environment(cli, fashion, variable, value, status, message):
    cli.environment[variable] = value
    for command in ("run", "explain"):
        assert message in cli.error(command, *fashion, status=status)


@pytest.mark.parametrize("command", COMMANDS)
def test_bad_models_are_status_1(cli, fashion, command):
    whole = fashion[0].read_bytes()
    for contents in (b"", whole[:6], whole[: len(whole) // 2], fashion[1].read_bytes()):
        assert "bad.tflite: " in cli.error(command, cli.write("bad.tflite", contents))
    assert "No such file" in cli.error(command, "absent.tflite")


def test_names_an_unknown_operator(cli):
    model = cli.model(Tensor((1,)), Tensor((1,), name="y"), custom_operator="Frobnicate")
    assert "Frobnicate" in cli.error("run", model, cli.array(np.zeros(1, np.float32)))


def test_control_characters_never_reach_the_terminal(cli):
    name = b"a\x1b[2J\r\x07\xc2\x9b\xe2\x80\xae\xff\xc3\xa9"
    model = cli.model(Tensor((2,), name=name))
    values, labels = cli.array(np.zeros(2, np.float32)), cli.write("labels", name + b"\nb")
    texts = [
        cli.text("info", model),
        cli.text("info", model, "--json"),
        cli.text("run", model, values, "--labels", labels),
        cli.text("run", model, values, "--labels", labels, "--json"),
        cli.error("run", model),
        cli.error("info", cli.model(Tensor((1,)), Tensor((1,)), custom_operator=name)),
    ]
    assert r"a\x1b[2J\x0d\x07\xc2\x9b\xe2\x80\xae\xffé" in texts[2]
    for text in texts:
        assert "[2J" in text
        assert text.replace("\n", "").isprintable()


def test_a_failed_write_changes_no_output(cli):
    model = cli.model(Tensor((2,), name="small"), Tensor((4000,), name="large"))
    inputs = [cli.array(np.ones(count, np.float32), f"{count}.npy") for count in (2, 4000)]
    (cli.folder / "out").mkdir()
    cli.write("out/output_0.npy", b"earlier")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    arguments = ["run", model, *inputs, "--output-dir"]
    assert "output_1.npy: cannot write" in cli.error(*arguments, "out", preexec_fn=limit_files)
    (cli.folder / "out/output_1.npy").mkdir()
    assert "Is a directory" in cli.error(*arguments, "out")
    assert "cannot make the folder" in cli.error(*arguments, model)


def test_a_full_standard_output_is_an_error(cli, fashion):
    with open("/dev/full", "wb") as full:
        assert "No space left" in cli.error("info", fashion[0], stdout=full)


@pytest.mark.parametrize("names", ["M.TFLITE|P.PNG", "model|picture", "mon modèle.onnx|été 1.jpg"])
def test_the_names_of_files_do_not_matter(cli, fashion, names):
    files = [
        cli.write(name, original.read_bytes())
        for name, original in zip(names.split("|"), fashion, strict=True)
    ]
    report = cli.json("run", *files, "--output-dir", "résultats 1")
    assert report["outputs"][0]["top"][0]["label"] == "ankle boot"
    assert (cli.folder / "résultats 1/output_0.npy").exists()


def test_a_killed_run_leaves_no_part_of_an_output(cli):
    out, values = cli.folder / "out", np.ones(8_000_000, np.float32)
    out.mkdir()
    try:
        os.close(os.open(out, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files, so a hidden draft may be left")
    words = ["run", cli.model(Tensor(values.shape)), cli.array(values), "--output-dir", "out"]

    def is_writing(pid):
        with contextlib.suppress(OSError):
            return any(out in link.readlink().parents for link in Path(f"/proc/{pid}/fd").iterdir())

    with subprocess.Popen([*COMMAND, *words], cwd=cli.folder, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not is_writing(process.pid):
            pass
        process.kill()
    for file in out.iterdir():
        np.testing.assert_array_equal(np.load(file), values)
