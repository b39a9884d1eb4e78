"""A trained relation network (Yan et al. 2019): does this term describe that bookmark? It runs without torch."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError

from lesionary.errors import LesionaryError
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.store.records import Array, Record
from lesionary.text.words import BOOKMARK

Relation = Literal["relevant", "irrelevant", "uncertain"]
RELATIONS: tuple[Relation, ...] = get_args(Relation)

# Words are hashed, so that a model holds no word of any report.
WORD_IDS = 16_384
_PADDING, _TERM, _TARGET, _OTHER, _NUMBER, FIRST_WORD_ID = range(6)
_WINDOW_WORDS = 64
_FURTHEST_WORDS = 30
DISTANCE_IDS = 2 * _FURTHEST_WORDS + 2  # 0 is for padding, and for a sentence without a bookmark.
_BATCH = 256


@dataclass(frozen=True)
class Pair:
    """A term and a bookmark, by their places among a sentence's words."""

    words: list[str]
    first: int
    last: int
    bookmark: int | None

    @property
    def bookmarks(self) -> list[int]:
        return [place for place, word in enumerate(self.words) if BOOKMARK.fullmatch(word)]


def encode(pairs: Sequence[Pair]) -> np.ndarray:
    """Ids as (pair, 3, word) around each term: of the word, its distance to the term, and to the bookmark."""
    encoded = np.full((len(pairs), 3, _WINDOW_WORDS), _PADDING, np.float32)
    for ids, pair in zip(encoded, pairs, strict=True):
        start = max(0, min(pair.first - _WINDOW_WORDS // 2, len(pair.words) - _WINDOW_WORDS))
        places = np.arange(start, min(len(pair.words), start + _WINDOW_WORDS))
        ids[0, : len(places)] = [_word_id(pair, place) for place in places.tolist()]
        ids[1, : len(places)] = _distance_ids(places - places.clip(pair.first, pair.last))
        if pair.bookmark is not None:
            ids[2, : len(places)] = _distance_ids(places - pair.bookmark)
    return encoded


def _word_id(pair: Pair, place: int) -> int:
    word = pair.words[place]
    if BOOKMARK.fullmatch(word):
        return _TARGET if place == pair.bookmark else _OTHER
    if pair.first <= place <= pair.last:
        return _TERM  # The wording around a term decides, so what is learnt holds for terms never seen.
    return _NUMBER if word[0].isdigit() else FIRST_WORD_ID + zlib.crc32(word.encode()) % (WORD_IDS - FIRST_WORD_ID)


def _distance_ids(distances: np.ndarray) -> np.ndarray:
    return distances.clip(-_FURTHEST_WORDS, _FURTHEST_WORDS) + _FURTHEST_WORDS + 1


def _is_other_format(fault: Mapping[str, object]) -> bool:
    return fault["loc"] == ("format",) and str(fault["input"]).startswith("lesionary relations ")


class RelationModel(Record):
    format: Literal["lesionary relations 1"] = "lesionary relations 1"
    onnx: Array  # The file's bytes.

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.from_bytes(path.read_bytes())
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            if isinstance(error, ValidationError) and any(map(_is_other_format, error.errors())):
                raise LesionaryError(f"{path} was written by a newer lesionary. Upgrade lesionary.") from None
            raise LesionaryError(
                f"{path} is missing, damaged or not a relation model. Give a file that train-relations wrote."
            ) from None

    def classify(self, pairs: Sequence[Pair]) -> list[Relation]:
        batches = (encode(pairs[start : start + _BATCH]) for start in range(0, len(pairs), _BATCH))
        return [RELATIONS[index] for batch in batches for index in self._network(batch)[0].argmax(axis=1)]

    @cached_property
    def _network(self) -> OnnxNetwork:
        return OnnxNetwork(self.onnx.tobytes())
