"""One kind of answer: its labels, calibration, decision rule and metrics."""
