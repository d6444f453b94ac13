import sys
import time
from typing import Annotated

from typer import Option

from tuner.cli import flags
from tuner.system.errors import InputError, MachineError


def command(
    storage: flags.Storage = flags.STORAGE,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8080,
) -> None:
    """Serve optuna-dashboard on localhost, also while a run is writing."""
    from socketserver import ThreadingMixIn
    from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

    from tuner.study.database import Database

    class Server(ThreadingMixIn, WSGIServer):
        daemon_threads = True

    class QuietHandler(WSGIRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    database = Database(storage)
    try:
        from optuna_dashboard import wsgi
    except ImportError as error:
        raise MachineError(
            "the dashboard needs `pip install optuna-dashboard` (the dashboard extra)"
        ) from error
    if not database.exists:
        print(f"waiting for a run to create {database.label}; Ctrl-C stops", file=sys.stderr, flush=True)
        while not database.exists:
            time.sleep(0.5)
        database = Database(storage)  # Which checks its tables.
    try:
        server = make_server("127.0.0.1", port, wsgi(database.optuna_storage()), Server, QuietHandler)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {error.strerror}; choose another with --port"
        ) from error
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    with server:
        server.serve_forever()
