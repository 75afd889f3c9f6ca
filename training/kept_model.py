"""An exported model: a folder with model.json and a safetensors file for each fold. It needs no study."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError
from torch import nn

from ..data.errors import InputError, UnreadableError, by_cause, refuse
from ..data.files import read_json, write_json
from ..data.parallel import Track, in_threads, silently
from ..data.reading.decoding import bit_depth, decode_squares, or_why, read_depth
from ..data.stain import Normalisation, normalise
from ..data.strategies import VIEWS
from .cards import choose_card
from .devices import Device, borrowing_torch, use_cpu, use_gpu
from .features import Encoder
from .feed import Feed
from .head import load_head
from .models import describe, frozen_model, load_model
from .recipe import ModelSpec, Precision, Recipe
from .scoring import score

_FORMAT = 2  # added published and frozen encoders, and stain normalisation
_SEEN = "study-images.txt"
_CHUNK_BYTES = 64 << 20

_Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray], list[np.ndarray]]  # (pixels, rows, views) -> members' logits


@dataclass(frozen=True)
class KeptModel:
    folder: Path
    spec: ModelSpec
    classes: list[str]  # in the order of the outputs
    members: list[str]  # weights files, whose logits are averaged
    bits: int  # the depth of the study's 16-bit images, or 8
    precision: Precision
    cpu_bf16: bool = False  # whether it was trained in bf16 on a CPU, and so is scored that way there
    encoder: str | None = None  # the weights file of a frozen encoder, on which the members are only heads
    normalise: Normalisation = ""
    positive: str | None = None
    metric: str | None = None  # that its study was judged by
    label_names: dict[str, str] = field(default_factory=dict)  # that its study gave to the labels in its tables

    def save(self) -> None:
        stored = {key: value for key, value in asdict(self).items() if key != "folder"}
        steps = "upright RGB; bicubic resize to image_size x image_size, no crop; "
        steps += f"{self.normalise} stain normalisation; " if self.normalise else ""
        steps += "(value / 255 - mean) / std"
        write_json(self.folder / "model.json", {"format": _FORMAT, "preprocessing": steps} | stored)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not folder.is_dir() or not (stored := read_json(folder / "model.json")):
            raise InputError(f"{folder} is not a model: it has no model.json. `augsweep export` makes one.")
        if stored["format"] > _FORMAT:
            raise InputError(f"{folder} was written by a newer augsweep. Upgrade to use it.")
        spec = ModelSpec.from_json(stored["spec"])
        if not spec.architecture:
            describe(spec.name, None)  # refuses names that would make a library fetch and run something
        known = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        return cls(**known | {"folder": folder, "spec": spec})

    def remember_study(self, contents: Iterable[str]) -> None:
        (self.folder / _SEEN).write_text("".join(f"{content}\n" for content in sorted(set(contents))))

    def study_contents(self) -> set[str] | None:
        """Return the hashes of its study's images, unless an earlier release exported it."""
        return set(file.read_text().split()) if (file := self.folder / _SEEN).exists() else None

    def label(
        self,
        files: Sequence[Path],
        *,
        tta: bool = False,
        gpus: int | None = None,
        skipped: list[str] | None = None,
        track: Track = silently,
    ) -> pd.DataFrame:
        """Return `predicted`, and each class's probability and logit, indexed by position in `files`.

        Unreadable images are refused, or left out and described in `skipped`. `gpus = 0` keeps it on the CPU.
        """
        card = choose_card(gpus, self.spec.frozen_bytes())
        unreadable: dict[str, str] = {}
        depths = dict(self._each(read_depth, files, range(len(files)), unreadable, "Reading images", track))
        if skipped is None:
            refuse(by_cause(unreadable))
        bits = max(self.bits, bit_depth(max((depth.peak for depth in depths.values()), default=0)))

        def decode(file: Path) -> np.ndarray:
            return normalise(decode_squares(file, [self.spec.image_size], bits)[0], self.normalise)

        decoded = self._each(decode, files, list(depths), unreadable, "Labelling images", track)
        with borrowing_torch(card):
            threads = torch.get_num_threads()
            if card is None:
                device = use_cpu(threads, wants_bf16=self.cpu_bf16)
            else:
                device = use_gpu(Recipe(precision=self.precision), card, threads)
            table = self._score(decoded, device, VIEWS if tta else 1)
        if skipped is None:
            refuse(by_cause(unreadable))
        else:
            skipped += by_cause(unreadable)
        return table

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Label image paths, given as a list or a table's `path` column. This is MLflow's pyfunc interface."""
        paths = model_input["path"] if isinstance(model_input, pd.DataFrame | dict) else model_input
        files = [Path(path) for cell in np.ravel(paths) for path in np.ravel(cell)]  # MLflow puts a list in one cell
        return self.label(files, tta=bool((params or {}).get("tta")))

    def _score(self, decoded: Iterator[tuple[int, np.ndarray]], device: Device, views: int) -> pd.DataFrame:
        logits_of = self._frozen_scorer(self.encoder, device) if self.encoder else self._scorer(device)
        chunk_images = max(1, _CHUNK_BYTES // (3 * self.spec.image_size**2))
        positions, logits = [], [np.empty((0, len(self.classes)), np.float32)]
        while chunk := dict(islice(decoded, chunk_images)):
            rows, view = np.divmod(np.arange(len(chunk) * views), views)
            mean = np.mean(logits_of(np.stack(list(chunk.values())), rows, view), axis=0)
            positions += chunk
            logits.append(mean.reshape(len(chunk), views, -1).mean(axis=1))
        return self._table(np.concatenate(logits), positions)

    def _scorer(self, device: Device) -> _Scorer:
        load = partial(load_model, self.spec, len(self.classes))
        models = [device.place(self._loaded(load, name)) for name in self.members]

        def logits_of(pixels: np.ndarray, rows: np.ndarray, views: np.ndarray) -> list[np.ndarray]:
            feed, samples = Feed(pixels, self.spec, device), np.column_stack([rows, views, np.zeros_like(rows)])
            return [score(model, feed, samples) for model in models]

        return logits_of

    def _frozen_scorer(self, weights: str, device: Device) -> _Scorer:
        encoder = Encoder(self._loaded(partial(frozen_model, self.spec), weights), self.spec, device)
        heads = [self._loaded(load_head, name).requires_grad_(False) for name in self.members]

        def logits_of(pixels: np.ndarray, rows: np.ndarray, views: np.ndarray) -> list[np.ndarray]:
            features = torch.from_numpy(encoder.features(pixels, rows, views))
            return [head(features).numpy() for head in heads]

        return logits_of

    def _loaded(self, load: Callable[[Path], nn.Module], name: str) -> nn.Module:
        try:
            return load(self.folder / name)
        except (FileNotFoundError, SafetensorError) as error:
            raise InputError(f"{self.folder / name} is missing or damaged. Export the model again.") from error

    @staticmethod
    def _each(
        read: Callable[[Path], Any],
        files: Sequence[Path],
        positions: Sequence[int],
        unreadable: dict[str, str],
        doing: str,
        track: Track,
    ) -> Iterator[tuple[int, Any]]:
        for found, position in zip(
            in_threads(or_why(lambda at: read(files[at])), positions, doing, track), positions, strict=True
        ):
            if isinstance(found, UnreadableError):
                unreadable[str(files[position])] = str(found)
            else:
                yield position, found

    def _table(self, logits: np.ndarray, positions: list[int]) -> pd.DataFrame:
        columns: dict[str, Any] = {"predicted": np.array(self.classes)[logits.argmax(axis=1)]}
        for kind, values in (("probability", torch.tensor(logits).double().softmax(dim=1).numpy()), ("logit", logits)):
            columns |= {f"{kind}_{name}": column for name, column in zip(self.classes, values.T, strict=True)}
        return pd.DataFrame(columns, index=pd.Index(positions))


def _load_pyfunc(path: str) -> KeptModel:
    """MLflow calls this by name."""
    return KeptModel.load(Path(path))
