"""Trains the bundled model: a depthwise-separable int8 classifier for Fashion-MNIST.

Needs Debian's dataset-fashion-mnist and TensorFlow 2.19. It writes model.tflite and picture.png,
and prints the int8 model's accuracy on the 10,000 test pictures.
"""

import argparse
import gzip
import tempfile
import zipfile
from pathlib import Path

import flatbuffers
import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

SIDE = 28
BATCH = 128
LABEL_FILE = "labels.txt"
LABELS = (
    "T-shirt/top",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
)

Bytes = NDArray[np.uint8]


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    """The pictures and classes of "train" or "t10k", from the data set's IDX files."""

    def payload(name: str, header_bytes: int) -> Bytes:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    return payload("images-idx3", 16).reshape(-1, SIDE, SIDE, 1), payload("labels-idx1", 8)


def normalized(pictures: Bytes) -> NDArray[np.float32]:
    return pictures.astype(np.float32) / np.float32(255)


def make_network() -> keras.Model:
    def finished(layer: keras.Layer) -> list[keras.Layer]:
        return [layer, keras.layers.BatchNormalization(momentum=0.9), keras.layers.ReLU(6)]

    layers = finished(keras.layers.Conv2D(16, 3, strides=2, padding="same", use_bias=False))
    for channels, stride in ((32, 2), (64, 1), (64, 2)):
        layers += finished(keras.layers.DepthwiseConv2D(3, stride, "same", use_bias=False))
        layers += finished(keras.layers.Conv2D(channels, 1, use_bias=False))
    head = [keras.layers.Flatten(), keras.layers.Dense(len(LABELS), activation="softmax")]
    return keras.Sequential([keras.Input((SIDE, SIDE, 1), name="picture"), *layers, *head])


def train(pictures: Bytes, classes: Bytes, epochs: int) -> keras.Model:
    network = make_network()
    rate = keras.optimizers.schedules.CosineDecay(0.01, epochs * len(pictures) // BATCH)
    network.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    network.fit(normalized(pictures), classes, batch_size=BATCH, epochs=epochs, verbose=2)
    return network


def to_int8(network: keras.Model, calibration: Bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        signature = [tf.TensorSpec((1, SIDE, SIDE, 1), tf.float32, "picture")]
        network.export(folder, input_signature=signature, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([x[None]] for x in normalized(calibration))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        return bytes(converter.convert())


def metadata() -> bytes:
    """TensorFlow Lite model metadata that gives the normalisation and names the label file."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], enums: dict[int, int] | None = None) -> int:
        builder.StartObject(8)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, value in (enums or {}).items():
            builder.PrependUint8Slot(slot, value, 0)
        return int(builder.EndObject())

    def list_of(offset: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    mean, stddev = (builder.CreateNumpyVector(np.array([x], np.float32)) for x in (0, 255))
    normalization_options, tensor_axis_labels = 1, 2
    process_unit = table({1: table({0: mean, 1: stddev})}, {0: normalization_options})
    label_file = table({0: builder.CreateString(LABEL_FILE)}, {2: tensor_axis_labels})
    picture = table({4: list_of(process_unit)})
    scores = table({6: list_of(label_file)})
    subgraph = table({2: list_of(picture), 3: list_of(scores)})
    builder.Finish(table({0: builder.CreateString("fashion"), 3: list_of(subgraph)}), b"M001")
    return bytes(builder.Output())


def write_model(converted: bytes, path: Path) -> None:
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(converted))
    graph = model.subgraphs[0]
    graph.tensors[graph.inputs[0]].name = b"picture"
    graph.tensors[graph.outputs[0]].name = b"scores"
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(metadata(), np.uint8)
    entry.name, entry.buffer = b"TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata.append(entry)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABEL_FILE), "".join(f"{name}\n" for name in LABELS))


def accuracy(path: Path, pictures: Bytes, classes: Bytes) -> float:
    interpreter = tf.lite.Interpreter(str(path))
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    scale, zero_point = source["quantization"]
    stored = np.clip(np.rint(normalized(pictures) / scale) + zero_point, -128, 127).astype(np.int8)
    right = 0
    for picture, expected in zip(stored, classes, strict=True):
        interpreter.set_tensor(source["index"], picture[None])
        interpreter.invoke()
        right += int(interpreter.get_tensor(result["index"]).argmax() == expected)
    return right / len(pictures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output-dir", type=Path, default=Path(__file__).parent)
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()

    keras.utils.set_random_seed(1)
    pictures, classes = read_split(options.data, "train")
    model = options.output_dir / "model.tflite"
    write_model(to_int8(train(pictures, classes, options.epochs), pictures[:500]), model)

    pictures, classes = read_split(options.data, "t10k")
    (options.output_dir / "picture.png").write_bytes(tf.io.encode_png(pictures[0]).numpy())
    print(f"picture.png shows: {LABELS[classes[0]]}")
    print(f"test accuracy: {accuracy(model, pictures, classes):.2%}")


if __name__ == "__main__":
    main()
