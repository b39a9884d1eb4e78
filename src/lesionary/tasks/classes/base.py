"""What a task with classes as its answer does, be its cases lesions or slides."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lesionary.engine.method import Method
from lesionary.targets.head import HeadPlan
from lesionary.tasks.classes.report.predictions import model_summary
from lesionary.tasks.plan import Plan
from lesionary.tasks.task import Task


class ClassTask(Task):
    own_options = ("classes", "covariates", "label_map", "references", "max_miss_rate")

    def for_learning_curve(self, plan: Plan) -> list[Method]:
        """A bound on misses needs more patients than the smaller parts have, and would hide what the scores gain."""
        return [
            replace(method, head=replace(method.head, max_miss_rate=None))
            for method in plan.in_focus
            if isinstance(method.head, HeadPlan)
        ]

    def chosen(self, model: Any) -> Mapping[str, object]:
        return {"weights": model.predictor.head.source_weights, "thresholds": model.predictor.head.thresholds}

    def describe(self, model: Any) -> list[str]:
        return model_summary(model, model.predictor.head, self.findings_type.noun)
