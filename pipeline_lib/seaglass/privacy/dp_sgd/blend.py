"""DP-SGD for the default network: the recurrent member if it can be afforded, then a linear fit.

The linear fit sees the logits so far beside the summaries, and so decides how far to trust them.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.blend import Blend
from seaglass.models.model import Model
from seaglass.models.seeding import seeded
from seaglass.privacy.accounting.epsilon import EPSILONS, calibrate
from seaglass.privacy.accounting.mechanisms import Gaussian, Mechanism
from seaglass.privacy.dp_sgd.basis import Basis, bounded_sum, mean_from
from seaglass.privacy.dp_sgd.examples import ExampleSampler, Units
from seaglass.privacy.dp_sgd.linear import Linear, Sampling
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.dp_sgd.options import Descent
from seaglass.privacy.dp_sgd.plan import DpSgdPlan, schedule
from seaglass.privacy.dp_sgd.stage import Progress, follow
from seaglass.privacy.dp_sgd.subjects import examples_and_loss
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.noise import add_noise
from seaglass.privacy.run import PrivateRun, Release

RECURRENT_FROM = 6_000  # units × ε: below it a recurrent layer learns more noise than signal
# What a stage would cost alone, as a share of ε. Costs add roughly as their squares do.
RECURRENT_SHARE, CENTRE_SHARE = 0.65, 0.3
RECURRENT_SAMPLES, LINEAR_EPOCHS = 80_000, 30
FEWEST_PUBLIC = 50  # subjects, whose summaries give the basis
MOST_PUBLIC_ROWS = 20_000
CELLS = 50_000_000  # of coordinates to hold, which sets how many rows stand for a subject


@dataclass(frozen=True)
class BlendPlan:
    """The stages, in order. Together they cost at most ε."""

    recurrent: DpSgdPlan | None
    centre: Gaussian | None  # the mean of the summaries, if no public rows show it
    linear: DpSgdPlan
    axes: int  # the most that the linear fit has

    @property
    def mechanisms(self) -> list[Mechanism]:
        """All that it draws."""
        first = self.recurrent and self.recurrent.mechanism
        return [each for each in (first, self.centre, self.linear.mechanism) if each]


def plan_blend(
    public: Public, size: int, epsilon: float, delta: float, descent: Descent
) -> BlendPlan:
    """From public facts alone: the declared or noisy `size`, ε, and whether there are rows."""

    def of_mean(noise: float) -> Gaussian:
        return Gaussian(purpose="the mean of the inputs' summaries", noise=noise, changed=1)

    recurrent = centre = None
    if size * epsilon >= RECURRENT_FROM and (share := RECURRENT_SHARE * epsilon) >= EPSILONS[0]:
        usual = schedule(size, share, descent).epochs
        epochs = descent.epochs or min(usual, max(2, RECURRENT_SAMPLES // size))
        fewer = descent.model_copy(update={"epochs": epochs})
        recurrent = schedule(size, share, fewer, "the recurrent layer's steps")
        recurrent = recurrent.within(share, delta)
    if _public_rows(public) is None:
        centre = of_mean(calibrate(lambda noise: [of_mean(noise)], epsilon, delta) / CENTRE_SHARE)
    more = descent.model_copy(update={"epochs": descent.epochs or LINEAR_EPOCHS})
    axes = int(np.clip(size * epsilon / 100, 64, 256))
    plan = BlendPlan(recurrent, centre, schedule(size, epsilon, more), axes)
    return replace(plan, linear=plan.linear.within(epsilon, delta, plan.mechanisms[:-1]))


def train_blend(
    run: PrivateRun,
    size: int,
    start: Model,
    public: Public,
    data: PrivateData,
    plan: BlendPlan,
    progress: Progress,
) -> Blend:
    """A trained copy of the network of `start`."""
    blend, label = copy.deepcopy(start.network), start.schema.label
    assert isinstance(blend, Blend)
    first = "recurrent" if plan.recurrent else "centre" if plan.centre else "weights"
    run.check(first, plan.mechanisms)
    if plan.recurrent:
        if not blend.recurrent.head.weight.any():  # no gradient would pass it
            with seeded(0):
                blend.recurrent.head.reset_parameters()
        examples, loss = examples_and_loss(replace(start, network=blend.recurrent), data)
        run.summary.append(f"The recurrent layer: {plan.recurrent}.")
        blend.recurrent = follow(
            run, plan.recurrent, blend.recurrent, examples, loss, "recurrent", progress=progress
        )

    known = _public_rows(public)
    width = 4 * len(start.schema.sources)
    width = min(width, plan.axes) if known else width
    most = min(64, known.lengths.max()) if known else 32
    rows = 4 if label.by_subject else int(np.clip(CELLS // (size * width), min(4, most), most))
    sampling = Sampling(blend, label, rows, float(known.lengths.mean()) if known else None)
    basis = (
        _public_basis(sampling, known, plan) if known else _noisy_basis(run, sampling, data, plan)
    )

    linear = Linear(basis.axes.shape[1], label, plan.linear, kept=0.5 if plan.recurrent else 1)
    subjects = ExampleSampler(*sampling.features(data.sequences, basis), Units(data.units))
    run.summary.append(f"The linear fit, planned for {size:,} training units: {plan.linear}.")
    linear = follow(run, plan.linear, linear, subjects, Separable(linear.losses), progress=progress)
    return linear.added_to(blend, basis)


def _public_rows(public: Public) -> Sequences | None:
    """Without labels, so that none of the test table's is used."""
    tables = [rows for rows in (public.rows, public.test) if rows and len(rows) >= FEWEST_PUBLIC]
    return replace(tables[0], y=np.zeros_like(tables[0].y)) if tables else None


def _public_basis(sampling: Sampling, known: Sequences, plan: BlendPlan) -> Basis:
    chosen = np.random.default_rng(0).permutation(len(known))[: MOST_PUBLIC_ROWS // 4]
    sampling = replace(sampling, rows=min(sampling.rows, MOST_PUBLIC_ROWS // len(chosen)))
    x, y = (each.flatten(0, 1) for each in sampling.features(known.take(chosen), lambda rows: rows))
    return Basis.whitening(x, y[:, 1], len(sampling.label.outputs), plan.axes)


def _noisy_basis(run: PrivateRun, sampling: Sampling, data: PrivateData, plan: BlendPlan) -> Basis:
    mechanism = plan.centre
    assert mechanism is not None

    def noisy_sums() -> Release:
        one_each = data.sequences.take(Units(data.units).sample(1))
        features, _ = replace(sampling, rows=4).features(one_each, lambda rows: rows)
        return {"sums": add_noise(bounded_sum(features.mean(1)).numpy(), mechanism)}

    sums = torch.as_tensor(run.draw("centre", [mechanism], noisy_sums)["sums"])
    return Basis.around(mean_from(sums, mechanism.noise), len(sampling.label.outputs))
