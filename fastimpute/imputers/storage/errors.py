"""Why a model file cannot be used."""


class ModelFileError(ValueError):
    """A file that `load` cannot use. Its subclasses say why."""


class ForeignFileError(ModelFileError):
    """The file is not a fastimpute model."""


class DamagedFileError(ModelFileError):
    """The file is truncated, or was changed after it was saved."""


class NewerFormatError(ModelFileError):
    """The file needs a later release."""


class UnknownNameError(Exception):
    """A file names something that this release does not have. `load` reports it as newer."""
