"""What a benchmark row runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    name: str
    model: bytes
    inputs: list[Array]
    accepts: Callable[[list[Array]], bool]  # Judges the outputs of the first run.
    needs_xnnpack: bool = False
