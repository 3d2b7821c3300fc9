"""Threads, signals, child processes and the end of the interpreter."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ranvier
import small_models
from numpy.testing import assert_array_equal

ENDLESS = 10**8


def test_threads_get_their_own_results():
    model = ranvier.load(small_models.sum_and_difference())

    def work(seed):
        x = np.full((1 + seed % 7, 5000), seed, "f4")
        return all(np.array_equal(model(x, x)[0], 2 * x) for _ in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(64)))


def test_threads_take_turns_on_a_model_with_state():
    model = ranvier.load(small_models.accumulator())
    with ThreadPoolExecutor(8) as pool:
        squares = list(pool.map(lambda _: model(np.ones(2, "f4"))[0], range(2000)))
    assert sorted(squares) == [count**2 for count in range(1, 2001)]


def test_another_thread_runs_during_a_call_and_can_interrupt_it():
    model = ranvier.load(small_models.long_loop(), threads=1)
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model(ENDLESS)
    signal.signal(signal.SIGINT, before)
    assert_array_equal(model(2), np.eye(256))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_of_processes_takes_a_model_that_has_used_threads(method):
    model = ranvier.load(small_models.long_loop(), threads=4)
    model(3)
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map_async(model, [1, 2, 3]).get(120)
    assert_array_equal(results, [np.eye(256)] * 3)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("stateful", [False, True])
def test_a_child_uses_a_model_that_other_threads_were_running(stateful):
    if stateful:
        model, x, y = ranvier.load(small_models.accumulator()), [0, 0], [0, 0]
    else:
        model, x, y = ranvier.load(small_models.long_loop(), threads=2), 1, np.eye(256)
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            model(x)

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(keep_busy) for _ in range(2)]
        try:
            for _ in range(20):
                child = multiprocessing.get_context("fork").Process(
                    target=lambda: assert_array_equal(model(x), y), daemon=True
                )
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            stop.set()
    assert [worker.result() for worker in workers] == [None, None]


def test_python_exits_cleanly_while_daemon_threads_run(python, tmp_path):
    (tmp_path / "model.onnx").write_bytes(small_models.long_loop())
    script = """
import ranvier, threading, time
model = ranvier.load("model.onnx")
def work():
    while True: model(1)
model(1)
for _ in range(3): threading.Thread(target=work, daemon=True).start()
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.2)
import os
os.slow = Slow()
time.sleep(0.05)
print("done")
"""
    assert python("-c", script) == "done"


@pytest.mark.parametrize(
    "work",
    [
        "model = ranvier.load('model.onnx'); work = lambda: model(Late())",
        "model = Interpreter(BUNDLED); model.allocate_tensors();"
        "work = lambda: model.set_tensor(model.get_input_details()[0]['index'], Late())",
    ],
)
def test_python_exits_cleanly_while_a_daemon_thread_converts_an_input(python, tmp_path, work):
    (tmp_path / "model.onnx").write_bytes(small_models.long_loop())
    bundled = Path(__file__).parents[2] / "examples" / "fashion" / "model.tflite"
    script = f"""
import os, ranvier, threading, time
from ranvier.compat.tflite import Interpreter
BUNDLED = {str(bundled)!r}
inside = threading.Event()
class Late:
    def __array__(self, *args, **kwargs):
        inside.set()
        while True: time.sleep(0.001)
{work}
threading.Thread(target=work, daemon=True).start()
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.2)
os.slow = Slow()
print("done" if inside.wait(60) else "never converted")
"""
    assert python("-c", script) == "done"
