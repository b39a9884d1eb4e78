"""Switches off the telemetry of libraries that report home by default."""

import os
import sys
import warnings

# Each library reads its variable once, on import. Worker processes inherit the environment.
_SWITCHES = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}


def disable_telemetry() -> None:
    for library, variable in _SWITCHES.items():
        if library in sys.modules and os.environ.get(variable) != "1":
            warnings.warn(
                f"{library} was imported before lesionary and may send telemetry. "
                f"Import lesionary first, or set {variable}=1.",
                stacklevel=2,
            )
        os.environ[variable] = "1"
