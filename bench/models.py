"""The published models of the shared data, with their pass rules."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bench.tflite_writer import serialize
from bench.workload import Array, Workload

DEFAULT_NAMES = [
    "mobilenet_v2_int8",
    "mobilenet_v2_uint8",
    "mobilenet_v1_025_f32",
    "mlperf_resnet8_f32",
    "person_detect_int8",
    "mlperf_kws_int8",
    "mlperf_anomaly_int8",
    "micro_speech_int8",
]

Record = dict[str, Any]


def _folder() -> Path:
    beside = Path(__file__).resolve().parents[2] / "shared"
    return Path(os.environ.get("RANVIER_SHARED") or beside) / "models"


def _records() -> dict[str, Record]:
    index = json.loads((_folder() / "index.json").read_text())
    return {record["name"]: record for record in index["models"] if record["format"] == "tflite"}


def _overlap(a: Array, b: Array) -> float:
    def area(low: Array, high: Array) -> float:
        return float(np.prod(np.maximum(high - low, 0)))

    shared = area(np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:]))
    return shared / (area(a[:2], a[2:]) + area(b[:2], b[2:]) - shared)


def _all_have_partners(rule: Record, these: list[Array], those: list[Array]) -> bool:
    def detections(outputs: list[Array]) -> list[tuple[Array, float, float]]:
        count = int(outputs[rule["count"]][0])
        boxes, classes, scores = (outputs[rule[key]][0] for key in ("boxes", "classes", "scores"))
        return list(zip(boxes, classes, scores, strict=True))[:count]

    return all(
        any(
            kind == other_kind
            and abs(score - other_score) <= rule["score_atol"]
            and _overlap(box, other_box) >= rule["min_iou"]
            for other_box, other_kind, other_score in detections(those)
        )
        for box, kind, score in detections(these)
        if score >= rule["min_score"]
    )


def _meets_rule(record: Record, index: int, outputs: list[Array], goldens: list[Array]) -> bool:
    output, golden, rule = outputs[index], goldens[index], record["check"]
    if (output.dtype, output.shape) != (golden.dtype, golden.shape):
        return False
    error = np.abs(output.astype(np.float64) - golden)
    if not np.isfinite(error).all():
        return False
    match rule["kind"]:
        case "abs":
            return bool((error <= np.asarray(rule["atol"])).all())
        case "rms":
            signal = golden.astype(np.float64) - record.get("zero_point", 0)
            return bool(np.linalg.norm(error) <= rule["ratio"] * np.linalg.norm(signal))
        case "equal":
            return bool((error == 0).mean() >= rule["share"])
        case "detections":
            pairs = ((outputs, goldens), (goldens, outputs))
            return all(_all_have_partners(rule, *pair) for pair in pairs)
    raise ValueError(f"unknown pass rule {rule['kind']}")


def _acceptable_to_litert(contents: bytes) -> bytes:
    """LiteRT refuses a bias that names its filter's axis as the quantised one."""
    model = schema.ModelT.InitFromPackedBuf(contents, 0)
    misdeclared = [
        tensor.quantization
        for tensor in model.subgraphs[0].tensors
        if tensor.quantization and tensor.quantization.quantizedDimension and len(tensor.shape) == 1
    ]
    for quantization in misdeclared:
        quantization.quantizedDimension = 0
    return serialize(model) if misdeclared else contents


def names() -> list[str]:
    return list(_records())


def workload(name: str) -> Workload:
    record = _records()[name]

    def series(prefix: str, key: str) -> list[Array]:
        return [np.load(_folder() / name / f"{prefix}_{i}.npy") for i in range(len(record[key]))]

    goldens = series("expected", "outputs")

    def accepts(outputs: list[Array]) -> bool:
        return len(outputs) == len(goldens) and all(
            _meets_rule(output, index, outputs, goldens)
            for index, output in enumerate(record["outputs"])
        )

    model = _acceptable_to_litert((_folder() / record["file"]).read_bytes())
    return Workload(name, model, series("input", "inputs"), accepts, name in DEFAULT_NAMES)
