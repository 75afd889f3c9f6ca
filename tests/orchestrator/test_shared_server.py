"""A real MLflow server that others use too, behind a proxy that limits what it lets through."""

import http.client
import importlib.util
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mlflow import MlflowClient

from augsweep.orchestrator import init, run
from augsweep.orchestrator.config.settings_file import read_settings
from augsweep.orchestrator.store.matrix import Matrix
from augsweep.orchestrator.store.study import Study
from augsweep.orchestrator.tracking.location import Location, sqlite_uri
from augsweep.orchestrator.tracking.server import serving
from augsweep.orchestrator.tracking.tracker import Tracker
from helpers import assert_mirrors_results, wait_until, write_study

pytestmark = pytest.mark.usefixtures("no_ray")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with serving(Location(Study(folder), sqlite_uri(folder / "mlflow.db"), None), None) as (address, _):
        yield MlflowClient(address)


@pytest.fixture
def proxy(lab):
    """Its `refuse(request, body)` may return a status to answer with."""

    class Forwarding(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = server.refuse(self, body), b"refused"
            if not status:
                behind = http.client.HTTPConnection(lab.tracking_uri.removeprefix("http://"))
                behind.request(self.command, self.path, body, {"Content-Type": self.headers.get("Content-Type", "")})
                response = behind.getresponse()
                status, answer = response.status, response.read()
            self.send_response(status)
            self.send_header("Content-Length", len(answer))
            if status == 429:
                self.send_header("Retry-After", 2)
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarding) as server:
        server.refuse, server.uri = lambda *_: None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def track(tiles, proxy, request):
    """Point a study at the proxy, under the test's name, and keep only one strategy's 6 runs."""

    def track(study, strategies=("B",), **tracking):
        tracking = {"uri": proxy.uri, "experiment": request.node.name} | tracking
        return write_study(study, tiles, matrix={"strategies": list(strategies)}, tracking=tracking)

    return track


@pytest.fixture
def runs(lab, request):
    return lambda name=request.node.name: lab.search_runs([lab.get_experiment_by_name(name).experiment_id])


@pytest.fixture
def study(study):
    (study / "study.json").unlink()  # so that each test's is another study
    return study


def uploaded(lab, runs, name):
    return sum(file.path == name for found in runs for file in lab.list_artifacts(found.info.run_id))


def test_a_copy_leaves_the_originals_runs_alone_and_a_moved_study_keeps_them(study, tmp_path, track, runs):
    run(track(study), yes=True, quiet=True)
    before = {found.info.run_id for found in runs()}
    copy = shutil.copytree(study, tmp_path / "copy", copy_function=shutil.copyfile)
    moved = study.rename(tmp_path / "elsewhere")
    run(track(copy, ["F"], experiment="the copy"), yes=True, quiet=True)
    assert len(runs("the copy")) == 3 and {found.info.run_id for found in runs()} == before
    run(track(moved, ["B", "F"]), quiet=True)
    assert before < {found.info.run_id for found in assert_mirrors_results(moved, runs=runs())}

    second = shutil.copytree(moved, tmp_path / "second")
    run(track(second, ["F"]), yes=True, quiet=True)
    assert len(runs()) == 9


def test_files_over_a_proxys_limit_fail_alone_and_arrive_once_it_is_raised(study, track, runs, lab, proxy, capsys):
    proxy.refuse = lambda request, body: request.command == "PUT" and len(body) > 90_000 and 413
    run(track(study), yes=True)
    assert_mirrors_results(study, runs=runs())
    assert (uploaded(lab, runs(), "predictions.parquet"), uploaded(lab, runs(), "weights.safetensors")) == (6, 0)
    said = " ".join(capsys.readouterr().out.split())
    assert said.count("client_max_body_size") == 1 and "MLflow is behind" not in said

    sent = []
    proxy.refuse = lambda request, _: sent.append(request.path) if request.command == "PUT" else None
    run(study, quiet=True)
    assert uploaded(lab, runs(), "weights.safetensors") == 3 and not any("predictions" in path for path in sent)


@pytest.mark.skipif(importlib.util.find_spec("boto3"), reason="boto3 would look for the bucket")
def test_an_admins_empty_experiment_is_used_even_if_its_store_is_out_of_reach(study, track, runs, lab, capsys):
    lab.create_experiment("prepared", "s3://bucket/prepared")
    run(track(study, experiment="prepared"), yes=True)
    assert_mirrors_results(study, runs=runs("prepared"))
    assert " ".join(capsys.readouterr().out.split()).count("pip install boto3") == 1


def test_a_slow_upload_holds_up_no_score_and_is_waited_for(study, track, runs, lab, proxy):
    opened, released = Study(track(study)), threading.Event()
    proxy.refuse = lambda request, _: request.command == "PUT" and not released.wait(60)
    matrix, tracking = Matrix.load(opened), read_settings(opened.settings_file).tracking
    tracker = Tracker(Location.of(opened, tracking), matrix, matrix.records(opened), print)

    def release_once_the_scores_are_there():
        wait_until(lambda: lab.get_experiment_by_name(f"{tracking.experiment}-summary"))
        seen.extend(runs())
        time.sleep(11)
        released.set()

    seen = []
    threading.Thread(target=release_once_the_scores_are_there).start()
    assert tracker.close(patience_seconds=10)
    assert len(assert_mirrors_results(study, runs=seen)) == uploaded(lab, seen, "confusion.csv") == 33


def test_a_server_that_asks_to_wait_is_obeyed(study, track, runs, proxy):
    asked_at = []

    def refuse(request, _):
        if request.path.endswith("runs/create"):
            asked_at.append(time.monotonic())
            return len(asked_at) <= 2 and 429

    proxy.refuse = refuse
    run(track(study, weights=False), yes=True, quiet=True)
    assert_mirrors_results(study, runs=runs())
    assert asked_at[2] - asked_at[0] >= 4


def test_mlflows_variables_reach_a_new_study_but_never_redirect_an_old_one(
    study, tiles, tmp_path, proxy, monkeypatch, capsys
):
    contacted = []
    proxy.refuse = lambda request, _: contacted.append(request.path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := proxy.uri.replace("//", "//lab:s3cr3t@"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "bladder")
    tracking = read_settings(init(tmp_path / "new", tiles)).tracking
    assert (tracking.uri, tracking.experiment) == (uri, "bladder")
    run(study)
    said = " ".join(capsys.readouterr().out.split())
    assert "from MLFLOW_TRACKING_URI" in said and f"MLFLOW_TRACKING_URI is {proxy.uri}, but this study uses" in said
    assert "s3cr3t" not in said and contacted == []


def test_the_pictures_of_mistakes_go_to_a_server_only_when_asked(study, track, runs, lab, request):
    for is_asked in (False, True):
        run(track(study, mistakes=is_asked), yes=True, quiet=True)
        summaries = runs(f"{request.node.name}-summary")
        assert (uploaded(lab, summaries, "index.html"), uploaded(lab, summaries, "mistakes.html")) == (1, is_asked)
    assert "data:image/jpeg" in (study / "report/mistakes.html").read_text()
    assert "data:image/jpeg" not in (study / "report/index.html").read_text()
