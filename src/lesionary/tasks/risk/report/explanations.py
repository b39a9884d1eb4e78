"""The explanations that were asked for, as far as their libraries are installed."""

from importlib.util import find_spec

from lesionary.engine.workspace import Workspace
from lesionary.errors import missing_extra
from lesionary.learners.cox import CoxScorer
from lesionary.report.blocks import Block, Section, Text
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.report.shap_values import shap_blocks
from lesionary.tasks.risk.report.umap_layout import umap_blocks

_MISSING_EXTRA = missing_extra("The {} figure", "explain")


def explanation_section(findings: RiskFindings, workspace: Workspace) -> list[Section]:
    if not findings.has_images:
        return []
    settings = findings.study.settings[findings.main]
    blocks: list[Block] = []
    is_linear = isinstance(findings.validated[findings.focus].scorers[0], CoxScorer)  # Its SHAP values have a formula.
    if settings["shap"]:
        blocks += shap_blocks(findings) if is_linear or find_spec("shap") else [Text(_MISSING_EXTRA.format("SHAP"))]
    if settings["umap"]:
        blocks += umap_blocks(findings, workspace) if find_spec("umap") else [Text(_MISSING_EXTRA.format("UMAP"))]
    return [Section("Explanations", blocks)] if blocks else []
