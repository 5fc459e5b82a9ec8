"""Does a biomarker improve the prediction of who has an event by time t, and for whom?"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, to keep start-up short.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
