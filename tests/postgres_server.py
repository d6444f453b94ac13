"""A PostgreSQL server of the tests' own, on localhost."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

PASSWORD = "s3cr3t@p/w%'d"


def programs():
    """Debian keeps them off the PATH."""
    found = [*filter(None, [shutil.which("initdb")]), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return Path(found[0]).resolve().parent if found else None


class Server:
    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
            shutil.chown(self._folder / "password", self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._run(
            "initdb", "--no-sync", "-U", "me", "--pwfile=password", "--auth=password", "--locale=C", "-EUTF8"
        )
        with (self._folder / "data/postgresql.conf").open("a") as conf:
            conf.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
        self._count = 0

    def _run(self, program, *words, check=True):
        command = [programs() / program, "-D", self._folder / "data", *words]
        subprocess.run(command, cwd=self._folder, user=self._user, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-w", "-l", "log", "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def url(self, name):
        return f"postgresql://me:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement, name="postgres"):
        import psycopg

        with psycopg.connect(self.url(name), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self._count += 1
        self.execute(f"CREATE DATABASE tuning{self._count}")
        return self.url(f"tuning{self._count}")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop", check=False)
        shutil.rmtree(self._folder)
