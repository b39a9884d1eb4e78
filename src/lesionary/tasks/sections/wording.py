"""Phrases that every task's report uses."""

from lesionary.engine.model import Model
from lesionary.errors import counted
from lesionary.metrics.bootstrap import RESAMPLES, Estimate
from lesionary.report.blocks import with_interval

MAY_BE_LUCK = "Cross-validation varies more than its interval shows, so this margin may still be luck."


def in_sentence(title: str) -> str:
    """A metric's title without its capital, unless it starts with an abbreviation or a name."""
    return title if title[1:2] in "-1" or title[1:2].isupper() else title[0].lower() + title[1:]


def training_sentence(model: Model, noun: str, metric: str, metric_title: str) -> str:
    trained = (
        f"The model ('{model.method}') was trained on {counted(model.training_cases, noun)} of "
        f"{counted(model.training_patients, 'patient')}"
    )
    if metric not in model.validation:
        return f"{trained}, and has not been validated."
    score = with_interval(Estimate.from_json(model.validation[metric]))
    return f"{trained}, and reached {in_sentence(metric_title)} {score} in internal validation."


def interval_sentence(exception: str = "") -> str:
    method = "; ".join(filter(None, ["percentile method", exception]))
    return (
        f"95% intervals and paired differences come from {RESAMPLES:,} bootstrap resamples of patients ({method}). "
        "They omit the variance of training."
    )
