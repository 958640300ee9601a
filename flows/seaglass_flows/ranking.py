"""The explain flow when it is given ε: release only the cohort's ranking of features."""

from contextlib import ExitStack
from functools import partial

from seaglass.models.saved import FILES
from seaglass.privacy.ranking.pipeline import expected_mechanisms, rank
from seaglass.privacy.run import PrivateRun
from seaglass_flows.dask.reading import read_privately
from seaglass_flows.dask.spreading import open_cluster
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.dry_run import show_spending
from seaglass_tasks.private.ranking import release_ranking
from seaglass_tasks.private.run import admit, open_charged_run
from seaglass_tasks.ranking import (
    PARTS,
    explain_units,
    prepare_ranking,
    ranking_reader,
    unit_vectors,
)
from seaglass_tasks.settings.explain import RankingSettings


def rank_privately(found: LoadedModel, settings: RankingSettings) -> str | None:
    """Explain each subject over Dask, charge the noisy sum, and state the guarantee."""
    prepared, epsilon, delta = prepare_ranking(found, settings), settings.epsilon, settings.delta
    if settings.dry_run:
        show_spending(settings, expected_mechanisms(epsilon, delta, settings.size))
        return None
    model_files = [folder / name for folder in found.files for name in FILES]
    admitted = admit(settings, [*model_files, settings.reference_file])
    title = f"{found.name} on {admitted.dataset} at ε = {epsilon:g}"
    with ExitStack() as stack:
        cluster = stack.enter_context(open_cluster(settings))
        workers = cluster.workers(PARTS)
        data = read_privately(cluster, ranking_reader(prepared, settings))
        run, paying = stack.enter_context(open_charged_run(admitted, title, found.files))
        private = PrivateRun(epsilon, delta, paying.charges, paying.draws)
        fan_out = partial(workers.run_privately, explain_units, what="Explaining", shared=run.work)
        vectors = partial(unit_vectors, prepared, data, paying.key, run.staging, fan_out)
        features, usual = prepared.question.features, prepared.usual_length
        ranking = rank(private, data.size, vectors, features, usual, settings.size, settings.clip)
        release_ranking(run, settings, found, prepared.question, private, ranking)
    return str(run.folder)
