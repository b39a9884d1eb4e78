"""Every featuriser that a saved model may name."""

from typing import Annotated

from pydantic import Field

from lesionary.features.embedding import Embedding
from lesionary.features.radiomics import LogSize, Radiomics

AnyFeaturiser = Annotated[LogSize | Radiomics | Embedding, Field(discriminator="kind")]
