"""The end of a private ranking: what goes to its folder and the servers."""

from seaglass.privacy.accounting.guarantee import RANKING
from seaglass.privacy.ranking.effects import Question
from seaglass.privacy.ranking.sums import Ranking
from seaglass.privacy.run import PrivateRun
from seaglass.report.page import write_page
from seaglass.report.ranking import findings, ranking_figure, sections
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.statement import write_statement
from seaglass_tasks.report import log_ranking
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.storage import write_table, writing
from seaglass_tasks.settings.explain import RankingSettings
from seaglass_tasks.task import task


@task
def release_ranking(
    run: Run,
    settings: RankingSettings,
    found: LoadedModel,
    question: Question,
    private: PrivateRun,
    ranking: Ranking,
) -> None:
    """Write the ranking, its report and its guarantee, to the folder and to MLflow."""
    unit = settings.unit or found.model.subject
    guarantee = private.guarantee(RANKING, unit, settings.size or ranking.units)
    size_is = "declared" if settings.size else "noisy"
    guarantee = guarantee.model_copy(update={"model": _about_model(found), "size_is": size_is})
    run.log_tags(found.tags)
    for paragraph in findings(ranking):
        run.log_summary(paragraph)
    for step, spent in enumerate(private.curve):
        run.log_curve(step, {"epsilon": spent})
    run.log_metrics({"epsilon": guarantee.epsilon, "delta": guarantee.delta})
    log_ranking(run, ranking.table)
    write_table(run.result("ranking.parquet"), ranking.table)
    run.log_figure("mean_abs_shap", figure := ranking_figure(ranking, question.unit))

    page = sections(ranking, question, figure) + write_statement(run, guarantee, private.curve)
    with writing(run.result("report.html")) as file:
        write_page(file, f"A private ranking of features, for the model “{found.name}”", page)
    for name in ("ranking.parquet", "report.html"):
        run.log_file(name)


def _about_model(found: LoadedModel) -> str:
    if found.model.private:
        return f"the private model {found.name!r}, whose training has an ε of its own"
    return (
        f"the model {found.name!r}, which is not private: the guarantee rests on the declaration "
        "that it was trained on other people"
    )
