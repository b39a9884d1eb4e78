"""How much to trust each source of scores, judged on held-out training patients."""

import itertools
from collections.abc import Sequence

import numpy as np

_SHARES = (0, 0.1, 0.25, 0.5, 0.75, 1)
_MOST_STRETCH = 1.5


def blend_weights(
    held_out: Sequence[np.ndarray], encoded: np.ndarray, *, doubts: Sequence[float], patient_count: int
) -> np.ndarray:
    """Average all mixes of the sources, each weighted by its posterior probability; the weights sum to 1.

    `held_out[0]` is the simplest source, which takes whatever share the others do not earn. `doubts` gives, for each
    other source, the log odds against relying on it wholly before any patient is seen. Few patients cannot overcome
    that doubt, so a small cohort falls back to the simplest source unless the gain is plain. Choosing the best mix
    instead would follow noise.
    """
    others = np.array([mix for mix in itertools.product(_SHARES, repeat=len(doubts)) if sum(mix) <= 1])
    mixes = np.column_stack([1 - others.sum(axis=1), others])
    scores = np.column_stack([(source - source.mean(axis=0)).ravel() for source in held_out])
    truth = (encoded - encoded.mean(axis=0)).ravel()
    agreement, power = mixes @ (scores.T @ truth), np.einsum("mi,ij,mj->m", mixes, scores.T @ scores, mixes)
    stretch = np.clip(agreement / np.maximum(power, 1e-12), 0, _MOST_STRETCH * max(1, len(doubts)))
    squared_error = np.maximum(truth @ truth - 2 * stretch * agreement + stretch**2 * power, 1e-12)
    log_posterior = -patient_count / 2 * np.log(squared_error) - np.sqrt(others) @ np.asarray(doubts, float)
    posterior = np.exp(log_posterior - log_posterior.max())
    return posterior @ mixes / posterior.sum()
