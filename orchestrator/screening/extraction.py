"""The features that `screen` fits its linear models to."""

import numpy as np

from ...data.augmentations import Augmentation
from ...data.cache import PixelCache
from ...data.errors import InputError
from ...data.limits import usable_cores
from ...data.parallel import Track, in_threads
from ...training.augmenter import Augmenter
from ...training.cards import choose_card
from ...training.devices import borrowing_torch, use_cpu, use_gpu
from ...training.features import frozen_features, pixel_features
from ...training.recipe import SMALL_CNN, ModelSpec, Recipe
from ..config.settings import Settings
from ..planning.inputs import Inputs
from ..store.model_files import starting_weights, stored_model
from ..store.study import Study
from .sampling import TRANSFORMS

PIXELS, QUICK_NETWORK = "pixels", "timm/mobilenetv3_small_100.lamb_in1k"
_NETWORK_SIDE, _PIXELS_SIDE = 96, 64


def network_for(study: Study, settings: Settings, features: str | None) -> ModelSpec | None:
    """Return the network whose features are used, or None for pixels."""
    training = settings.training
    is_pretrained = training.pretrained and settings.matrix.models != (SMALL_CNN,)
    if (name := features or (QUICK_NETWORK if is_pretrained else PIXELS)).lower() == PIXELS:
        return None
    frozen = training.model_copy(update={"pretrained": True, "image_size": _NETWORK_SIDE})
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
    study, settings = inputs.study, inputs.settings
    cache = PixelCache(study.cache, working_size(settings, network))
    pixels = cache.pixels_of(inputs.dataset.images["content"].iloc[pool])
    arms = {name: Augmentation(**{name: value}) for name, value in TRANSFORMS.items()}
    arms |= {f"set {name}": own for name, own in inputs.sets.items()}
    augmenters = [
        Augmenter(arm, settings.matrix.seed, inputs.dataset.keys[pool], study.models) for arm in arms.values()
    ]

    def of(augmenter: Augmenter | None) -> np.ndarray:
        found = extract(pixels, wanted := trained if augmenter else np.arange(len(pool)), augmenter)
        features = np.zeros((len(pool), found.shape[1]), np.float32)
        features[wanted] = found
        return features

    extract = pixel_features
    card = choose_card(gpus, network.job_bytes(Recipe.batch_size)) if network else None
    # A transform goes to each core: on such small layers, torch's own threads mostly wait for one another.
    threads = max(1, usable_cores() // len(arms))
    with borrowing_torch(card):
        device = use_cpu(threads) if card is None else use_gpu(Recipe(precision="fp32"), card, threads)
        if network and (weights := starting_weights(study, network)):
            extract = frozen_features(network, weights, device)
        originals, *copies = in_threads(of, [None, *augmenters], "Transforms", track, per_task=1)
    return originals, dict(zip(arms, copies, strict=True))
