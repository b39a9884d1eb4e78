"""Which topics of the CLAIM and TRIPOD+AI reporting guidelines a run answers."""

from collections.abc import Mapping

import pandas as pd

from lesionary.report.blocks import Section, Table, Text

_FOR_THE_AUTHORS = {
    "Aim and intended use": "The clinical question, who would use the model, and at which point in care.",
    "Design and setting": "Retrospective or prospective; the centres and dates; how patients were sampled.",
    "Eligibility": "Who was included and excluded before the table was made, and how many.",
    "Ethics and de-identification": "Approval, consent, and how the images were de-identified.",
    "Image acquisition": "Scanners, protocols, contrast and reconstruction.",
    "Reference standard": "How labels were established, when, by whom, and whether blind to the images.",
    "Annotation": "Who marked the lesions, with which tool and experience, and how well they agreed.",
    "Sample size": "Why this many patients were enough for the aim.",
    "Fairness": "Which groups the model could serve worse, and whether the cohort represents them.",
    "Interpretation and limitations": "What the results mean beside earlier work, and how often models were tried.",
    "Open science": "Registration, protocol, funding, conflicts, patient involvement, access to data and model.",
}


def checklist_section(
    *, is_external: bool, has_subgroups: bool, has_model: bool, own: Mapping[str, str] | None = None
) -> Section:
    """`own` says where a task's report answers a topic, if not where that of classes does."""
    answered = {
        "Flow of participants": "The flow diagram and the rows left out.",
        "Participant characteristics": "The table of characteristics, with missing values.",
        "Preprocessing, predictors and missing data": "The methods paragraph.",
        "Data partitions": "The methods paragraph." if is_external else "By patient; splits.csv lists them.",
        "Model, training and software": "The methods paragraph; run.json has settings, seeds and versions.",
        "Class imbalance and thresholds": "The decision rule under Performance.",
        "Performance with uncertainty": "Discrimination, calibration and clinical utility, with intervals.",
        "Comparators": "The paired comparisons.",
        "Failure analysis": "The confusion matrix and the most confident errors.",
        **(own or {}),
    }
    depending = [
        (is_external, "External validation", "This report.", "Run 'lesionary evaluate' on a cohort from elsewhere."),
        (has_subgroups, "Performance in subgroups", "The results by subgroup.", "Add a 'site' column or --subgroup."),
        (has_model, "The model itself", "The model folder.", "Run 'lesionary train' with the chosen method."),
    ]
    answered |= {topic: where for is_met, topic, where, _ in depending if is_met}
    still_open = {topic: advice for is_met, topic, _, advice in depending if not is_met} | _FOR_THE_AUTHORS
    rows = [(topic, "This run", where) for topic, where in answered.items()]
    rows += [(topic, "The authors", what) for topic, what in still_open.items()]
    return Section(
        "CLAIM and TRIPOD+AI",
        [
            Text(
                "Topics of both reporting guidelines, in our words. Journals want the official checklists filled in.",
                True,
            ),
            Table(
                pd.DataFrame(rows, columns=["Topic", "Answered by", "Where, or what to say"]),
                name="checklist",
                is_prose=True,
            ),
        ],
    )
