"""Training and scoring each arm of a study. Nothing is charged, and no result is private."""

import math
import secrets
from dataclasses import dataclass

import numpy as np
from torch import nn

from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.evaluation.metrics import main_scores
from seaglass.evaluation.resampling import Resamples
from seaglass.models.model import Model, network_for
from seaglass.models.scores import labelled_rows, scored_rows, scores
from seaglass.models.supervised import train_model
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.audit import audit
from seaglass.privacy.dp_sgd.descent import EpochCallback
from seaglass.privacy.dp_sgd.options import Descent
from seaglass.privacy.dp_sgd.pipeline import run_dp_sgd
from seaglass.privacy.dp_sgd.plan import DpSgdPlan
from seaglass.privacy.dp_sgd.subjects import examples_and_loss
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.options import Privacy
from seaglass.privacy.pate.aggregation import Vote
from seaglass.privacy.pate.data_dependent import data_dependent_epsilon
from seaglass.privacy.pate.learning import MakeModule, Schedule, with_answers
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.pipeline import pate_model
from seaglass.privacy.pate.plan import choose_questions, question_rows
from seaglass.privacy.pate.teachers import ValidationSet, asking, poll, tally
from seaglass.privacy.run import PrivateRun
from seaglass.privacy.start import untrained_model
from seaglass.privacy.table_run import TableRun
from seaglass.settings import ReadOptions, Settings, Training
from seaglass.study.grid import Arm, Recipe

CHECKPOINTS = 10  # points on a curve
# The paper gives its batch size, but neither its learning rates nor its number of answers.
PAPER_BATCH, PAPER_ANSWERS, PAPER_RATE = 100, 300, 0.03


class Trained(Settings):
    """One model. Its `metrics` are its test scores, its ε and any diagnostics."""

    setting: str
    metrics: dict[str, float]


class Outcome(Settings):
    """What one arm trained."""

    arm: Arm
    models: list[Trained]
    curve: list[dict[str, float]] = []  # noqa: RUF012
    """Test accuracy by epoch. For teachers it is their median, with the `lowest` and `highest`."""


@dataclass(frozen=True)
class Study:
    """The encoded tables and the settings that all arms share."""

    schema: Schema
    train: Sequences
    validation: Sequences
    test: Sequences
    public: Sequences
    training: Training
    delta: float
    seed: int

    def run(self, arm: Arm) -> Outcome:
        """Train and score one arm."""
        if arm.method == "no privacy":
            model = train_model(
                self.schema, self.train, self.validation, self._design(arm.recipe), self.seed
            )
            return Outcome(arm=arm, models=[self._scored(model.network, "")])
        if arm.method == "PATE":
            return self._papers_pate(arm) if arm.recipe == "paper" else self._our_pate(arm)
        return self._papers_descent(arm) if arm.recipe == "paper" else self._our_descent(arm)

    @property
    def fits_paper(self) -> bool:
        """Whether the paper's network, which needs the four prices, can take these tables."""
        return len(self.schema.sources) == 4 and (self.schema.steps or 0) >= 3

    def majority_accuracy(self) -> float:
        """The test accuracy of always answering the commonest class of the training labels."""
        train, test = (s.y[labelled_rows(s, self.schema.label)] for s in (self.train, self.test))
        return float((test == np.bincount(train.astype(int)).argmax()).mean())

    def _papers_pate(self, arm: Arm) -> Outcome:
        """One ensemble answers at each γ. Its student learns the winners, and nothing else."""
        by_subject, design = self.schema.label.by_subject, self._design("paper")
        count = min(PAPER_ANSWERS, len(question_rows(self.public, by_subject)))
        questions = choose_questions(self.public, by_subject, count, self.seed)
        shard = math.ceil(len(self.train) / arm.teachers)
        teaching = Schedule(
            steps=arm.epochs * math.ceil(shard / PAPER_BATCH),
            batch_size=min(shard, PAPER_BATCH),
            learning_rate=PAPER_RATE,
            optimiser="momentum",
        )
        validation = ValidationSet.on(self.test, by_subject, min(CHECKPOINTS, arm.epochs))
        make, asked = self._like(self._untrained("paper")), asking(self.public, questions)
        units = range(len(self.train))
        votes, validated = poll(
            make, self.train, units, arm.teachers, asked, teaching, self.seed, validation
        )
        counts = tally(votes, len(self.schema.label.classes))
        learning = design.model_copy(update={"epochs": arm.epochs, "learning_rate": PAPER_RATE})

        def student(gamma: float) -> Trained:
            vote = Vote.of("lnmax", arm.teachers, count, count, 1 / gamma)
            taught = with_answers(self.public, questions, vote.answer(counts).argmax(1), by_subject)
            model = train_model(self.schema, taught, taught.take(np.arange(0)), learning, self.seed)
            return self._scored(
                model.network,
                f"{arm.teachers} teachers, γ = {gamma:.3g}",
                epsilon=epsilon_of(vote.mechanisms, self.delta),
                data_dependent_epsilon=data_dependent_epsilon(vote, counts, self.delta),
            )

        curve = [
            {
                "epoch": arm.epochs * (point + 1) / validation.checkpoints,
                "accuracy": np.median(accuracies),
                "lowest": accuracies.min(),
                "highest": accuracies.max(),
            }
            for point, accuracies in enumerate((validated == validation.truth).mean(2).T)
        ]
        return Outcome(arm=arm, models=[student(gamma) for gamma in arm.gammas], curve=curve)

    def _our_pate(self, arm: Arm) -> Outcome:
        data = PrivateData(self.train, np.arange(len(self.train), dtype=object))
        privacy = Privacy(epsilon=arm.epsilon, delta=self.delta)
        run = TableRun(privacy, self._public, data, secrets.token_bytes(32))
        model = pate_model(run, self._design("seaglass"), Ensemble(), self.seed)
        scored = self._scored(model.network, f"ε = {arm.epsilon:g}", epsilon=run.spent)
        return Outcome(arm=arm, models=[scored])

    def _papers_descent(self, arm: Arm) -> Outcome:
        descent = Descent(
            epochs=arm.epochs,
            batch_size=PAPER_BATCH,
            clip=arm.clip,
            optimiser="momentum",
            learning_rate=PAPER_RATE,
        )
        run = PrivateRun(1, self.delta, strict=False)  # these settings leave ε no choice
        curve = []

        def on_epoch(epoch: int, network: nn.Module) -> None:
            accuracy = scores(network, self.test, self.schema.label)["accuracy"]
            curve.append({"epoch": epoch, "accuracy": accuracy})

        network, _ = self._descend(run, len(self.train), "paper", descent, arm.noise, on_epoch)
        model = self._scored(network, f"clip {arm.clip:g}, noise {arm.noise:g}", epsilon=run.spent)
        return Outcome(arm=arm, models=[model], curve=curve)

    def _our_descent(self, arm: Arm) -> Outcome:
        run = PrivateRun(arm.epsilon, self.delta)
        network, plan = self._descend(run, run.count(len(self.train)), "seaglass", Descent())
        model = self._scored(
            network,
            f"ε = {arm.epsilon:g}",
            epsilon=run.spent,
            audit_lower_bound=audit(plan, self.delta).lower_bound,
            audit_without_noise=audit(plan.with_noise(0), self.delta).lower_bound,
        )
        return Outcome(arm=arm, models=[model])

    def _design(self, recipe: Recipe) -> Training:
        """Where the paper's network does not fit, its arms use ours."""
        # Private arms train the layer alone, so the arm without privacy does too.
        chosen = {"recipe": recipe if self.fits_paper else "seaglass", "blend": False}
        return self.training.model_copy(update=chosen)

    @property
    def _public(self) -> Public:
        return Public(self.schema, self.public, self.test, ReadOptions())

    def _untrained(self, recipe: Recipe) -> Model:
        return untrained_model(self._public, self._design(recipe), self.seed)

    def _like(self, model: Model) -> MakeModule:
        return lambda: network_for(self.schema, model.design)

    def _descend(
        self,
        run: PrivateRun,
        size: int,
        recipe: Recipe,
        descent: Descent,
        noise: float | None = None,
        on_epoch: EpochCallback | None = None,
    ) -> tuple[nn.Module, DpSgdPlan]:
        model, units = self._untrained(recipe), np.arange(len(self.train), dtype=object)
        examples, loss = examples_and_loss(model, PrivateData(self.train, units))
        return run_dp_sgd(
            run, size, model.network, examples, loss, descent, noise=noise, on_epoch=on_epoch
        )

    def _scored(self, network: nn.Module, setting: str, **more: float) -> Trained:
        label = self.schema.label
        rows, predicted = scored_rows(network, self.test, label)
        owners = np.arange(len(self.test)).repeat(self.test.lengths)
        draws = Resamples.of(owners, self.seed).take(rows)
        found = main_scores(label.task, self.test.y[rows].astype(float), predicted, draws)
        metrics = {name: score[0] for name, score in found.items()}
        _, metrics["accuracy_low"], metrics["accuracy_high"] = draws.interval(found["accuracy"])
        defined = {name: value for name, value in metrics.items() if not np.isnan(value)}
        return Trained(setting=setting, metrics=defined | more)
