"""augsweep's commands as Python functions: each takes a study folder, like the command of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..data.errors import InputError

if TYPE_CHECKING:
    from .commands.audit import audit
    from .commands.demo import demo
    from .commands.evaluate import evaluate
    from .commands.export import export
    from .commands.init import init
    from .commands.node import node
    from .commands.plan import plan
    from .commands.predict import predict
    from .commands.report import report
    from .commands.run import run
    from .commands.screen import screen
    from .commands.status import status
    from .commands.ui import ui

__all__ = [
    "InputError",
    "audit",
    "demo",
    "evaluate",
    "export",
    "init",
    "node",
    "plan",
    "predict",
    "report",
    "run",
    "screen",
    "status",
    "ui",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` and `status` don't wait for pandas and torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".commands.{name}", __name__), name)
