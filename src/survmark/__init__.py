"""Does a biomarker improve the prediction of who has an event by time t, and for whom?"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, to keep start-up short.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _load(name)
