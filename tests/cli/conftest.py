import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tiny_models import model_bytes

SOURCE = Path(__file__).resolve().parents[2]
COMMAND = [
    *os.environ.get("RANVIER_EMULATOR", "").split(),
    os.environ.get("RANVIER_COMMAND", str(SOURCE / "build/bin/ranvier")),
]


class Cli:
    """Runs the command in an empty folder, whatever RANVIER_* variables the caller has."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("RANVIER_")}

    def __call__(self, *arguments, **options):
        return subprocess.run(
            [*COMMAND, *map(str, arguments)],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            cwd=self.folder,
            env=self.environment,
            timeout=300,
        )

    def text(self, *arguments, **options):
        result = self(*arguments, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout.decode()

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def error(self, *arguments, status=1, **options):
        """The one message of a run that must fail, and leave no file behind."""
        before = self.files()
        result = self(*arguments, **options)
        message = result.stderr.decode()
        assert result.returncode == status, message
        assert not result.stdout
        assert message.startswith("ranvier: ")
        assert message.count("ranvier: ") == 1
        assert self.files() == before
        return message

    def outputs(self, *arguments):
        report = self.json("run", *arguments, "--output-dir", "out")
        return [np.load(self.folder / output["file"]) for output in report["outputs"]]

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents)
        return name

    def array(self, values, name="x.npy"):
        np.save(self.folder / name, values)
        return name

    def model(self, *tensors, **options):
        return self.write("model.tflite", model_bytes(tensors, **options))


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def fashion():
    """The bundled model and picture."""
    return SOURCE / "examples/fashion/model.tflite", SOURCE / "examples/fashion/picture.png"


@pytest.fixture
def zoo():
    models = Path(os.environ.get("RANVIER_SHARED", SOURCE.parent / "shared")) / "models"
    if not (models / "index.json").exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no data at {models}")
    return models
