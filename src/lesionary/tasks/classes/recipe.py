"""The settings that every method for classes has: how its probabilities become an answer."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from lesionary.engine.method import Method
from lesionary.errors import LesionaryError
from lesionary.learners.base import Learner
from lesionary.targets.classes import ClassTarget
from lesionary.targets.deciding import Threshold
from lesionary.targets.head import Direct, HeadPlan, RulePlan, Source
from lesionary.targets.unsure import Offsets
from lesionary.tasks.recipe import Recipe

UnsureVariant = Literal["udm", "udm-cs", "udm-cs-ca"]


class ClassRecipe(Recipe):
    threshold: float | None = Field(None, gt=0, lt=1)
    max_miss_rate: float | None = Field(None, gt=0, lt=1)

    def _method(
        self,
        name: str,
        target: ClassTarget,
        lines: Sequence[str],
        learners: Sequence[Learner],
        link: dict[Source, int] | Direct,
        rule: RulePlan,
    ) -> Method:
        advice = "Give the order with --classes; the last is positive."
        if self.threshold is not None:
            if len(target.classes) != 2 or not target.is_ordered:
                raise LesionaryError(f"'threshold' needs two classes in a known order. {advice}")
            rule = Threshold(last_from=self.threshold)
        if self.max_miss_rate is not None:
            if not (target.is_cumulative and target.is_ordered):
                raise LesionaryError(f"--max-miss-rate needs triage, or two classes in a known order. {advice}")
            lines = [
                *lines,
                f"The threshold for calling a case {target.classes[0]} was set by conformal risk control on "
                f"cross-fitted scores of the training patients, each weighted equally, for a miss rate of at most "
                f"{100 * self.max_miss_rate:g}%; cases short of it were called unsure.",
            ]
        return Method(
            name=name,
            description="\n".join(lines),
            settings=self.shareable_settings,
            learners=tuple(learners),
            head=HeadPlan(link, rule, self.max_miss_rate),
        )


class UnsureSettings(Recipe):
    """The constants of the Unsure Data Model's variants."""

    kappa: float = Field(0.5, ge=0, le=10)
    gamma_lower: float = Field(0.5, ge=0, le=10)
    gamma_upper: float = Field(0.5, ge=0, le=10)

    def offsets(self, variant: UnsureVariant) -> Offsets:
        gamma = (self.gamma_lower, self.gamma_upper) if variant == "udm-cs-ca" else (0.0, 0.0)
        return Offsets(kappa=0 if variant == "udm" else self.kappa, gamma=gamma)

    def offsets_text(self, variant: UnsureVariant) -> str:
        cost_sensitive = f"moved for class imbalance (κ = {self.kappa:g})"
        moved = {
            "udm": "where either outer class reaches probability 0.5",
            "udm-cs": cost_sensitive,
            "udm-cs-ca": f"{cost_sensitive} and lowered (γ = {self.gamma_lower:g}, {self.gamma_upper:g})",
        }
        return f"The rule {variant} used the Unsure Data Model's two thresholds, {moved[variant]}."
