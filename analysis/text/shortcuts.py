"""What each shortcut does and doesn't show."""

from collections.abc import Sequence

from ...data.dataset_summary import SITE_CUE, Shortcut
from .wording import listed

_OF_FILES = (
    "That is how the files were made, not biology. A model can use the traces that it leaves in the pixels, though "
    "this doesn't show that one does. If you can, export all classes in the same way."
)
_MEANINGS = {
    SITE_CUE: "A model can score by recognising the site, and would then fail at a new one. This doesn't show that it "
    "does: the control by_site tests that.",
    "mean colour": "Colour can be real biology, as with crowded nuclei, or only a difference in staining or scanning. "
    "This can't tell which. If the classes were stained or scanned apart, try stain augmentation or normalisation.",
}


def auc_in_words(shortcut: Shortcut) -> str:
    bounds = "too few patients for an interval"
    if shortcut.low is not None and shortcut.high is not None:
        bounds = f"95 % CI {shortcut.low:.2f} to {shortcut.high:.2f}"
    return f"AUC {shortcut.auc:.2f}; {bounds}"


def shortcut_warnings(shortcuts: Sequence[Shortcut]) -> list[str]:
    return [
        f"The {each.cue} alone tells much about the label ({auc_in_words(each)}; chance is 0.50). "
        + _MEANINGS.get(each.cue, _OF_FILES)
        for each in shortcuts
        if each.is_strong
    ]


def shortcut_notes(shortcuts: Sequence[Shortcut]) -> list[str]:
    if not (weak := [f"the {each.cue} ({auc_in_words(each)})" for each in shortcuts if not each.is_strong]):
        return []
    return [f"No clear shortcut to the label was found in {listed(weak)}. Chance is 0.50."]
