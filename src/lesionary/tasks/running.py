"""Carries out a plan, or an external validation, in the same steps for every task."""

from dataclasses import replace

import numpy as np

from lesionary.engine.featurise import distinct
from lesionary.engine.learning_curve import learning_curve
from lesionary.engine.method import Predictor
from lesionary.engine.model import Model, Seen
from lesionary.engine.validation import validate_and_fit
from lesionary.engine.workspace import Workspace
from lesionary.learners.design import learnable_categories
from lesionary.learners.examples import Examples, Inputs
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Contents, Verdict
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.plan import Plan
from lesionary.tasks.recipe import shareable_name
from lesionary.tasks.study import Study
from lesionary.tasks.task import Task


def run_study(task: Task, plan: Plan, folder: RunFolder, workspace: Workspace) -> tuple[Contents, Model | None]:
    request, study, protocol, seed = plan.request, plan.study, plan.protocol, plan.request.seed
    workspace.progress.say(plan.announcement(task.findings_type.noun, workspace.executor.workers))
    inputs = task.measure(plan.featurisers, study, workspace)
    examples = Examples(inputs, study.truth, study.patients)
    redrawn = task.redraw(study, inputs, protocol.tested, plan.featurisers, seed, workspace)
    validated, predictors = validate_and_fit(
        plan.to_run,
        examples,
        protocol.splits,
        to_keep=plan.to_keep,
        final_training=plan.final_training,
        final_validation=protocol.final_validation,
        redrawn=redrawn,
        seed=seed,
        workspace=workspace,
    )

    contents, model, validation = None, None, {}
    if validated:
        findings = task.findings_type(
            command=request.command,
            study=study,
            inputs=inputs,
            protocol=protocol.description,
            fold_of_row=protocol.fold_of_case,
            tested=protocol.tested,
            validated=validated,
            descriptions={name: plan.methods[name].description for name in plan.asked},
            seed=seed,
            redrawn=redrawn,
            curve_points=learning_curve(
                task.for_learning_curve(plan), examples, plan.thinned, seed=seed, workspace=workspace
            ),
        )
        contents = task.write_findings(findings, folder, workspace)
        validation = findings.scores[plan.asked[0]].to_json()
    if plan.to_keep:
        fields = _common_fields(plan, inputs, predictors) | {"task": task.name, "validation": validation}
        fields |= task.model_fields(plan, inputs, predictors[plan.asked[0]], workspace)
        model = task.model_type.model_validate(fields)
        folder.adopt(f"model/{name}" for name in model.save(folder.path / "model", workspace.cache))
        task.write_beside_model(model, plan, inputs, folder, workspace)
        if contents:
            details = [*contents.verdict.details, *task.model_cautions(model)]
            contents = replace(contents, verdict=replace(contents.verdict, details=details))
    if contents is None:
        headline = "The model was fitted, but how well it works is unknown."
        contents = Contents(Verdict("Not validated", headline, task.describe(model)), notes_section(study.cohort))
    return contents, model


def run_evaluation(
    task: Task, model: Model, study: Study, seed: int, folder: RunFolder, workspace: Workspace
) -> Contents:
    predictors = {model.method: model.predictor, **model.baselines}
    featurisers = distinct(featuriser for predictor in predictors.values() for featuriser in predictor.featurisers)
    inputs, everyone = task.measure(featurisers, study, workspace), np.arange(len(study.rows))
    redrawn = task.redraw(study, inputs, everyone, featurisers, seed, workspace)
    findings = task.findings_type(
        command="evaluate",
        study=study,
        inputs=inputs,
        protocol="applying the saved model to new patients",
        fold_of_row=[],
        tested=everyone,
        validated={name: task.apply_saved(one, inputs, redrawn, workspace) for name, one in predictors.items()},
        descriptions={model.method: model.description},
        seed=seed,
        redrawn=redrawn,
    )
    return task.write_findings(findings, folder, workspace)


def _common_fields(plan: Plan, inputs: Inputs, predictors: dict[str, Predictor]) -> dict[str, object]:
    study, method, trained = plan.study, plan.methods[plan.asked[0]], plan.final_training
    # Rows may stand for parts of a case, or for a whole patient.
    table_rows, patients = {study.rows[index].row for index in trained}, set(study.patients[trained])
    cases = [
        (case, reading)
        for case, reading in zip(study.cohort.cases, study.readings, strict=True)
        if case.row in table_rows or case.patient_id in patients
    ]
    used = {name for kept in plan.to_keep for learner in kept.learners for name in learner.covariates}
    return {
        "method": shareable_name(method.name),
        "description": method.description.replace(method.name, shareable_name(method.name)),
        "caveat": plan.request.caveat,
        "recipe": method.settings,
        "covariates": {
            name: None if values.dtype.kind == "f" else learnable_categories(values[trained], study.patients[trained])
            for name, values in inputs.covariates.items()
            if name in used
        },
        "training_cases": len(cases),
        "training_patients": len({case.patient_id for case, _ in cases}),
        "protocol": plan.protocol.description,
        "predictor": dict(predictors[method.name]),
        "baselines": {shareable_name(name): dict(one) for name, one in predictors.items() if name != method.name},
        "seen": Seen.of(
            (case.patient_id for case, _ in cases), (mark for _, reading in cases for mark in reading.fingerprints)
        ),
    }
