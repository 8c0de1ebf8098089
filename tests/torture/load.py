"""The clients of one server: a thread and a session each, all drawing from one deck."""

from __future__ import annotations

import collections
import itertools
import math
import random
import threading
import time
from dataclasses import dataclass
from typing import Callable, Collection, Sequence

from bufscale.cli import Failure
from bufscale.cluster import Cluster
from database import Connection, ServerError

from . import errors


@dataclass(frozen=True)
class Operation:
    """Something that clients do. It has `weight` cards in the deck."""

    name: str
    run: Callable[[Client], None]
    weight: int
    alone: bool = False  # one client at a time


class Load:
    """What the clients share."""

    def __init__(self, cluster: Cluster, operations: Sequence[Operation], clients: int,
                 allowed: Collection[str], rng: random.Random, sizes: range) -> None:
        self.cluster = cluster
        self.sizes = sizes  # that its pool may be given
        self.allowed = allowed
        self.done: collections.Counter[str] = collections.Counter()
        self.errors: collections.Counter[str] = collections.Counter()
        self.failure: Exception | None = None
        self.stopping = False

        self.fail_one_in = 0  # for test_bufscale_fail_writes()
        self.outage_until = -math.inf  # a session that was opened before then may be lost

        # Ledger ids. A transfer is in doubt from its COMMIT until the answer.
        self.ledger_ids = itertools.count(1)
        self.acknowledged: set[int] = set()
        self.in_doubt: set[int] = set()

        self.counter = 0  # the last value whose commit was acknowledged
        self.page_lists: list[str] = []  # in hex, from all through the round

        self._lock = threading.Lock()
        self._taken: set[str] = set()
        deck = [operation for operation in operations for _ in range(operation.weight)]
        self._deck = itertools.cycle(rng.sample(deck, len(deck)))
        self.clients = [Client(self, number, random.Random(rng.random()))
                        for number in range(clients)]

    def start(self) -> None:
        for client in self.clients:
            client.start()

    @property
    def running(self) -> bool:
        return any(client.is_alive() for client in self.clients)

    @property
    def transactions(self) -> int:
        """How many the clients' closed sessions ended without an error."""
        return sum(client.transactions for client in self.clients)

    def total(self) -> int:
        """How many operations have succeeded."""
        with self._lock:
            return sum(self.done.values())

    def count(self, counter: collections.Counter[str], name: str) -> None:
        with self._lock:
            counter[name] += 1

    def draw(self) -> Operation:
        with self._lock:
            operation = next(card for card in self._deck if card.name not in self._taken)
            if operation.alone:
                self._taken.add(operation.name)
            return operation

    def put_back(self, operation: Operation) -> None:
        with self._lock:
            self._taken.discard(operation.name)


class Client(threading.Thread):
    db: Connection

    def __init__(self, load: Load, number: int, rng: random.Random) -> None:
        super().__init__(daemon=True)
        self.load = load
        self.number = number
        self.rng = rng
        self.backend: int | None = None  # the process id, while there is a session
        self.transactions = 0
        self._opened = 0.0
        self._fail_one_in = 0

    def did(self, name: str) -> None:
        self.load.count(self.load.done, name)

    def run(self) -> None:
        load = self.load
        while not load.stopping:
            operation = load.draw()
            try:
                self._attempt(operation)
            except Exception as error:
                if isinstance(error, Failure):
                    error = Failure(f"{load.cluster.datadir.name}, {operation.name}: {error}")
                load.failure = load.failure or error
                break
            finally:
                load.put_back(operation)
        self._disconnect()

    def _attempt(self, operation: Operation) -> None:
        try:
            self._prepare()
            operation.run(self)
        except ServerError as error:
            name = errors.name_of(str(error), self.load.allowed)
            if error.lost and self._opened < self.load.outage_until:
                name = errors.OUTAGE
            elif error.lost and not name and errors.CONFLICT in self.load.allowed:
                name = errors.CONFLICT  # its message can be lost with the session; the log has it
            if not name:
                raise
            self.load.count(self.load.errors, name)
            if error.lost:
                self._disconnect()
                time.sleep(self.rng.uniform(0, 0.005 * len(self.load.clients)))

    def _prepare(self) -> None:
        if self.backend is None:
            self._opened, self._fail_one_in = time.monotonic(), 0
            self.db = Connection(self.load.cluster, name="torture")
            self.backend = self.db.pid
        if self.db.in_transaction:
            self.db.query("ROLLBACK")
        wanted = self.load.fail_one_in
        if self._fail_one_in != wanted:
            self._fail_one_in = -1  # unknown, should the statement fail
            self.db.query(f"SELECT test_bufscale_fail_writes({wanted})")
            self._fail_one_in = wanted

    def _disconnect(self) -> None:
        if self.backend is not None:
            self.backend = None
            self.transactions += self.db.transactions
            self.db.close()
