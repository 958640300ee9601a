"""The settings that a study compares."""

from dataclasses import dataclass
from typing import Literal

from seaglass.settings import Settings

GridName = Literal["small", "medium", "paper"]
Recipe = Literal["paper", "seaglass"]

GAMMAS = (0.01, 0.03, 0.1, 0.3, 1.0)
EPSILONS = (0.5, 1.0, 2.0, 6.32, 14.0)
NOISES = (0.01, 0.1, 0.5, 0.7, 1.0)


class Arm(Settings):
    """One job. The paper's arms fix the noise, and ours fix ε."""

    method: Literal["no privacy", "PATE", "DP-SGD"]
    recipe: Recipe
    epsilon: float = 0
    epochs: int = 0
    teachers: int = 0
    gammas: tuple[float, ...] = ()
    clip: float = 0
    noise: float = 0


@dataclass(frozen=True)
class StudyGrid:
    """The values from which a study's arms are made."""

    epsilons: tuple[float, ...] = EPSILONS
    teachers: tuple[int, ...] = (10, 20, 50)
    gammas: tuple[float, ...] = GAMMAS
    teacher_epochs: int = 100
    clips: tuple[float, ...] = (1.0, 1.5)
    noises: tuple[float, ...] = NOISES
    descent_epochs: int = 100

    def arms(self) -> list[Arm]:
        """The longest come first."""
        papers_pate = [
            Arm(
                method="PATE",
                recipe="paper",
                epochs=self.teacher_epochs,
                teachers=n,
                gammas=self.gammas,
            )
            for n in self.teachers
        ]
        papers_descent = [
            Arm(method="DP-SGD", recipe="paper", epochs=self.descent_epochs, clip=clip, noise=noise)
            for clip in self.clips
            for noise in self.noises
        ]
        return [
            *papers_pate,
            *papers_descent,
            Arm(method="no privacy", recipe="paper"),
            Arm(method="no privacy", recipe="seaglass"),
            *(Arm(method="PATE", recipe="seaglass", epsilon=e) for e in self.epsilons),
            *(Arm(method="DP-SGD", recipe="seaglass", epsilon=e) for e in self.epsilons),
        ]


GRIDS: dict[GridName, StudyGrid] = {
    "small": StudyGrid(
        epsilons=(6.32,),
        teachers=(10,),
        gammas=(0.03, 1.0),
        teacher_epochs=4,
        clips=(1.0,),
        noises=(1.0,),
        descent_epochs=2,
    ),
    "medium": StudyGrid(descent_epochs=20),
    "paper": StudyGrid(),
}
