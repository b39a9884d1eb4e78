"""The network that relates a term to a bookmark (Yan et al. 2019)."""

import torch
from torch import nn

from lesionary.networks.training import Trainable

_WORD_WIDTH, _DISTANCE_WIDTH, _FILTERS, _KERNEL_WORDS, _DROPOUT = 24, 12, 96, 3, 0.3


class RelationCnn(Trainable):
    """Takes ids as (pair, 3, word): of each word, and of its distances to the term and the bookmark. 0 is padding."""

    def __init__(self, word_ids: int, distance_ids: int, class_count: int) -> None:
        super().__init__()
        self.words = nn.Embedding(word_ids, _WORD_WIDTH)
        nn.init.zeros_(self.words.weight)  # A word that training never meets then says nothing.
        self.to_term = nn.Embedding(distance_ids, _DISTANCE_WIDTH)
        self.to_bookmark = nn.Embedding(distance_ids, _DISTANCE_WIDTH)
        # Neighbouring distances start alike, which a few hundred sentences are too few to teach.
        waves = torch.arange(distance_ids)[:, None] - distance_ids / 2
        for embedding in (self.to_term, self.to_bookmark):
            embedding.weight.data = torch.tanh(waves - torch.linspace(-11, 11, _DISTANCE_WIDTH)) / 2
        self.convolution = nn.Conv1d(_WORD_WIDTH + 2 * _DISTANCE_WIDTH, _FILTERS, _KERNEL_WORDS, padding="same")
        self.head = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(_FILTERS, class_count))

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        """Class probabilities."""
        return torch.softmax(self._logits(pairs), dim=1)

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        pairs, labels = batch
        return nn.functional.cross_entropy(self._logits(pairs), labels)

    def _logits(self, pairs: torch.Tensor) -> torch.Tensor:
        ids = pairs.long()
        embedded = torch.cat([self.words(ids[:, 0]), self.to_term(ids[:, 1]), self.to_bookmark(ids[:, 2])], dim=2)
        features = torch.relu(self.convolution(embedded.transpose(1, 2))) * (ids[:, 1:2] > 0)
        logits: torch.Tensor = self.head(features.amax(dim=2))
        return logits
