"""With a privately trained model, DATA is taken to be private: the servers learn nothing of it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from seaglass.errors import InputError, Withheld


@contextmanager
def withholding(active: bool) -> Iterator[None]:
    """Keep log lines and error texts, which may quote the data, from Prefect."""
    if not active:
        yield
        return
    logging.disable(logging.ERROR)
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        withheld = Withheld(
            "The table does not fit the model or the settings. The model is private, so the cause "
            "is kept from this server: run the command in a terminal to see it."
        )
        withheld.detail = str(error) if isinstance(error, InputError) else repr(error)
        raise withheld from None
    finally:
        logging.disable(logging.NOTSET)
