"""The exception that means "this input was refused"."""


class InputError(Exception):
    """Something a user gave cannot be used.

    The message is one line: the file or option, the cause, and the remedy. The command line prints
    it and exits with status 1.
    """


def missing_extra(job: str, library: str | None, extra: str) -> InputError:
    return InputError(
        f"{job} needs {library}; in a clone, run pip install '.[{extra}]', "
        f"or add --extra {extra} to uv run"
    )


class UnavailableError(InputError):
    """A store is locked or its disk fails. Nothing is wrong with its content."""


class NewerFormatError(InputError):
    """A later release wrote a file. It is not damaged, and must be left as it is."""
