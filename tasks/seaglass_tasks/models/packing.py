"""Another library's MLflow model as one archive, which is all that a worker needs to open it."""

import json
import shutil
import tempfile
import weakref
from pathlib import Path

from upath import UPath

from seaglass.io.files import read_table
from seaglass.settings import ReadOptions
from seaglass_tasks.models import foreign
from seaglass_tasks.models.columns import levels_of
from seaglass_tasks.settings.evaluate import EvaluateSettings
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.settings.foreign import ForeignSettings
from seaglass_tasks.settings.predict import PredictSettings

ApplyingSettings = PredictSettings | ExplainSettings | EvaluateSettings

ARCHIVE, NOTES = "mlflow-model.zip", "seaglass.json"


def pack(
    folder: Path, settings: ApplyingSettings, scratch: Path
) -> tuple[foreign.ForeignModel, UPath]:
    """The model in `folder`, which is ours to write to, and its archive in `scratch`."""
    loaded, levels = foreign.load(folder, settings), {}
    if texts := loaded.signature.texts:
        tables = [read_table(file, settings, codes=texts) for file in settings.inputs]
        levels = {name: levels_of(name, tables) for name in texts}
    model = foreign.as_own_model(loaded, settings, levels, settings)
    (folder / NOTES).write_text(json.dumps({"settings": settings.foreign, "levels": levels}))
    return model, UPath(shutil.make_archive(str(scratch / Path(ARCHIVE).stem), "zip", folder))


def unpack(archive: UPath) -> foreign.ForeignModel:
    """The model of an archive, whose files stay on this machine for as long as it is in use."""
    scratch = tempfile.TemporaryDirectory()
    folder, copy = Path(scratch.name, "model"), Path(scratch.name, ARCHIVE)
    archive.fs.get_file(archive.path, str(copy))
    shutil.unpack_archive(copy, folder)
    notes = json.loads((folder / NOTES).read_text())
    settings = ForeignSettings(**notes["settings"])
    loaded = foreign.load(folder, settings)
    model = foreign.as_own_model(loaded, settings, notes["levels"], ReadOptions())
    weakref.finalize(model, scratch.cleanup)
    return model
