"""From a table of lesions to an honestly validated model and a readable report."""

from importlib import import_module
from typing import TYPE_CHECKING

from lesionary.errors import CohortError, LesionaryError
from lesionary.privacy import disable_telemetry
from lesionary.version import __version__

if TYPE_CHECKING:
    from lesionary.api.applying import evaluate, predict
    from lesionary.api.checking import check
    from lesionary.api.demonstration import demo
    from lesionary.api.importing import ImportResult, import_deeplesion, import_dicom, import_lidc
    from lesionary.api.mining import MiningResult, mine
    from lesionary.api.relations import RelationResult, train_relations
    from lesionary.api.results import CheckResult, Run
    from lesionary.api.retrieving import similar
    from lesionary.api.training import compare, train
    from lesionary.api.upkeep import fetch, open_run

disable_telemetry()

# Loaded on first use, so that `lesionary --help` does not wait for pandas and SciPy.
_MODULE_OF = {
    "CheckResult": "results",
    "ImportResult": "importing",
    "MiningResult": "mining",
    "RelationResult": "relations",
    "Run": "results",
    "check": "checking",
    "compare": "training",
    "demo": "demonstration",
    "evaluate": "applying",
    "fetch": "upkeep",
    "import_deeplesion": "importing",
    "import_dicom": "importing",
    "import_lidc": "importing",
    "mine": "mining",
    "open_run": "upkeep",
    "predict": "applying",
    "similar": "retrieving",
    "train": "training",
    "train_relations": "relations",
}
__all__ = [
    "CheckResult",
    "CohortError",
    "ImportResult",
    "LesionaryError",
    "MiningResult",
    "RelationResult",
    "Run",
    "__version__",
    "check",
    "compare",
    "demo",
    "evaluate",
    "fetch",
    "import_deeplesion",
    "import_dicom",
    "import_lidc",
    "mine",
    "open_run",
    "predict",
    "similar",
    "train",
    "train_relations",
]


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'lesionary' has no attribute '{name}'")
    return getattr(import_module(f"lesionary.api.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
