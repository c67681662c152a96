"""What a daemon answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, overload

from .tensors import Array, TensorSpec


@dataclass(frozen=True)
class ModelMetadata:
    name: str
    versions: tuple[str, ...]
    platform: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


class Outputs(dict[str, Array]):
    """The arrays by name. `parameters` has the response's `device`, `compute_us` and the like."""

    def __init__(
        self, arrays: Mapping[str, Array], version: str, parameters: Mapping[str, int | str]
    ) -> None:
        super().__init__(arrays)
        self.version = version
        self.parameters = parameters


class Box(NamedTuple):
    """In the photo's pixels, from its top left corner."""

    x_min: int
    y_min: int
    x_max: int
    y_max: int


@dataclass(frozen=True)
class Detection:
    """A field is None where the model's decoder has no such thing."""

    label: str
    confidence: float
    class_id: int | None
    box: Box | None
    corners: tuple[tuple[int, int], ...] | None
    area: float | None


@dataclass(frozen=True)
class Detections(Sequence[Detection]):
    """The findings in one photo, whose size is `width` by `height`.

    With `truncated`, more were found than `max_results` allows.
    """

    predictions: tuple[Detection, ...]
    decoder: str
    width: int
    height: int
    mask_png: bytes | None = field(repr=False)
    parameters: Mapping[str, int | str]
    truncated: bool = False

    @overload
    def __getitem__(self, index: int) -> Detection: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Detection]: ...

    def __getitem__(self, index: int | slice) -> Detection | Sequence[Detection]:
        return self.predictions[index]

    def __iter__(self) -> Iterator[Detection]:
        return iter(self.predictions)

    def __len__(self) -> int:
        return len(self.predictions)


@dataclass(frozen=True)
class Ranked:
    """A text with its position among those that were sent, and its score."""

    index: int
    score: float
    text: str
