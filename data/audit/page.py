"""The audit's page: its findings, and each family's members side by side."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from ..parallel import Track, in_threads
from ..reading.decoding import decode
from .crossings import Audit

_MOST_FAMILIES, _MOST_MEMBERS, _THUMBNAIL = 400, 12, 128


def write_page(
    audit: Audit, title: str, further: list[str], file: Path, root: Path | None, bits: int, track: Track
) -> None:
    """With no `root` the rows aren't images, and are only listed."""
    table = audit.table()
    related = table[table["family_size"] > 1].assign(
        part=audit.rows[audit.partitions].agg(" ".join, axis=1) if audit.partitions else ""
    )
    worst_first = ["labels_conflict", "family_crosses", "family_size"]
    related = related.sort_values([*worst_first, "family"], ascending=[False] * len(worst_first) + [True])
    chosen = related[related["family"].isin(related["family"].unique()[:_MOST_FAMILIES])]
    # One of each part and label comes first, so that what is wrong with a large family is always in view.
    turn = chosen.groupby([name for name in ("family", "part", "label") if name in chosen]).cumcount()
    chosen = chosen[turn.groupby(chosen["family"]).rank(method="first") <= _MOST_MEMBERS]

    def thumbnail(path: str) -> str:
        assert root
        image, encoded = decode(root / path, bits, _THUMBNAIL), io.BytesIO()
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        image.save(encoded, "JPEG", quality=75)
        return base64.b64encode(encoded.getvalue()).decode()

    if root:
        chosen = chosen.assign(
            picture=np.array(list(in_threads(thumbnail, list(chosen["path"]), "Drawing the page", track)), object)
        )
    chosen = chosen.assign(side=pd.factorize(chosen["part"], sort=True)[0])
    families = [members.sort_values("side").to_dict("records") for _, members in chosen.groupby("family", sort=False)]
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True, trim_blocks=True
    )
    hidden = related["family"].nunique() - len(families)
    file.write_text(
        template.render(audit=audit, title=title, further=further, families=families, hidden=hidden),
        "utf-8",
        "backslashreplace",
    )
