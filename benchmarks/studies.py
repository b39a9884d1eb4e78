"""Generated studies of any size, for the benchmarks that take every task in turn."""

from pathlib import Path

from lesionary.store.files import atomic_folder
from lesionary.tasks.register import task_named

_FLAGS = {"covariates": "--covariate", "subgroups": "--subgroup", "settings": "--set"}


def demo_study(task: str, folder: Path, times: int = 1) -> tuple[Path, list[str]]:
    """The demo's cohort, `times` as large, and the options that the demo trains with."""
    demo, options = task_named(task).demo(), []
    if not folder.exists():
        with atomic_folder(folder) as partial:
            demo.write_cases(partial, times)
    for name, value in demo.options.items():
        values = [f"{key}={one}" for key, one in value.items()] if isinstance(value, dict) else value
        for one in values if isinstance(values, list) else [values]:
            options += [_FLAGS.get(name, f"--{name.replace('_', '-')}"), str(one)]
    return folder, options
