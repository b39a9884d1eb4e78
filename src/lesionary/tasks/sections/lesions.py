"""What the methods paragraph of any task on lesions says of them."""

from lesionary.errors import counted
from lesionary.tasks.findings import Findings
from lesionary.version import __version__

_INTENSITY_TEXT = {
    "CT": "CT values were kept in Hounsfield units",
    "8-bit": "Grey levels were used as stored",
    "MR": "MR intensities were converted to z-scores of the lesion's neighbourhood",
    "other": "Intensities were converted to z-scores of the lesion's neighbourhood",
}
_MARKER_TEXT = {
    "mask": "a mask",
    "box": "the ellipse within a box",
    "point": "a region grown from a point",
    "whole image": "the whole image",
}


def lesion_sentences(findings: Findings) -> list[str]:
    study = findings.study
    facts = [view for reading in study.readings for view in reading.facts]
    return [
        f"We analysed {counted(len(study.readings), 'lesion')} of {counted(len(set(study.patients)), 'patient')} "
        f"({facts[0].scale}) with lesionary {__version__}.",
        f"Each lesion was given by {' or '.join(sorted({_MARKER_TEXT[view.marker] for view in facts}))}.",
        *(f"{text}." for text in sorted({_INTENSITY_TEXT[view.scale.modality] for view in facts})),
    ]
