"""`predict` and `evaluate`: a saved model on another cohort."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from lesionary.api.finishing import finish, finished_before, say_notes
from lesionary.api.intake import input_hashes, read_covariates, take_in
from lesionary.api.options import ScoringOptions, TableOptions, recorded, workspace_for
from lesionary.api.results import Run
from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.consistency import check_images, describe_layout, layout_of, notes_of, reading_notes
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.survey import Reading, survey
from lesionary.cohort.variables import Variable
from lesionary.engine.featurise import featurise
from lesionary.engine.model import Model
from lesionary.engine.redrawing import redraw
from lesionary.engine.validation import apply_saved
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, Problem, counted, listed
from lesionary.images.formats import is_image
from lesionary.report.page import write_report
from lesionary.store.files import safe_file_name
from lesionary.store.run_folder import claim_folder
from lesionary.tables.reading import TableSource
from lesionary.tables.writing import csv_text
from lesionary.tasks.class_report.predictions import prediction_report
from lesionary.tasks.class_report.reasons import why_pictures
from lesionary.tasks.study import Findings
from lesionary.tasks.task import task_named


def predict(
    cases: TableSource | Sequence[Path | str],
    *,
    model: Path | str,
    out: Path | str,
    masks: Sequence[Path | str] = (),
    cells: Mapping[str, str] | None = None,
    **options: Unpack[TableOptions],
) -> Run:
    """Predict the cases of a table, or image files. Cases that cannot be read are listed; the others go on.

    For image files, `masks` gives one mask each, and `cells` what a table's other columns would say of all of them.
    """
    with workspace_for(options, TableOptions) as workspace:
        saved = Model.load(Path(model), workspace.cache)
        table = _as_table(cases, masks, cells or {})
        cohort = read_cohort(table, columns=options.get("columns"), sheet=options.get("sheet"), needs_patients=False)
        covariates = read_covariates(cohort, saved.covariate_is_numeric)
        unknown_of_row = _check_categories(saved, cohort, covariates)
        cohort.stop_on_problems(allow_failures=True)
        by_row = _read_for(saved, cohort, workspace)
        cohort.notes += reading_notes(cohort, by_row)
        cohort.stop_on_problems(allow_failures=bool(cohort.cases), can_skip=False)

        readings = [by_row[case.row] for case in cohort.cases]
        seen = [_what_was_seen(saved, cohort, case, by_row) is not None for case in cohort.cases]
        if any(seen):
            cohort.notes.append(
                f"{counted(sum(seen), 'case')} had a patient id or image that the model was trained on."
            )
        inputs = input_hashes(cohort, readings) | {"model": saved.key}
        with claim_folder(Path(out), "predict", recorded(options), inputs) as folder:
            if folder.is_finished:
                return finished_before(folder, workspace)
            say_notes(cohort, workspace)
            values = {name: variable.values(cohort.cases) for name, variable in covariates.items()}
            measured = featurise(saved.predictor.featurisers, readings, values, workspace)
            answers = saved.predictor.predict(measured)
            columns = {
                "case_id": [case.case_id for case in cohort.cases],
                "patient_id": [case.patient_id for case in cohort.cases],
                **answers.columns(saved.predictor.head.target),
                "seen_in_training": seen,
                "note": [
                    " ".join([*unknown_of_row[case.row], *_marker_note(saved, reading), *notes_of(reading)])
                    for case, reading in zip(cohort.cases, readings, strict=True)
                ],
            }
            folder.write("predictions.csv", csv_text(pd.DataFrame(columns)))
            why = why_pictures(saved.predictor, readings, measured, answers, workspace)
            for case, (jpeg, _) in zip(cohort.cases, why, strict=True):
                folder.write(f"pictures/{safe_file_name(case.case_id)}.jpg", jpeg)
            report = prediction_report(saved, cohort, why, answers)
            write_report(report, folder)
            return finish(folder, cohort, report.verdict)


def evaluate(cohort: TableSource, *, model: Path | str, out: Path | str, **options: Unpack[ScoringOptions]) -> Run:
    """Score a saved model, unchanged, on a labelled cohort. Patients and images seen in training are left out."""
    from lesionary.tasks.class_report.outputs import write_findings  # Loads matplotlib, which predict does without.

    with workspace_for(options, ScoringOptions) as workspace:
        saved = Model.load(Path(model), workspace.cache)
        target, task = saved.predictor.head.target, task_named(saved.task)
        cases = read_cohort(cohort, columns=options.get("columns"), sheet=options.get("sheet"), needs_patients=True)
        intake = take_in(
            cases, options, classes=target.classes, covariates=saved.covariate_is_numeric, is_ordered=target.is_ordered
        )
        _check_categories(saved, cases, intake.covariates)
        by_row = _read_for(saved, cases, workspace)
        _leave_out_seen(saved, cases, by_row)
        check_images(cases, by_row, is_for_training=False)
        cases.stop_on_problems(allow_failures=bool(cases.cases), can_skip=False)

        study = intake.study(target, by_row)
        inputs = input_hashes(cases, study.readings) | {"model": saved.key}
        with claim_folder(Path(out), "evaluate", recorded(options), inputs) as folder:
            if folder.is_finished:
                return finished_before(folder, workspace)
            say_notes(cases, workspace)
            predictors = {saved.method: saved.predictor, **saved.baselines}
            featurisers = [featuriser for predictor in predictors.values() for featuriser in predictor.featurisers]
            measured = featurise(featurisers, study.readings, study.covariate_values(), workspace)
            everyone = np.arange(len(study.readings))
            seed = options.get("seed", 0)
            redrawn = redraw(featurisers, study.readings, measured, everyone, seed=seed, workspace=workspace)
            findings = Findings(
                command="evaluate",
                study=study,
                inputs=measured,
                protocol="applying the saved model to new patients",
                tested=everyone,
                validated={name: apply_saved(one, measured, redrawn) for name, one in predictors.items()},
                descriptions={saved.method: saved.description},
                primary_metric=task.primary_metric,
                seed=seed,
                redrawn=redrawn,
            )
            return finish(folder, cases, write_findings(findings, [], task.title, saved.caveat, folder, workspace))


def _as_table(
    cases: TableSource | Sequence[Path | str], masks: Sequence[Path | str], cells: Mapping[str, str]
) -> TableSource:
    sources = [cases] if isinstance(cases, str | Path | pd.DataFrame) else list(cases)
    images = [source for source in sources if not isinstance(source, pd.DataFrame) and is_image(Path(source))]
    if len(sources) == 1 and not images:
        if masks or cells:
            raise LesionaryError("--mask and --cell go with image files. With a table, fill its columns.")
        return sources[0]
    if not images or len(images) < len(sources):
        raise LesionaryError("Give either one table, or image files.")
    if masks and len(masks) != len(images):
        raise LesionaryError(
            f"There are {counted(len(images), 'image')} but {counted(len(masks), 'mask')}. Give one each."
        )
    return pd.DataFrame(
        {"image": list(map(str, images)), **({"mask": list(map(str, masks))} if masks else {}), **cells}
    )


def _read_for(model: Model, cohort: Cohort, workspace: Workspace) -> dict[int, Reading]:
    """Read the images, and leave out the cases that are not of the kind that the model knows."""
    if "whole image" not in model.markers:
        advice = f"the lesion is not marked. Give a {model.markers[0]}, in the table or with --mask or --cell."
        cohort.leave_out(
            [(case, advice) for case in cohort.cases if case.source.marker == "whole image"], Reason.FAILED
        )
    readings = survey(cohort, workspace.cache, workspace.executor)
    unlike = [
        (
            case,
            f"the model was trained on {describe_layout(model.scale)}, not on {describe_layout(layout)}. "
            "Check the columns 'spacing' and 'modality'.",
        )
        for case in cohort.cases
        if (layout := layout_of(readings[case.row])) != model.scale
    ]
    cohort.leave_out(unlike, Reason.FAILED)
    cohort.notes += [note for case in cohort.cases for note in _marker_note(model, readings[case.row])]
    return readings


def _check_categories(model: Model, cohort: Cohort, covariates: Mapping[str, Variable]) -> defaultdict[int, list[str]]:
    """Return each row's notes. A column with none of the model's categories is spelt otherwise, and stops the run."""
    notes = defaultdict(list)
    for name, variable in covariates.items():
        known = model.covariates[name] or ()
        unknown = {row: value for row, value in variable.value_of_row.items() if known and value not in known}
        shown = listed(map(repr, sorted(set(unknown.values()))))
        found = f"'{name}' has {shown}, but the model knows {listed(map(repr, known))}"
        if not variable.value_of_row:
            cohort.notes.append(f"'{name}' is blank in every row, so its training median stood in.")
        elif len(unknown) == len(variable.value_of_row):
            cohort.problems.append(Problem(f"{found}. Use its spellings, or leave the cells blank."))
        elif unknown:
            cohort.notes.append(f"{found}. Check row {listed(sorted(unknown))}.")
        for row in unknown:
            notes[row].append(f"The model does not know this value of '{name}'.")
    return notes


def _marker_note(model: Model, reading: Reading) -> list[str]:
    marker = reading.source.marker
    return [
        f"Marked by {marker}, but the model learnt from {listed(model.markers)}: its validation does not cover this."
    ] * (marker not in model.markers)


def _what_was_seen(model: Model, cohort: Cohort, case: Case, readings: Mapping[int, Reading]) -> str | None:
    return model.seen.what_of(
        case.patient_id if "patient_id" in cohort.roles else None, readings[case.row].fingerprints
    )


def _leave_out_seen(model: Model, cohort: Cohort, readings: Mapping[int, Reading]) -> None:
    """One known image gives its whole patient away, whatever that patient is called here."""
    seen = {case.patient_id: what for case in cohort.cases if (what := _what_was_seen(model, cohort, case, readings))}
    if not seen:
        return
    details = {
        "image": "The model was trained on an image of this patient.",
        "patient": "The model was trained on this patient id.",
    }
    cohort.leave_out(
        [(case, details[seen[case.patient_id]]) for case in cohort.cases if case.patient_id in seen], Reason.SEEN
    )
    advice = "If other patients merely share those ids, give the ids a prefix."
    cohort.notes.append(f"Left out {counted(len(seen), 'patient')} seen in training. {advice}")
    if not cohort.cases:
        cohort.problems.append(Problem(f"every patient was seen in training, so nothing external is left. {advice}"))
