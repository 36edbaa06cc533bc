"""Users and pages. It runs in `manage.py shell`."""

import os

from django.contrib.auth.models import User
from home.models import HomePage

User.objects.create_superuser(os.environ["APP_USER"], "t@example.test", os.environ["APP_PASSWORD"])
for number in range(40):
    last_name = "Lovelace" if number == 27 else "Other"
    User.objects.create(
        username=f"user{number:02}", email=f"u{number}@example.test", last_name=last_name
    )

home = HomePage.objects.get()
for title, body in [
    ("About", "We sell teapots."),
    ("Opening hours", "We open at 9:40."),
    ("Contact", "Write to us."),
]:
    page = home.add_child(instance=HomePage(title=title, body=f"<p>{body}</p>"))
    page.save_revision().publish()
