"""Joins a Ray cluster, or starts one that stays on this machine."""

import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray

from tuner.system.cores import available_cores
from tuner.system.errors import InputError, MachineError


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A connection that the caller has made is used, and left open."""
    if ray.is_initialized():
        yield
        return
    where: dict[str, Any] = {}
    with ExitStack() as stack:
        if address is None:
            # Ray puts sockets here, whose paths must be short.
            folder = stack.enter_context(tempfile.TemporaryDirectory("", "ray", ignore_cleanup_errors=True))
            stack.enter_context(on_loopback())
            where = {"num_cpus": available_cores(), "include_dashboard": False, "_temp_dir": folder}
        else:
            _require_listening(address)
        stack.callback(ray.shutdown)
        try:
            with plain_driver():
                ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **where)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            what = f"cannot join Ray at {address}" if address else "cannot start Ray"
            raise MachineError(f"{what}: {error}") from error
        yield


@contextmanager
def on_loopback() -> Iterator[None]:
    """Nodes that start in here use 127.0.0.1, and report to nobody."""
    # Else Ray finds its address by a route to a public name server.
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, loopback),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With the dashboard and statistics off, this process still asks the clouds' metadata servers.
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def plain_driver() -> Iterator[None]:
    """Undoes what `ray.init` does beside connecting, and has no argument for."""
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        with (
            # It would file the command line, which may hold the database's password, with the cluster.
            mock.patch("ray._private.utils.get_entrypoint_name", return_value="tuner"),
            # Under `uv run`, it would upload the working directory and install it on every node.
            mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        ):
            yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _require_listening(address: str) -> None:
    """Ray would try a wrong address for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port) or parts.path:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError as error:
        raise InputError(
            f"--ray-address {address}: expected HOST:PORT or auto; run the tuner on a node of the cluster"
        ) from error
    except OSError as error:
        raise MachineError(f"no Ray answers at {address}: {error.strerror or error}") from error
