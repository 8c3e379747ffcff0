"""A real PostgreSQL in a folder of its own, set up as the manual says. It listens on a socket there. Needs root."""

import shutil
import subprocess
from pathlib import Path

import sqlalchemy as sa

ROLES = Path(__file__).parents[2] / "blahp_py/archive/roles.sql"
PASSWORD = "open-sesame"


class Server:
    def __init__(self, folder, *settings):
        self.folder = Path(folder)
        self._options = " ".join(
            f"-c {each}" for each in ("listen_addresses=", f"unix_socket_directories={folder}", *settings)
        )

    def __enter__(self):
        is_new = not (self.folder / "data").exists()
        if is_new:
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.chown(self.folder, "postgres")
            self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", "data")
            (self.folder / "data/pg_hba.conf").write_text("local all postgres peer\nlocal all all scram-sha-256\n")
        self.start()
        if is_new:
            self.empty()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-t", "300", "-o", self._options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-t", "300", "-m", "fast")

    def empty(self):
        passwords = "".join(f"ALTER ROLE blahp_{role} PASSWORD '{PASSWORD}';\n" for role in ("writer", "reader"))
        self.psql(f"DROP DATABASE IF EXISTS blahp WITH (FORCE);\n{ROLES.read_text()}\n{passwords}")

    def psql(self, script):
        return self._run("psql", "-qXAt", "-v", "ON_ERROR_STOP=1", "-h", self.folder, script=script)

    def url(self, role="writer", database="blahp"):
        return sa.URL.create(
            "postgresql+psycopg", f"blahp_{role}", PASSWORD, database=database, query={"host": str(self.folder)}
        )

    def _run(self, program, *arguments, script=""):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        command = [programs / program, *arguments]
        done = subprocess.run(command, user="postgres", cwd=self.folder, input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout
