"""What TensorFlow's own converter makes of ordinary programs, against TensorFlow Lite."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pytest
import tensorflow as tf
from model_server import BACKENDS, difference, run_again, run_bytes
from tflite_files import Peer, operator_names

layers = keras.layers


def recurrent_network() -> Callable[..., Any]:
    """Each layer becomes a WHILE."""
    return keras.Sequential(
        [
            layers.Masking(),
            layers.Bidirectional(layers.GRU(5, return_sequences=True)),
            layers.LSTM(6, return_sequences=True),
            layers.SimpleRNN(4),
        ]
    )


def transformer() -> Callable[..., Any]:
    embed, attend = layers.Embedding(9, 16), layers.MultiHeadAttention(2, 8)
    tail = keras.Sequential([layers.LayerNormalization(), layers.Dense(12, "gelu")])

    def forward(x: Any) -> Any:
        words = embed(tf.argmax(x, -1))
        return tail(words + attend(words, words, use_causal_mask=True))

    return forward


def image_network() -> Callable[..., Any]:
    return keras.Sequential(
        [
            layers.Rescaling(0.5, 1),
            layers.SeparableConv2D(8, 3, dilation_rate=2, padding="same", activation="hard_silu"),
            layers.GroupNormalization(2),
            layers.Conv2DTranspose(4, 3, 2, activation="swish"),
            layers.UpSampling2D(interpolation="bilinear"),
            layers.Cropping2D(1),
            layers.Conv2D(4, 3, groups=2, activation="mish"),
            layers.PReLU(shared_axes=[1, 2]),
            layers.Reshape((-1, 4)),
            layers.Conv1D(6, 3, padding="causal", activation="softplus"),
            layers.GlobalAveragePooling1D(),
        ]
    )


def normalised_unrolled_network() -> Callable[..., Any]:
    """The converter drops a scale of ones and a bias of zeros, so these have others."""
    trained = {"gamma_initializer": "he_normal", "beta_initializer": "he_normal"}
    return keras.Sequential(
        [
            layers.GroupNormalization(2, **trained),
            layers.ReLU(),
            layers.Dense(6),
            layers.GroupNormalization(-1, **trained),
            layers.GRU(5, return_sequences=True, unroll=True),
            layers.LayerNormalization(**trained),
        ]
    )


def sound_front_end() -> Callable[..., Any]:
    bands = tf.signal.linear_to_mel_weight_matrix(8, 33, 8000, 100, 3800)
    return lambda x: tf.math.log(tf.abs(tf.signal.stft(x, 60, 20, 64, pad_end=True)) @ bands + 0.1)


def detector_end() -> Callable[..., Any]:
    def forward(x: Any) -> Any:
        rows = tf.boolean_mask(x, x[:, 4] > -0.5)
        kept, scores = tf.image.non_max_suppression_with_scores(
            rows[:, :4], rows[:, 4], 6, 0.4, 0.0, 0.3
        )
        return tf.gather(rows, kept), scores

    return forward


def stateful_program() -> Callable[..., Any]:
    total = tf.Variable(tf.ones([3]))

    def forward(x: Any) -> Any:
        def step(at: Any) -> Any:
            tf.cond(x[at, 0] > 0, lambda: total.assign_add(x[at]), lambda: total.assign(total / 2))
            return (at + 1,)

        tf.while_loop(lambda at: at < 5, step, (0,))
        return total + 0

    return forward


PROGRAMS = {
    recurrent_network: ((2, 5, 3), {"WHILE"}),
    normalised_unrolled_network: ((2, 4, 8), {"UNPACK", "RSQRT"}),
    transformer: ((2, 6, 9), {"BATCH_MATMUL", "GATHER"}),
    image_network: ((1, 9, 8, 3), {"TRANSPOSE_CONV"}),
    sound_front_end: ((2, 300), {"RFFT2D"}),
    detector_end: ((30, 5), {"NON_MAX_SUPPRESSION_V5", "WHERE"}),
    stateful_program: ((5, 3), {"WHILE", "CALL_ONCE"}),
}


def convert(forward: Callable[..., Any], shape: tuple[int, ...], is_stateful: bool) -> bytes:
    module = tf.Module()
    module.forward = tf.function(forward, autograph=False)
    function = module.forward.get_concrete_function(tf.TensorSpec(shape))
    module.held = list(function.variables)
    trackable = module if is_stateful else None  # Without one, variables become constants.
    return bytes(tf.lite.TFLiteConverter.from_concrete_functions([function], trackable).convert())


@pytest.mark.parametrize("make", PROGRAMS)
def test_converted_model(make: Callable[[], Callable[..., Any]]) -> None:
    shape, operators = PROGRAMS[make]
    keras.utils.set_random_seed(0)
    cases = np.random.default_rng(0).normal(0, 1, (3, 1, *shape)).astype("f4")
    forward = make()
    if make is not stateful_program:
        forward(cases[0][0])  # Keras makes its weights in the first call.
    model = convert(forward, shape, make is stateful_program)
    assert operator_names(model) >= operators
    peer = Peer(model, is_usual=True)
    expected = [peer.run(inputs) for inputs in cases]
    for backend in BACKENDS:
        results = [run_bytes(model, cases[0], backend), *map(run_again, cases[1:])]
        for outputs, wanted in zip(results, expected, strict=True):
            for actual, y in zip(outputs, wanted, strict=True):
                assert difference(actual, y, 1e-4, 1e-5) is None, backend
