"""A GPU each for the first workers of a local cluster, and none for the others."""

import os
from pathlib import Path

from distributed import Worker, WorkerPlugin


def visible_gpus() -> list[str]:
    """Their names for CUDA, found without starting it."""
    if (stated := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in stated.split(",") if name.strip() not in ("", "-1")]
    return [str(number) for number in range(len(list(Path("/dev").glob("nvidia[0-9]*"))))]


class OwnGpu(WorkerPlugin):
    """CUDA reads its variable on first use. Dask knows the GPU as the resource `GPU`."""

    def __init__(self, gpus: list[str]) -> None:
        self.gpus = gpus

    async def setup(self, worker: Worker) -> None:
        """A local cluster names its workers 0, 1, 2 and so on."""
        own = self.gpus[worker.name : worker.name + 1]
        os.environ["CUDA_VISIBLE_DEVICES"] = "".join(own)
        await worker.set_resources(GPU=len(own))
