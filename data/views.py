"""The 8 views of a square image: 0 to 3 are quarter turns anticlockwise, 4 to 7 the same after a left-right flip."""

import torch

from .strategies import VIEWS


def view_table(size: int, device: torch.device) -> torch.Tensor:
    """Return the pixel of the original that each pixel of a view shows, shaped (views, size * size)."""
    grid = torch.arange(size * size, device=device).view(size, size)
    return torch.stack([(grid.flip(1) if view >= 4 else grid).rot90(view % 4).flatten() for view in range(VIEWS)])


def make_views(images: torch.Tensor, views: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Make one view of each of the (batch, size, size, 3) images, in a single gather with no branch."""
    pixels = table.index_select(0, views).unsqueeze(2).expand(-1, -1, 3)
    return images.flatten(1, 2).gather(1, pixels).view(images.shape)
