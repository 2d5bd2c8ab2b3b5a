"""Models need libraries that a plain install leaves out."""

from guacs.protocol.errors import GuacsError, needs_extra


class MissingExtra(GuacsError):
    """The extra `forecast` is not installed, or cannot be loaded."""


def require_extra() -> None:
    try:
        import lightgbm  # noqa: F401
        import numpy  # noqa: F401
    except ImportError:
        raise MissingExtra(needs_extra("a forecast model", "forecast")) from None
    except OSError as error:
        raise MissingExtra(
            f'LightGBM, of the extra "forecast", cannot be loaded ({error}); '
            "install OpenMP: libgomp1 on Debian, libomp on macOS"
        ) from None
