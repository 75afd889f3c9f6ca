"""Finding the study's own experiments, on a server that other studies and people use too."""

from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType

from ...data.files import digest
from .home import Home, has_twin_at
from .location import LINKED_ARTIFACTS, Location

SUMMARY = "-summary"
DESCRIPTION = "mlflow.note.content"
_STUDY, _HOME, _DESCRIBED = "augsweep.study", "augsweep.home", "augsweep.described"


def find_experiment(client: MlflowClient, location: Location, suffix: str = "") -> Experiment:
    """Return the study's experiment, or with a `suffix` its sibling. Restore, adopt or create it as needed."""
    stamp, home = location.study.keep_stamp(), Home.of(location.study)
    name = (location.experiment or stamp.name) + suffix
    tags = {_STUDY: stamp.id + suffix, "mlflow.experimentKind": "custom_model_development"}
    if not location.own_database:
        tags[_HOME] = home.model_dump_json()
    tagged = client.search_experiments(ViewType.ALL, filter_string=f"tags.`{_STUDY}` = '{tags[_STUDY]}'")
    if found := next((experiment for experiment in tagged if _is_ours(experiment, location)), None):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        if location.experiment and found.name != name and not client.get_experiment_by_name(name):
            client.rename_experiment(found.experiment_id, name)
    elif (found := client.get_experiment_by_name(name)) is None or not _is_free(client, found, location):
        name = f"{name}-{digest(stamp.id, home.model_dump())[:8]}" if found else name
        created = client.create_experiment(name, LINKED_ARTIFACTS if location.is_database else None, tags)
        found = client.get_experiment(created)
    set_tags(client, found, tags)
    return found


def set_tags(client: MlflowClient, experiment: Experiment, tags: Mapping[str, str]) -> None:
    for key, value in tags.items():
        if experiment.tags.get(key) != value:
            client.set_experiment_tag(experiment.experiment_id, key, value)


def description_tags(tags: Mapping[str, str], text: str) -> dict[str, str]:
    """Return the tags that describe a run or an experiment, or none if someone has written their own."""
    if (written := tags.get(DESCRIPTION)) and written != text and digest(written) != tags.get(_DESCRIBED):
        return {}
    return {DESCRIPTION: text, _DESCRIBED: digest(text)}


def _is_ours(experiment: Experiment, location: Location) -> bool:
    study = location.study
    if location.own_database:
        return True
    if home := experiment.tags.get(_HOME):
        return Home.model_validate_json(home).is_that_of(study)
    return not has_twin_at(study, study.root.with_name(study.stamp().name))  # where the original would be


def _is_free(client: MlflowClient, experiment: Experiment, location: Location) -> bool:
    """Tell whether it was made for us beforehand: it is no study's, and has never had a run."""
    if experiment.lifecycle_stage != "active" or _STUDY in experiment.tags:
        return False
    if location.is_database and experiment.artifact_location != LINKED_ARTIFACTS:
        return False
    return not client.search_runs([experiment.experiment_id], run_view_type=ViewType.ALL, max_results=1)
