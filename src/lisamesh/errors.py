"""The errors that lisamesh raises on purpose. Each message is one line, with a way out."""


class LisameshError(Exception):
    """Base of every error that the command line shows without a traceback."""


class InputError(LisameshError, ValueError):
    """A file, a setting or a parameter cannot be used."""


class CheckError(LisameshError, RuntimeError):
    """No posterior that passes its checks could be made."""
