"""The applications, by their names on the command line."""

from ..app import App
from .django_admin import DjangoAdmin
from .gitea import Gitea
from .jupyter import Jupyter
from .streamlit import Streamlit
from .superset import Superset
from .wagtail import Wagtail

APPS: dict[str, type[App]] = {
    "django": DjangoAdmin,
    "gitea": Gitea,
    "wagtail": Wagtail,
    "streamlit": Streamlit,
    "superset": Superset,
    "jupyter": Jupyter,
}
