"""The error for anything that the user can put right."""


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line exits with 2."""
