"""What to say when models have not learnt."""

from ..evidence import has_clean_test
from ..stats.findings import Findings
from .cures import cure_for
from .wording import SCORE_NAMES, listed, named, score_with_interval

_MOST_MODELS_NAMED = 4


def cure(findings: Findings) -> str:
    design = findings.evidence.design
    return cure_for(design.recipe, design.dataset.class_sizes, all(spec.weights for spec in design.models.values()))


def failure(findings: Findings) -> str:
    cells = findings.honest
    flags = set(cells["flag"].str.replace("called every", "called nearly every"))
    if len(flags) > 1 or not (flag := flags.pop()).startswith("called"):
        return "No model has learned to tell the classes apart, as far as these images can show."
    ranking = ", although some rank the images better than chance" if cells["ranks_well"].any() else ""
    return f"No model has learned to tell the classes apart: each {flag}{ranking}."


def best_effort(findings: Findings) -> str:
    best = findings.honest.sort_values("score", ascending=False).iloc[0]
    return (
        f"The highest {SCORE_NAMES[best['metric']]} on the {best['test_set']} test set, that of {best['model']} with "
        f"{named(best['strategy'])}, was {score_with_interval(best['score'], best['score_low'], best['score_high'])}."
    )


def flagged_models(findings: Findings) -> list[str]:
    cells = findings.judged[has_clean_test(findings.judged) & (findings.judged["flag"] != "")]
    said = []
    for model, own in list(cells.groupby("model", sort=False))[:_MOST_MODELS_NAMED]:
        clauses = [
            f"with {listed(map(named, rows['strategy']))} it {flag}" for flag, rows in own.groupby("flag", sort=False)
        ]
        said.append(f"Some scores of {model} mean little: {'; '.join(clauses)}.")
    if (more := cells["model"].nunique() - len(said)) > 0:
        said.append(f"The table of scores marks {more} more such models.")
    if said and findings.has_learnt:
        said[-1] += f" {cure(findings)}"
    return said
