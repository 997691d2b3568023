"""A real PostgreSQL server and a real PgBouncer on loopback, for tests and benchmarks."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg

PASSWORD = "s3cret-word"


def programs():
    """The folder of PostgreSQL's server programs, if they are installed."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), shutil.which("pg_ctl")]
    return next((Path(path).parent for path in found if path), None)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Server:
    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run(
            "initdb",
            "-U",
            "karmed",
            "-A",
            "password",
            "--pwfile",
            "password",
            "--no-sync",
            "-E",
            "UTF8",
        )
        self.control("start")
        return self

    def __exit__(self, *_):
        self.control("stop")
        shutil.rmtree(self.folder)

    def run(self, program, *arguments):
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=True, capture_output=True, user=self.user, cwd=self.folder)

    def control(self, action):
        """Start, stop or restart. A stop is immediate, as in a crash."""
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", action, "-w", "-m", "immediate", "-l", "log", "-o", options)

    def new_database(self, options="", **settings):
        name, base = f"t{uuid.uuid4().hex}", f"postgresql://karmed:{PASSWORD}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
            for setting, value in settings.items():
                connection.execute(f"ALTER DATABASE {name} SET {setting} = {value}")
        return f"{base}/{name}"


def pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


class Pooler:
    """PgBouncer in transaction mode, with two sessions for each database."""

    def __init__(self, server):
        self.server, self.port = server, free_port()

    def __enter__(self):
        folder = self.server.folder
        (folder / "users.txt").write_text(f'"karmed" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"""[databases]
* = host=127.0.0.1 port={self.server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = plain
auth_file = users.txt
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""
        )
        command = [pgbouncer(), "-q", "pgbouncer.ini"]
        self.process = subprocess.Popen(command, user=self.server.user, cwd=folder)
        for _ in range(200):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                break
            time.sleep(0.05)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def new_database(self, **settings):
        return self.server.new_database(**settings).replace(
            f":{self.server.port}/", f":{self.port}/"
        )
