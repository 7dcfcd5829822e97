import queue
import sqlite3

from ray import serve


@serve.deployment
class Shop:
    def __init__(self) -> None:
        self.pool: queue.Queue[sqlite3.Connection] = queue.Queue()
        for _ in range(200):
            self.pool.put(sqlite3.connect(":memory:", check_same_thread=False))

    async def __call__(self) -> dict[str, int]:
        connection = self.pool.get_nowait()
        try:
            (price,) = connection.execute("select 42").fetchone()
        finally:
            self.pool.put(connection)
        return {"price": price}


app = Shop.bind()
