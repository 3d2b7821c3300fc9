"""Random graphs give what ONNX Runtime gives, with passes ("cpu") and without ("reference").

RANVIER_SEEDS=FIRST:END chooses other graphs, or more of them.
"""

import os

import numpy as np
import onnx
from random_graphs import RandomGraph
from runtimes import BACKENDS, RanvierError, difference, run_peer, run_ranvier


def faults_of(graph: RandomGraph) -> list[str]:
    inputs = list(graph.inputs.values())
    expected = run_peer(graph.model, inputs)
    faults = []
    for backend in BACKENDS:
        try:
            outputs = run_ranvier(graph.model, inputs, backend)
        except RanvierError as error:
            faults.append(f"{backend}: {error}")
            continue
        for actual, wanted in zip(outputs, expected, strict=True):
            scale = float(np.abs(wanted).max(initial=1))
            if found := difference(actual, wanted, 0, 1e-4 * scale):
                faults.append(f"{backend}: {found}")
    return faults


def test_random_graphs() -> None:
    first, end = map(int, os.environ.get("RANVIER_SEEDS", "0:500").split(":"))
    failures = []
    for seed in range(first, end):
        graph = RandomGraph(seed)
        if faults := faults_of(graph):
            nodes = "\n".join(onnx.helper.printable_node(node) for node in graph.nodes)
            failures.append(f"seed {seed}: {'; '.join(faults)}\n{graph.shapes}\n{nodes}")
    assert not failures, f"{len(failures)} graphs differ:\n" + "\n\n".join(failures[:10])
