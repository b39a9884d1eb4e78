"""From a table of lesions to an honestly validated model and a readable report."""

from lesionary.privacy import disable_telemetry

disable_telemetry()
