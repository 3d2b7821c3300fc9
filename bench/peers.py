"""The other runtimes. Each is imported when it is first used, so a fresh process holds only one."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import aligned
from bench.workload import Array


class LiteRt:
    name = "LiteRT"
    package = "ai-edge-litert"
    formats = (".tflite",)
    settings: tuple[str, ...] = ("XNNPACK", "XNNPACK's latest", "builtin")

    @staticmethod
    def start() -> Any:
        return importlib.import_module("ai_edge_litert.interpreter")

    def __init__(self, model: Path, inputs: list[Array], threads: int, setting: str) -> None:
        litert = self.start()
        resolvers = {
            "builtin": litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            "reference": litert.OpResolverType.BUILTIN_REF,
        }
        self._interpreter = interpreter = litert.Interpreter(
            model_path=str(model),
            num_threads=threads,
            experimental_op_resolver_type=resolvers.get(setting, litert.OpResolverType.AUTO),
            experimental_default_delegate_latest_features=setting == "XNNPACK's latest",
        )
        interpreter.allocate_tensors()
        self.set_inputs(inputs)
        # Beneath `invoke`, whose checks in Python would count against LiteRT.
        self.run: Callable[[], object] = interpreter._interpreter.Invoke

    def set_inputs(self, inputs: list[Array]) -> None:
        for details, array in zip(self._interpreter.get_input_details(), inputs, strict=True):
            self._interpreter.set_tensor(details["index"], array)

    def results(self) -> list[Array]:
        self.run()
        outputs = self._interpreter.get_output_details()
        return [self._interpreter.get_tensor(details["index"]) for details in outputs]


class OnnxRuntime:
    name = "ONNX Runtime"
    package = "onnxruntime"
    formats = (".onnx",)
    settings: tuple[str, ...] = ("default", "fixed shapes")

    @staticmethod
    def start() -> Any:
        ort = importlib.import_module("onnxruntime")
        ort.disable_telemetry_events()
        ort.set_default_logger_severity(3)
        return ort

    def __init__(self, model: Path, inputs: list[Array], threads: int, setting: str) -> None:
        ort = self.start()
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        if setting == "fixed shapes":
            for symbol, extent in self._symbols(model, inputs).items():
                options.add_free_dimension_override_by_name(symbol, extent)
        self._session = session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._binding = binding = session.io_binding()
        self._inputs = [aligned(array) for array in inputs]
        for info, array in zip(session.get_inputs(), self._inputs, strict=True):
            binding.bind_ortvalue_input(info.name, ort.OrtValue.ortvalue_from_numpy(array))
        for info in session.get_outputs():
            binding.bind_output(info.name)
        self.run: Callable[[], object] = functools.partial(
            session._sess.run_with_iobinding, binding._iobinding, None
        )

    def _symbols(self, model: Path, inputs: list[Array]) -> dict[str, int]:
        ort = self.start()
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        declared = ort.InferenceSession(model, options, ["CPUExecutionProvider"]).get_inputs()
        return {
            symbol: extent
            for info, array in zip(declared, inputs, strict=True)
            for symbol, extent in zip(info.shape, array.shape, strict=False)
            if isinstance(symbol, str)
        }

    def results(self) -> list[Array]:
        self.run()
        return [np.array(output) for output in self._binding.copy_outputs_to_cpu()]


class OpenVino:
    name = "OpenVINO"
    package = "openvino"
    formats = (".tflite", ".onnx")
    settings: tuple[str, ...] = ("f32",)

    @staticmethod
    @functools.cache
    def start() -> Any:
        if importlib.util.find_spec("openvino_telemetry"):
            raise SystemExit("uninstall openvino-telemetry: with it, OpenVINO reports to its maker")
        core = importlib.import_module("openvino").Core()
        core.get_property("CPU", "FULL_DEVICE_NAME")  # Loads the plug-in.
        return core

    def __init__(self, model: Path, inputs: list[Array], threads: int, setting: str) -> None:
        core = self.start()
        ov = importlib.import_module("openvino")
        graph = core.read_model(model)
        if graph.is_dynamic():
            graph.reshape({index: ov.PartialShape(x.shape) for index, x in enumerate(inputs)})
        properties = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": setting,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # It would pin the thread that all the runtimes share.
        }
        self._request = request = core.compile_model(
            graph, "CPU", properties
        ).create_infer_request()
        for index, array in enumerate(inputs):
            request.get_input_tensor(index).data[...] = array
        # Beneath the Python class's `infer`, with the inputs in place and the outputs not copied.
        self.run: Callable[[], object] = functools.partial(
            ov._pyopenvino.InferRequest.infer, request, {}, True, False
        )

    def results(self) -> list[Array]:
        self.run()
        return [np.array(tensor.data) for tensor in self._request.output_tensors]


Peer = type[LiteRt] | type[OnnxRuntime] | type[OpenVino]
PEERS: dict[str, Peer] = {
    LiteRt.name: LiteRt,
    OnnxRuntime.name: OnnxRuntime,
    OpenVino.name: OpenVino,
}


def peers_for(model: Path) -> list[Peer]:
    return [peer for peer in PEERS.values() if model.suffix in peer.formats]
