"""What to change when a model has not learnt."""

from ...training.recipe import Recipe
from ..stats.metrics import are_uneven


def cure_for(recipe: Recipe, class_sizes: list[int], is_pretrained: bool) -> str:
    """Name the likeliest cure for a model that gives every image one class, or only guesses."""
    if are_uneven(class_sizes) and recipe.class_weights == "none":
        return 'Set training.class_weights = "balanced" and training.stop_metric = "balanced_accuracy".'
    if not is_pretrained:
        return "Use a pretrained model, as `augsweep init --preset quick` does, or train for more epochs."
    if recipe.is_frozen:
        return 'Check the labels, and try a larger image size, a pathology encoder, or training.layers = "all".'
    return 'Check the labels, and try another training.learning_rate, more epochs, or training.layers = "head".'
