"""Calibration within ε: one slope for the logits, and a level for each output.

A calibrated model's residuals add up to zero, also when they are weighted by its score. Each round
releases those sums with noise, and moves to the line that best explains all the rounds so far.
Public scores tell how far to move; where the rounds end depends on the private sums.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.special import expit, softmax
from torch import nn

from seaglass import limits
from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.models.architectures.contract import Architecture
from seaglass.privacy.accounting.epsilon import calibrate, epsilon_of
from seaglass.privacy.accounting.mechanisms import Gaussian, Mechanism
from seaglass.privacy.noise import add_noise
from seaglass.privacy.scored import Scored, predicted_rows

ROUNDS, REFERENCE_ROUNDS = 5, 2
# Shares are of 1 / σ², which adds over Gaussians: a tenth leaves training with 5% more noise.
LEAST_SHARE, MOST_SHARE = 0.01, 0.1
UNITS_PER_NOISE = 600  # with so many, the noise is a small part of a rare class
LARGEST_RESIDUAL = {"binary": 1.0, "multiclass": 2**0.5, "regression": 4.0}
SCORE_WEIGHT, ROW_LENGTH = 0.7, 1.25  # a row's sums are then within ROW_LENGTH largest residuals
ROW_LIMITS = 2 ** np.arange(int(limits.STEPS).bit_length())
CLEAR = 4.25  # standard deviations of noise, which an empty bin passes once in 100,000 times
NOISE_SHARE, WIDEST = 0.1, 3  # of a round's noise in the labels' sum; and of a clip, in units' rows
MISMATCH = 0.25  # how far off, as a share, public scores may put a round's sums
USUAL_CHANGE = 0.4  # of a level, or of the slope's logarithm
REFERENCE_ROWS = 2_000
FLATTEST, WILDEST = 0.3, 20  # spreads of scores that may be logits as they are
USUAL_LOGIT, USUAL_STEPS = 8, 32  # where no public rows show better


def left_for_training(label: Label, size: int, epsilon: float, delta: float) -> float:
    """The ε that training may have of this one, for so many units. Small tables get less."""
    noise = calibrate(lambda noise: [Gaussian(purpose="", noise=noise)], epsilon, delta)
    share = (UNITS_PER_NOISE * noise / size) ** 2
    if label.by_subject:
        share = np.clip(share, LEAST_SHARE, MOST_SHARE)
    else:  # a class is rarer among steps, and a unit's rows must be bounded too
        share = np.clip(4 * share, 2 * LEAST_SHARE, 2 * MOST_SHARE)
    return epsilon_of([Gaussian(purpose="", noise=noise / (1 - share) ** 0.5)], delta)


def calibration_mechanism(
    earlier: Sequence[Mechanism],
    many_rows: bool,
    epsilon: float,
    delta: float,
    public_rows: bool = True,
) -> Gaussian:
    """The least noise at which the rounds and the `earlier` mechanisms cost at most ε.

    If a unit may have `many_rows` with labels, one more release bounds their number. Without
    `public_rows`, two more give the `noisy_reference`.
    """

    def build(noise: float) -> Gaussian:
        purpose = "the sums that calibrate the predictions"
        repeats = ROUNDS + many_rows + REFERENCE_ROUNDS * (not public_rows)
        return Gaussian(purpose=purpose, noise=noise, repeats=repeats)

    return build(calibrate(lambda noise: [*earlier, build(noise)], epsilon, delta))


@dataclass(frozen=True)
class Reference:
    """A network's logits on public rows, or draws like them, and their centre and spread."""

    task: str
    logits: NDArray
    centre: NDArray
    spread: float
    length: int  # of a typical subject, in labelled rows

    @classmethod
    def of(cls, task: str, logits: NDArray, length: int = 1) -> "Reference":
        """From finite logits (rows, outputs), of which it keeps a sample."""
        logits = np.random.default_rng(0).permutation(logits)[:REFERENCE_ROWS]
        if not len(logits):
            logits = np.zeros((1, logits.shape[1]))
        centre = logits.mean(0)
        return cls(
            task, logits, centre, max(float(_contrasts(logits - centre).std()), 1e-6), length
        )

    def start(self) -> NDArray:
        """The line that changes nothing, unless the scores are too flat or too wild for logits.

        A line is the slope's logarithm, and then each output's level at the centre.
        """
        slope = np.clip(self.spread, FLATTEST, WILDEST) / self.spread
        return np.r_[np.log(slope), self.centre.clip(-10, 10)]

    def scale_and_shift(self, line: NDArray) -> tuple[float, NDArray]:
        """The line as what multiplies the logits, and what is then added."""
        scale = float(np.exp(line[0]))
        return scale, line[1:] - scale * self.centre

    def means(self, logits: NDArray, line: NDArray) -> NDArray:
        """Probabilities, or scaled values, after this line."""
        scale, shift = self.scale_and_shift(line)
        moved = scale * logits + shift
        if self.task == "regression":
            return moved
        return expit(moved) if self.task == "binary" else softmax(moved, axis=1)

    def terms(self, logits: NDArray, targets: NDArray, means: NDArray) -> NDArray:
        """For each row: the label's variance, the residual times the score, and the residuals."""
        largest = LARGEST_RESIDUAL[self.task]
        residuals = (targets - means).clip(-largest, largest)
        variance = np.ones_like(means) if self.task == "regression" else means * (1 - means)
        # Any bounded function of the score would do. This one keeps its order.
        score = SCORE_WEIGHT * np.tanh(_contrasts(logits - self.centre) / self.spread / 1.5)
        weighted = (residuals * score).sum(1) / largest ** (self.task == "multiclass")
        return np.column_stack([variance.sum(1), weighted, residuals]) / (ROW_LENGTH * largest)


def public_reference(network: nn.Module, rows: Sequences, label: Label) -> Reference:
    """From the public table's rows. The test table's are never used."""
    rows = rows.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:REFERENCE_ROWS]))
    length = 1 if label.by_subject else int(np.median(rows.lengths))
    return Reference.of(label.task, predicted_rows(network, rows, label)[1], length)


def noisy_reference(
    scored: Scored, label: Label, mechanism: Gaussian
) -> tuple[Reference, Gaussian]:
    """Without public rows: normal draws with the private logits' noisy centre and spread.

    It also gives the part of `mechanism` that is left for `noisy_line`.
    """

    def mean(values: NDArray) -> NDArray:
        count, *sums = add_noise(sums_of_means(values, scored.units), mechanism)
        return np.clip(np.array(sums) / max(count, mechanism.noise), -1, 1) * USUAL_LOGIT

    logits = _contrasts(scored.logits)
    centre = mean(logits)
    deviation = mean(np.abs(logits - centre).mean(1, keepdims=True))[0]
    draws = np.random.default_rng(0).standard_normal((REFERENCE_ROWS, len(centre)))
    spread = max(deviation * (np.pi / 2) ** 0.5, FLATTEST)
    length = 1 if label.by_subject else USUAL_STEPS
    rest = mechanism.model_copy(update={"repeats": mechanism.repeats - REFERENCE_ROUNDS})
    return Reference.of(label.task, centre + spread * draws, length), rest


def sums_of_means(values: NDArray, units: NDArray) -> NDArray:
    """Private. The number of units and the sum of their means. A unit moves them by at most 1."""
    rows = np.bincount(units)
    means = _by_unit(values, units)[rows > 0] / rows[rows > 0, None]
    return np.r_[len(means), _clipped_sum(means, USUAL_LOGIT)] / 2**0.5


def noisy_line(
    scored: Scored, reference: Reference, size: int, mechanism: Gaussian
) -> tuple[float, NDArray]:
    """The scale and the shift that calibrate the logits. `size` is a public number of units."""
    bound = 1.0
    if mechanism.repeats > ROUNDS:
        counts = add_noise(units_by_rows(scored, reference.task), mechanism)
        bound = _bound(counts, mechanism.noise) or reference.length
    lines, sums = [reference.start()], []
    for _ in range(ROUNDS):
        sums.append(bound * add_noise(exact_sums(scored, reference, lines[-1], bound), mechanism))
        lines.append(_best_line(reference, lines, np.array(sums), bound * mechanism.noise, size))
    return reference.scale_and_shift(lines[-1])


def units_by_rows(scored: Scored, task: str) -> NDArray:
    """Private. The units with up to each of `ROW_LIMITS` rows; with two classes, positive rows."""
    rows = np.bincount(scored.units, scored.y if task == "binary" else None)
    return np.bincount(np.searchsorted(ROW_LIMITS[:-1], rows[rows > 0]), minlength=len(ROW_LIMITS))


def exact_sums(scored: Scored, reference: Reference, line: NDArray, bound: float) -> NDArray:
    """Private. The rows' terms over `bound`, where a unit's add up to a length of at most 1."""
    targets = scored.y[:, None]
    if reference.task == "multiclass":
        targets = targets == np.arange(len(reference.centre))
    terms = reference.terms(scored.logits, targets, reference.means(scored.logits, line))
    return _clipped_sum(_by_unit(terms, scored.units), bound)


def calibrated(network: nn.Module, scale: float, shift: NDArray) -> nn.Module:
    """A copy of the network, with the line folded into its last layers."""
    network = copy.deepcopy(network)
    assert isinstance(network, Architecture)
    network.rescale(scale, shift.tolist())
    return network


def _bound(counts: NDArray, noise: float) -> float:
    """The clip for a unit's sums, from noisy `units_by_rows`. Zero if they show nothing.

    A long unit's risks may add up to more than any unit's labels do. Clipping only that side would
    raise every risk, so the clip is as much wider as the noise allows.
    """
    clear = counts > CLEAR * noise
    most_rows, rows = ROW_LIMITS[clear].max(initial=0), ROW_LIMITS[clear] @ counts[clear]
    return float(np.clip(NOISE_SHARE * rows / noise, most_rows, WIDEST * most_rows))


def _best_line(
    reference: Reference, lines: list[NDArray], sums: NDArray, noise: float, size: int
) -> NDArray:
    """The line under which rows like the public ones would most likely have given these sums."""
    logits = reference.logits
    tried = [reference.means(logits, line) for line in lines]

    def expected(line: NDArray) -> NDArray:
        truth = reference.means(logits, line)
        return np.array([reference.terms(logits, truth, means).mean(0) for means in tried])

    # The number of rows is private, but the labels' variance adds up in proportion to it.
    variances = expected(lines[-1])[:, 0]
    rows = max(variances @ sums[:, 0] / max(variances @ variances, 1e-12), size / 2)
    error = np.hypot(noise, MISMATCH * np.linalg.norm(sums[:, 1:], axis=1, keepdims=True))

    def misfit(step: NDArray) -> NDArray:
        line = lines[-1] + step
        # A prior with heavy tails: noise moves the line little, and evidence any distance.
        prior = np.arcsinh((line - lines[0]) / USUAL_CHANGE)
        return np.r_[((rows * expected(line) - sums)[:, 1:] / error).ravel(), prior]

    return lines[-1] + least_squares(misfit, np.zeros_like(lines[0]), bounds=(-5, 5), ftol=1e-4).x


def _by_unit(values: NDArray, units: NDArray) -> NDArray:
    return np.column_stack([np.bincount(units, column) for column in values.T])


def _clipped_sum(vectors: NDArray, bound: float) -> NDArray:
    vectors = vectors[np.isfinite(vectors).all(1)]
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), bound)).sum(0)


def _contrasts(logits: NDArray) -> NDArray:
    """Adding one number to every class's logit changes nothing."""
    return logits - logits.mean(1, keepdims=True) if logits.shape[1] > 1 else logits
