"""Searches all that is stored for secrets: canaries.py FOLDER SECRET...

Each is also looked for by its SHA-256, and inside ZIP files. Each find is printed on a line.
"""

import hashlib
import io
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path


def contents(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    yield name, name.encode() + data
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.namelist():
                yield from contents(f"{name}:{member}", archive.read(member))


for path in sorted(Path(sys.argv[1]).rglob("*")):
    for place, content in contents(str(path), path.read_bytes() if path.is_file() else b""):
        for secret in sys.argv[2:]:
            digest = hashlib.sha256(secret.encode())
            forms = [secret.encode(), digest.digest(), digest.hexdigest()[:16].encode()]
            if any(form in content for form in forms):
                print(f"{secret} in {place}")
