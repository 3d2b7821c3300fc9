"""devices, explain, verify, and the trace and the page that profile writes."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from tiny_models import chain_bytes

HOSTILE = "</script><img src=x onerror=alert(1)><!-- & \u00e9"
# Filters the steps down to one and clicks it; zooms out, and clicks the middle of the graph, where
# that node should now be; and clears the filter.
USER = """<script>
const find = (selector) => document.querySelector(selector);
const set = (selector, value) =>
  Object.assign(find(selector), { value }).dispatchEvent(new Event("input"));
set("#filter", "node 2345 ");
document.body.dataset.rows = document.querySelectorAll("#steps .row").length;
find("#steps .row").click();
set("#zoom", "0.25");
find("#detail-name").textContent = "";
const { x, y, width, height } = find("#graph canvas").getBoundingClientRect();
const middle = { clientX: x + width / 2, clientY: y + height / 2 };
find("#graph canvas").dispatchEvent(new MouseEvent("click", middle));
set("#filter", "");
</script>"""


@pytest.fixture
def no_opencl(cli):
    (cli.folder / "no-drivers").mkdir()
    cli.environment["OCL_ICD_VENDORS"] = str(cli.folder / "no-drivers")
    cli.environment.pop("OCL_ICD_FILENAMES", None)
    return cli


def test_devices(no_opencl):
    report = no_opencl.json("devices")
    assert [device["backend"] for device in report["devices"]] == ["cpu", "reference"]
    assert report["devices"][0]["memory_bytes"] > 1 << 20
    assert f"no OpenCL device: {report['why_no_opencl']}" in no_opencl.text("devices")


@pytest.mark.parametrize("command", ["run", "bench", "profile", "verify"])
def test_no_device_is_an_error_or_a_reported_fallback(no_opencl, fashion, command):
    for flags in (["--backend", "opencl"], ["--backend", "opencl,cpu", "--strict"]):
        assert "there is no OpenCL device" in no_opencl.error(command, *fashion, *flags)
    result = no_opencl(command, *fashion, "--backend", "opencl,cpu")
    assert result.returncode == 0
    assert result.stderr.decode().startswith("ranvier: opencl declines ")
    assert "there is no OpenCL device" in result.stderr.decode()


def test_explain_gives_the_reason_for_a_fallback(no_opencl, fashion):
    arguments = ["explain", fashion[0], "--backend", "opencl,cpu"]
    first = no_opencl.json(*arguments)["nodes"][0]
    assert (first["backend"], first["declined"][0]["declined_by"]) == ("cpu", "opencl")
    assert "declined by opencl: there is no OpenCL device" in no_opencl.text(*arguments)


@pytest.mark.parametrize("command", ["explain", "profile"])
def test_the_kernels_of_a_chain_get_a_line_each(cli, zoo, command):
    arguments = [command, zoo / "mobilenet_v1_025_f32/model.tflite", "--threads", 2]
    chains = [step["kernel"].split(" + ") for step in cli.json(*arguments)["steps"]]
    first, *others = max(chains, key=len)
    lines = cli.text(*arguments).splitlines()
    rest = ["+ " + kernel for kernel in others]
    at = next(n for n in range(len(lines)) if [s.strip() for s in lines[n:][: len(rest)]] == rest)
    assert lines[at - 1].index(first) == lines[at].index("+")


def test_a_device_is_chosen_by_number_or_name(cli):
    devices = [found for found in cli.json("devices")["devices"] if found["backend"] == "opencl"]
    if not devices:
        pytest.skip("no OpenCL device")
    arguments = ["explain", cli.write("m.tflite", chain_bytes(1)), "--backend", "opencl"]
    for choice in ("0", devices[0]["name"][1:].upper()):
        assert cli.json(*arguments, "--device", choice)["backend"] == "opencl"
    message = cli.error(*arguments, "--device", "abacus", status=2)
    assert f"the devices are 0 ({devices[0]['name']})" in message


@pytest.mark.parametrize("name", ["blazeface_fp16/model.tflite", "yunet_n_dynamic/model.onnx"])
def test_explain_accounts_for_every_node_of_the_file(cli, zoo, name):
    model = zoo / name
    report = cli.json("explain", model, model.parent / "input_0.npy")
    nodes = [node for node in report["nodes"] if node["name"].startswith("node ")]
    assert len(nodes) == sum(cli.json("info", model)["operators"].values())
    assert {"runs", "fused", "view"} <= {node["fate"] for node in nodes}
    assert {step for node in nodes for step in node["steps"]} == set(range(len(report["steps"])))
    assert 0 < max(step["live_bytes"] for step in report["steps"]) <= report["arena_bytes"]


@pytest.mark.parametrize("name", ["mlperf_resnet8_f32", "dtln_lstm_int8", "silero_vad"])
def test_verify_passes_real_models(cli, zoo, name):
    model, inputs = next((zoo / name).glob("model.*")), sorted((zoo / name).glob("input_*.npy"))
    report = cli.json("verify", model, *inputs)
    assert (report["agrees"], report["departure"]) == (True, None)
    assert report["checked_nodes"] > 0


def test_verify_fails_with_status_1(cli, zoo):
    # Tuned float kernels add in another order than the plain loops do, so some last bits differ.
    arguments = ["verify", zoo / "mlperf_resnet8_f32/model.tflite", "--tolerance", 0]
    result = cli(*arguments, "--json")
    departure = json.loads(result.stdout)["departure"]
    assert result.returncode == 1
    assert 0 < abs(departure["value"] - departure["expected"]) < 1e-3
    assert f"{departure['nodes'][0]} " in cli(*arguments).stdout.decode()


def test_trace(cli, fashion):
    report = cli.json("profile", *fashion, "--runs", 2, "--trace", "out/trace.json")
    events = json.loads((cli.folder / "out/trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["name"] for span in spans] == [step["node"] for step in report["steps"]]
    assert sum(span["dur"] for span in spans) == pytest.approx(report["total_ms"] * 1000)
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(spans))
    assert sum(event["ph"] == "C" for event in events) == len(spans)


def test_a_page_never_takes_the_place_of_a_pipe_or_a_link(cli, fashion):
    os.mkfifo(cli.folder / "pipe")
    assert "a device or a pipe" in cli.error("profile", *fashion, "--html", "pipe")
    (cli.folder / "link").symlink_to(cli.write("old.html", b""))
    cli.text("profile", *fashion, "--html", "link")
    assert (cli.folder / "old.html").read_text().startswith("<!DOCTYPE html>")


class Page(HTMLParser):
    """The document as Chromium has it once the script has run."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], {}
        browser = shutil.which("chromium")
        if not browser:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no Chromium")
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"]
        flags += [f"--user-data-dir={path.parent / 'browser'}", "--window-size=1280,800"]
        command = [browser, *flags, "--dump-dom", path.as_uri()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
        assert ":CONSOLE" not in result.stderr  # An exception, or a load that was refused.
        self.feed(result.stdout)

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, **dict(attrs)})

    def handle_data(self, data):
        if self.elements:
            self.texts.setdefault(self.elements[-1].get("id"), data)

    def having(self, **wanted):
        return [found for found in self.elements if wanted.items() <= found.items()]


def test_the_page_copes_with_thousands_of_nodes_and_keeps_names_as_text(cli):
    name = HOSTILE.replace("/", "")
    model = cli.write(name, chain_bytes(3000))
    cli.text("profile", model, "--runs", 1, "--html", "page.html")
    # Nodes get names only from ONNX, so one is put in as the library's own escaping would leave it.
    path = cli.folder / "page.html"
    escaped = json.dumps(HOSTILE)[1:-1].replace("<", "\\u003c")
    path.write_text(path.read_text().replace("(NEG)", f"({escaped})") + USER)
    page = Page(path)
    assert page.texts["model"] == name
    assert page.texts["detail-name"] == f"node 2345 ({HOSTILE})"
    assert page.having(tag="body")[0]["data-rows"] == "1"
    assert not page.having(tag="img")
    assert len(page.having(tag="script")) == 3
    assert not [found for found in page.elements if {"src", "href"} & found.keys()]
    assert page.having(id="graph")[0]["data-boxes"] == "3000"
    assert 5 < len(page.having(**{"class": "row"})) < 50
