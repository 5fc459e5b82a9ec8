from .data.cohort import Cohort as Cohort
from .data.datasets import load_dataset as load_dataset
from .data.reading import read_table as read_table
from .errors import InputError as InputError
from .errors import SurvmarkWarning as SurvmarkWarning
