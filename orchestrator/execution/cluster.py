"""Reaching an existing Ray cluster, and checking it before any trial."""

import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from ...data.cache import PixelCache
from ...data.errors import InputError, first_line
from ...training.lease import Lease
from ..config.settings import Resources
from ..planning.planner import Plan
from ..scheduler.messages import Cluster, Node, Pool
from ..scheduler.probe import Needs, build
from ..scheduler.process import scheduling
from ..store.study import Study
from .resources import Slots

_USUAL_PORT = 6379
_SURVEY_SECONDS = 300.0  # for Ray to connect and every node to answer


@dataclass(frozen=True)
class Address:
    """Where a cluster's head is. The host `auto` is the cluster that this machine is in."""

    host: str
    port: int

    @classmethod
    def parse(cls, typed: str) -> Self:
        if "://" in typed or typed.strip() == "local":  # for Ray, `local` would start one with its own defaults
            raise InputError(
                f"{typed} is not the address of a cluster's head. Give HOST:PORT, as `ray start` prints it, "
                "and run augsweep on one of the cluster's nodes."
            )
        try:
            parts = urlsplit(f"//{typed.strip()}")
            if parts.hostname and not parts.path:
                return cls(parts.hostname, parts.port or _USUAL_PORT)
        except ValueError:
            pass
        raise InputError(f"{typed!r} is not an address. Write HOST:PORT, like 10.0.0.1:{_USUAL_PORT}.")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if host == "auto" else f"{host}:{self.port}"

    def silence(self, seconds: float = 0.0, gives_up: Callable[[], object] = bool) -> str:
        """Say why the head doesn't answer within `seconds`, or nothing once it does."""
        deadline = time.monotonic() + seconds
        while self.host != "auto":
            try:
                socket.create_connection((self.host, self.port), timeout=3).close()
                break
            except OSError as error:
                if gives_up() or time.monotonic() >= deadline:
                    return f"No Ray head answers at {self} ({error.strerror or error})."
                time.sleep(1)
        return ""


@dataclass(frozen=True)
class Remote:
    """A cluster, and what a study needs of its nodes."""

    address: Address
    needs: Needs

    @classmethod
    def of(cls, plan: Plan, address: Address) -> Self:
        caches = (PixelCache(plan.study.cache, size) for size in plan.matrix.image_sizes)
        needs = Needs(
            study=str(plan.study.root),
            lease="",
            build=build(),
            local_folder=plan.settings.resources.local_folder,
            cache_bytes=sum(len(cache) * cache.row_bytes for cache in caches),
        )
        return cls(address, needs)

    def cluster(self, lease: Lease, *, checks_cards: bool) -> Cluster:
        return Cluster(str(self.address), replace(self.needs, lease=str(lease.folder)), checks_cards)

    def pool(self, slots: Slots, lease: Lease) -> Pool:
        cluster = self.cluster(lease, checks_cards=bool(slots.gpus))
        booking = replace(cluster, threads=slots.threads, job_bytes=slots.job_bytes)
        return Pool(slots.count, slots.trials_per_gpu if slots.gpus else 0, cluster=booking)


def survey(
    study: Study, remote: Remote, asked: Resources, choose: Callable[[Sequence[Node]], Slots], wait_seconds: float
) -> Slots:
    """Return what `choose` makes of the nodes, as soon as it accepts them. Meanwhile an autoscaler sees the wish."""
    address, deadline = remote.address, time.monotonic() + wait_seconds
    if silence := address.silence(wait_seconds):
        raise InputError(f"{silence} Check the address, or add --wait SECONDS if it is still starting.")
    lease, last_word = Lease.grant(study.leases), time.monotonic() + _SURVEY_SECONDS
    wish = replace(
        remote.cluster(lease, checks_cards=asked.gpus != 0),
        threads=1 if asked.gpus else asked.threads_per_trial,
        wish=asked.gpus or asked.cpu_workers or 1,
    )
    refusal, abort = None, "it did not answer"
    try:
        with scheduling(study.ray_log, on_cluster=True) as scheduler:
            scheduler.send(Pool(0, seats_per_card=1 if asked.gpus else 0, cluster=wish))
            for event in scheduler.events():
                if event and event.kind == "aborted":
                    abort = first_line(event.error)
                elif event:
                    try:
                        return choose(event.nodes)
                    except InputError as error:
                        refusal = error
                if time.monotonic() > (deadline if refusal else max(deadline, last_word)):
                    break
    finally:
        lease.revoke()
    raise refusal or InputError(
        f"Could not join the Ray cluster at {address}: {abort}. Run augsweep on one of its nodes, with the same Ray "
        f"and Python, and with its token in RAY_AUTH_TOKEN if it has one. See {study.ray_log}."
    )
