"""The one training loop."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from joblib import cpu_count

from lesionary.errors import LesionaryError
from lesionary.networks.checkpoints import checkpoint_of, resume
from lesionary.networks.schedule import Schedule, TrainingCurve
from lesionary.store.cache import Cache

Batch = tuple[np.ndarray, ...]

_MOST_VALIDATION_BATCHES = 40
_LEAST_LOSS_SCALE = 2**-10  # It halves with every step that is skipped for a gradient that is not finite.


class Trainable(torch.nn.Module):
    """A network with its loss."""

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def rate_factor(self, parameter_name: str) -> float:
        """Lets pretrained layers, say, learn more slowly than new ones."""
        return 1.0


@dataclass(frozen=True)
class Lesson:
    """`batch(samples, rng)` gives the arguments of the loss: augmented by `rng`, or plain if that is None."""

    batch: Callable[[np.ndarray, np.random.Generator | None], Batch]
    training_samples: np.ndarray
    validation_samples: np.ndarray  # Of other patients. If empty, the last epoch is kept.
    judge: Callable[[Any], float] | None = None  # Of the network; the least wins. It replaces the validation loss.
    readers: int = 4  # How many threads may call `batch` at once, ahead of a GPU.


def has_gpu() -> bool:
    return torch.cuda.is_available()


def train_network(
    build: Callable[[], Trainable],
    lesson: Lesson,
    schedule: Schedule,
    *,
    seed: int,
    device: str,
    cache: Cache,
    key: str,
) -> tuple[Trainable, TrainingCurve]:
    """Return the network as it was at its least validation loss.

    Every epoch leaves a checkpoint under `key` and draws its randomness from the seed and its own number alone, so a
    killed run that resumes ends exactly as an uninterrupted one, as far as the device itself is deterministic.
    """
    is_accelerated, device_type = device != "cpu", torch.device(device).type
    with (
        _own_torch_state(seed),
        _explaining_a_full_gpu(),
        ThreadPoolExecutor(min(lesson.readers, cpu_count())) as readers,
    ):
        network = build().to(device)
        optimiser = _optimiser(network, schedule)
        scaler = torch.amp.GradScaler(device_type, enabled=is_accelerated)
        curve, best = resume(cache.read(key), network, optimiser)

        def loss_of(batch: Batch) -> torch.Tensor:
            # Validation is in float32, like prediction: while batch norms settle, float16 can overflow there.
            with torch.autocast(device_type, torch.float16, enabled=is_accelerated and network.training):
                return network.loss(*(torch.from_numpy(part).to(device) for part in batch))

        epochs, steps = schedule.epochs_and_steps(len(lesson.training_samples))
        for epoch in range(len(curve.training_loss), epochs):
            if epoch - curve.kept_epoch >= schedule.patience_epochs:
                break
            rng = np.random.default_rng([seed, epoch])
            torch.manual_seed(int(rng.integers(2**31)))
            network.train()
            losses = []
            order = np.resize(rng.permutation(lesson.training_samples), (steps, schedule.batch_size))
            batches = (
                _read_ahead(lesson, order, rng, readers)
                if is_accelerated
                else (lesson.batch(one, rng) for one in order)
            )
            for step, batch in enumerate(batches):
                for group in optimiser.param_groups:
                    group["lr"] = group["factor"] * schedule.rate_at((epoch * steps + step + 0.5) / (epochs * steps))
                optimiser.zero_grad()
                loss = loss_of(batch)
                scaler.scale(loss).backward()
                if schedule.most_gradient_norm:
                    scaler.unscale_(optimiser)
                    torch.nn.utils.clip_grad_norm_(network.parameters(), schedule.most_gradient_norm)
                scaler.step(optimiser)
                scaler.update()
                losses.append(loss.detach())
            training_loss = torch.stack(losses).mean().item()
            if not math.isfinite(training_loss) or scaler.get_scale() < _LEAST_LOSS_SCALE:
                raise LesionaryError("Training diverged. Try a lower rate, as in --set learning_rate=0.0003.")

            network.eval()
            with torch.no_grad():
                judged = [lesson.judge(network)] if lesson.judge else _validation_loss(lesson, schedule, loss_of, seed)
            validation_loss = (*curve.validation_loss, *judged)
            is_best = not validation_loss or validation_loss[-1] <= min(validation_loss)
            if is_best:
                best = {name: tensor.detach().clone() for name, tensor in network.state_dict().items()}
            curve = TrainingCurve(
                training_loss=(*curve.training_loss, training_loss),
                validation_loss=validation_loss,
                kept_epoch=epoch + 1 if is_best else curve.kept_epoch,
            )
            cache.write(key, checkpoint_of(network, optimiser, best, curve))
        network.load_state_dict(best)
    return network.cpu().eval(), curve


def _read_ahead(
    lesson: Lesson, order: np.ndarray, rng: np.random.Generator, readers: ThreadPoolExecutor
) -> Iterator[Batch]:
    """Each batch has a generator of its own, so the number of readers changes nothing."""
    waiting: deque[Future[Batch]] = deque()
    for samples in order:
        waiting.append(readers.submit(lesson.batch, samples, rng.spawn(1)[0]))
        if len(waiting) > lesson.readers:
            yield waiting.popleft().result()
    yield from (future.result() for future in waiting)


def _optimiser(network: Trainable, schedule: Schedule) -> torch.optim.Optimizer:
    alike = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            decay = schedule.weight_decay if parameter.ndim > 1 else 0.0  # Not of biases or thresholds.
            alike[decay, network.rate_factor(name)].append(parameter)
    groups = [{"params": each, "weight_decay": decay, "factor": factor} for (decay, factor), each in alike.items()]
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.Adam(groups, fused=True, decoupled_weight_decay=schedule.optimiser == "adamw")


def _validation_loss(
    lesson: Lesson, schedule: Schedule, loss_of: Callable[[Batch], torch.Tensor], seed: int
) -> list[float]:
    samples = np.random.default_rng(seed).permutation(lesson.validation_samples)
    samples = samples[: _MOST_VALIDATION_BATCHES * schedule.batch_size]
    if not samples.size:
        return []
    batches = np.array_split(samples, math.ceil(len(samples) / schedule.batch_size))
    return [sum(len(batch) * loss_of(lesson.batch(batch, None)).item() for batch in batches) / len(samples)]


@contextmanager
def _own_torch_state(seed: int) -> Iterator[None]:
    """One thread, so that the number of workers changes nothing; a notebook gets its threads and seed back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _explaining_a_full_gpu() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise LesionaryError(
            "The GPU ran out of memory. Every worker trains a fold on it, so run the same command with fewer "
            "--workers, which resumes. If one worker is too many, use --set preset=small."
        ) from None
