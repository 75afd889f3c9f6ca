"""The features that `screen` fits its linear models to."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.augmentations import Augmentation
from ...data.cache import PixelCache
from ...data.errors import InputError
from ...data.feature_cache import sample_keys
from ...data.limits import usable_cores
from ...data.parallel import Track, in_threads
from ...data.samples import Samples
from ...training.augmenter import Augmenter
from ...training.cards import choose_card
from ...training.devices import Device, borrowing_torch, use_cpu, use_gpu
from ...training.features import Encoder, pixel_features
from ...training.models import frozen_model
from ...training.recipe import SMALL_CNN, ModelSpec, Recipe
from ..config.settings import Settings
from ..execution.encoding import encode
from ..planning.inputs import Inputs
from ..planning.missing_features import uncached
from ..store.feature_files import add_features, feature_cache
from ..store.model_files import starting_weights, stored_model
from ..store.study import Study
from .sampling import TRANSFORMS

PIXELS, QUICK_NETWORK = "pixels", "timm/mobilenetv3_small_100.lamb_in1k"
_NETWORK_SIDE, _PIXELS_SIDE = 96, 64

# Gives the features of those images' originals, or of their first copies in a set.
_Extractor = Callable[[np.ndarray, Augmentation | None], np.ndarray]


def network_for(study: Study, settings: Settings, features: str | None) -> ModelSpec | None:
    """Return the network whose features are used, or None for pixels."""
    training, models = settings.training, settings.matrix.models
    own_encoders = models if training.layers == "head" else ()
    default = PIXELS
    if training.pretrained and models != (SMALL_CNN,):
        default = own_encoders[0] if own_encoders else QUICK_NETWORK
    if (name := features or default).lower() == PIXELS:
        return None
    size = training.image_size if name in own_encoders else _NETWORK_SIDE  # so that it shares the study's features
    frozen = training.model_copy(update={"pretrained": True, "image_size": size, "layers": "head"})
    try:
        spec = stored_model(study, name, frozen)
    except InputError as error:
        raise InputError(f"--features: {error} `--features {PIXELS}` needs no network.") from None
    if not spec.weights:
        raise InputError(f"--features: {name} has no pretrained weights. Use `{PIXELS}`, or a model that has.")
    return spec


def working_size(settings: Settings, network: ModelSpec | None) -> int:
    """Return the size at which the images are transformed."""
    return network.image_size if network else min(settings.training.image_size or _PIXELS_SIDE, _PIXELS_SIDE)


def features_of(
    inputs: Inputs,
    network: ModelSpec | None,
    pool: np.ndarray,
    trained: np.ndarray,
    gpus: int | None,
    track: Track,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Compute the features of the pool's originals, and by transform of a copy of each that is `trained` on."""
    arms = {name: Augmentation(**{name: value}) for name, value in TRANSFORMS.items()}
    # Normalising changes the tested images too, so only a whole study can judge it.
    arms |= {f"set {name}": replace(own, normalise="") for name, own in inputs.sets.items()}
    card = choose_card(gpus, network.frozen_bytes()) if network else None
    # A transform goes to each core: on such small layers, torch's own threads mostly wait for one another.
    threads = max(1, usable_cores() // len(arms))
    with borrowing_torch(card):
        recipe = Recipe(precision=inputs.settings.training.precision)
        if card is None:
            may_use_bf16 = inputs.study.stamp().cpu_bf16 is not False
            device = use_cpu(threads, wants_bf16=may_use_bf16 and bool(network and network.wants_cpu_bf16(recipe)))
        else:
            device = use_gpu(recipe, card, threads)
        extract = _from_network(inputs, network, device) if network else _from_pixels(inputs)

        def of(arm: Augmentation | None) -> np.ndarray:
            wanted = trained if arm else np.arange(len(pool))
            found = extract(pool[wanted], arm)
            features = np.zeros((len(pool), found.shape[1]), np.float32)
            features[wanted] = found
            return features

        originals, *copies = in_threads(of, [None, *arms.values()], "Transforms", track, per_task=1)
    return originals, dict(zip(arms, copies, strict=True))


def _from_pixels(inputs: Inputs) -> _Extractor:
    dataset, cache = inputs.dataset, PixelCache(inputs.study.cache, working_size(inputs.settings, None))

    def extract(images: np.ndarray, arm: Augmentation | None) -> np.ndarray:
        augmenter = arm and Augmenter(arm, inputs.settings.matrix.seed, dataset.keys[images], inputs.study.models)
        pixels = cache.pixels_of(dataset.images["content"].iloc[images])
        return pixel_features(pixels, np.arange(len(images)), augmenter)

    return extract


def _from_network(inputs: Inputs, spec: ModelSpec, device: Device) -> _Extractor:
    study, seed, precision = inputs.study, inputs.settings.matrix.seed, inputs.settings.training.precision
    cache, pixels = feature_cache(study, spec, precision), PixelCache(study.cache, spec.image_size).pixels()
    encoder = Encoder(frozen_model(spec, starting_weights(study, spec)), spec, device)

    def extract(images: np.ndarray, arm: Augmentation | None) -> np.ndarray:
        samples = Samples(images, np.full_like(images, arm is not None))
        if len(piece := uncached(inputs, spec, precision, inputs.dataset, samples, arm, "")):
            add_features(cache, piece.keys, encode(encoder, piece, pixels, seed, study))
        rows = cache.rows_of(sample_keys(inputs.dataset.keys[images], samples.views, arm, seed))
        return cache.features()[rows]

    return extract
