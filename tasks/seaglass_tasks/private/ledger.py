"""The ledger that a flow charges."""

import os

from prefect.context import FlowRunContext

from seaglass.errors import InputError
from seaglass.privacy.accounting.ledger import URL_VARIABLE, Ledger


def open_ledger() -> Ledger:
    """The default ledger, unless that would be a file in a work pool's container."""
    context = FlowRunContext.get()
    on_a_pool = context and context.flow_run and context.flow_run.work_pool_id
    if on_a_pool and not os.environ.get(URL_VARIABLE):
        raise InputError(
            f"On a work pool, set {URL_VARIABLE} in the job's environment: "
            "a new container would start an empty ledger and forget every budget."
        )
    return Ledger()
