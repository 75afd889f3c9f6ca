"""A picture of what each augmentation set does to a few of the study's images."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...data.augmentations import in_words
from ...data.cache import PixelCache
from ...data.files import replacing
from ...data.splitting.split_rules import stratified_order
from ...data.stain import normalised_content
from ...data.strategies import VIEWS
from .planner import Plan

_IMAGES, _MOST_VIEWS = 3, 10
_TILE, _GAP, _HEADING = 112, 4, 26


def write_contact_sheet(plan: Plan) -> Path:
    """Draw a row for each image, with the original first and then the very views that training gets."""
    import torch

    from ...data.views import make_views, view_table
    from ...training.augmenter import Augmenter

    dataset, names, step = plan.inputs.dataset, plan.settings.set_names, _TILE + _GAP
    cache = PixelCache(plan.study.cache, max(plan.matrix.image_sizes))
    shown = stratified_order(dataset, dataset.by_content, 0)[:_IMAGES]
    contents = dataset.images["content"].iloc[shown]
    block = _HEADING + len(shown) * step
    sheet = Image.new("RGB", (_MOST_VIEWS * step + _GAP, len(names) * block), "white")
    for top, name in zip(range(0, sheet.height, block), names, strict=True):
        chosen = plan.inputs.sets.get(name)
        method = chosen.normalise if chosen else ""
        pixels = torch.from_numpy(cache.pixels_of(normalised_content(content, method) for content in contents))
        count = min(chosen.copies + 1, _MOST_VIEWS) if chosen else VIEWS
        image, view = np.divmod(np.arange(len(shown) * count), count)
        if chosen:
            augmenter = Augmenter(chosen, plan.settings.matrix.seed, dataset.keys[shown], plan.study.models)
            made = augmenter(pixels[image], image, view)
        else:
            made = make_views(pixels[image], torch.from_numpy(view), view_table(cache.size, pixels.device))
        heading = f"{name}: the original, then {in_words(plan.matrix.settings.own_sets.get(name))}"
        ImageDraw.Draw(sheet).text((_GAP, top + 6), heading, "black", ImageFont.load_default(13))
        resampling = Image.Resampling.NEAREST if cache.size < _TILE else Image.Resampling.BICUBIC
        for tile, row, column in zip(made.numpy(), image.tolist(), view.tolist(), strict=True):
            place = (_GAP + column * step, top + _HEADING + row * step)
            sheet.paste(Image.fromarray(tile).resize((_TILE, _TILE), resampling), place)
    with replacing(file := plan.study.root / "augmentations.png", durable=False) as scratch:
        sheet.save(scratch, compress_level=1)
    return file
