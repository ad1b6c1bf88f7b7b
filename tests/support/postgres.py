"""A real PostgreSQL server of the tests' own, which listens on a Unix socket only."""

import glob
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from support.real import missing


class PostgresServer:
    def __init__(self):
        found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
        self._programs = Path(found or missing("PostgreSQL is not installed")).parent
        # Not under pytest's folder: a socket's path must be short, and open to the server's user.
        self._folder = Path(tempfile.mkdtemp(prefix="pg-"))
        self._data = self._folder / "data"
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        self._names = (f"test{number}" for number in itertools.count())

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=gate", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-c listen_addresses= -c unix_socket_directories={self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--options", options, "--log", self._folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def new_database(self):
        """The URL of an empty database."""
        query(self._url("postgres"), f"CREATE DATABASE {(name := next(self._names))}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://gate@/{name}?host={self._folder}"

    def _run(self, program, *args):
        command = [self._programs / program, "--pgdata", self._data, *args]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


def query(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else []
