"""The site that `wagtail start` makes. It serves both Wagtail and Django's admin."""

import shutil
from pathlib import Path

from ..server import SEEDS, Server

DATABASE = "db.sqlite3"


class WagtailSite(Server):
    seed_files = ["wagtail_models.py", "wagtail_data.py"]

    def seed(self, folder: Path) -> None:
        self.run(folder, "wagtail", "start", "cms", ".")
        with open(folder / "cms/settings/base.py", "a") as settings:
            print("WAGTAIL_ENABLE_UPDATE_CHECK = False", file=settings)
            print("WAGTAIL_GRAVATAR_PROVIDER_URL = None", file=settings)
        shutil.copy(SEEDS / "wagtail_models.py", folder / "home/models.py")
        script = (SEEDS / "wagtail_data.py").read_text()
        for words in [["makemigrations"], ["migrate"], ["shell", "--command", script]]:
            self.run(folder, "python", "manage.py", *words)

    def command(self) -> list[str]:
        return ["python", "manage.py", "runserver", "--noreload", f"127.0.0.1:{self.port}"]
