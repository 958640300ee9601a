from seaglass.attribution.table.explainer import plan_explanation
from seaglass.data.partitions import InMemory


def make_explainer(model, cohort, *arguments):
    explainer, encoded = plan_explanation(model, InMemory(cohort), *arguments)
    return explainer, *encoded.partitions
