"""A process pool cannot address one worker, so each fetches what it lacks from the caller.

They talk over a socket file or named pipe, with a key of their own: no port is opened, and no data
are written to disk. A worker drops the data when the caller hangs up.
"""

import gc
import secrets
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from threading import Thread
from typing import Any

from survmark.inference.workers.packing import Parcel, pack
from survmark.inference.workers.session import Submit, Workers, run_packed

_WATCH, _STOP = "watch", "stop"
_held: dict[str, dict[str, Any]] = {}
"""On a worker: by the address of each running analysis, what it fetched from there."""


class Processes(Workers):
    """Those of a `ProcessPoolExecutor`."""

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._key = secrets.token_bytes(32)
        self._listener = Listener(backlog=max(self.size, 128), authkey=self._key)
        self._offered: dict[str, Any] = {}
        self._running: set[futures.Future[Any]] = set()
        self._server = Thread(target=_serve, args=(self._listener, self._offered), daemon=True)

    def share(self, work: Callable[[Any], Any]) -> Submit:
        names = {one: name for name, one in self._offered.items() if isinstance(one, Parcel)}
        packed, parcels = pack(work, list(names))
        offered = {secrets.token_hex(8): packed}
        offered |= {names.get(parcel) or secrets.token_hex(8): parcel for parcel in parcels}  # type: ignore[misc]
        self._offered.clear()
        self._offered.update(offered)
        source = self._listener.address, self._key, list(offered)

        def submit(given: Any) -> futures.Future[Any]:
            future: futures.Future[Any] = self._executor.submit(_run, *source, given)
            self._running.add(future)
            future.add_done_callback(self._running.discard)
            if self._server.ident is None:  # only now, since a pool may fork at its first job
                self._server.start()
            return future

        return submit

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._server.ident is None:
            self._listener.close()
        else:
            arguments = self._listener.address, self._key, self._running.copy()
            Thread(target=_stop_after, args=arguments, daemon=True).start()
        super().shutdown()


def _serve(listener: Listener, offered: dict[str, Any]) -> None:
    """Answer one request on each connection, until told to stop."""
    watchers, request = [], None
    with listener:
        while request != _STOP:
            with suppress(OSError, EOFError, AuthenticationError):  # a worker died meanwhile
                connection = listener.accept()
                if (request := connection.recv()) == _WATCH:
                    watchers.append(connection)
                else:
                    with connection:
                        connection.send(offered.get(request))
    for connection in watchers:
        with suppress(OSError), connection:
            connection.send(None)  # a forked process may hold this end open too


def _stop_after(address: str, key: bytes, running: set[futures.Future[Any]]) -> None:
    """A cancelled analysis may leave jobs that have yet to fetch their data."""
    futures.wait(future for future in running if not future.cancelled())
    _fetch(address, key, _STOP)


def _fetch(address: str, key: bytes, name: str) -> Any:
    with Client(address, authkey=key) as connection:
        connection.send(name)
        return connection.recv()


def _run(address: str, key: bytes, names: list[str], given: Any) -> Any:
    """On a worker: one job, which needs the work and the parcels of these names."""
    if address not in _held:
        _held[address] = {}
        watched = Client(address, authkey=key)
        watched.send(_WATCH)
        Thread(target=_forget, args=(address, watched), daemon=True).start()
    known = _held[address]
    _held[address] = own = {name: known.get(name) or _fetch(address, key, name) for name in names}
    return run_packed(*own.values(), given)


def _forget(address: str, watched: Connection) -> None:
    with suppress(OSError, EOFError), watched:
        watched.recv()
    del _held[address]
    gc.collect()
