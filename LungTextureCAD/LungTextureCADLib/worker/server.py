"""The worker's side of the pipes.

One thread runs the models, and serves a click between two batches of a longer request. A second does the work that
needs no model, so that a CT loads while torch does, and an export holds up no click. A third reads the requests.
"""

import math
import os
import threading
import time
import traceback
from collections import deque
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from lungtexture import i18n
from lungtexture.errors import Cancelled, LungTextureError
from LungTextureCADLib.worker.engines import Engines
from LungTextureCADLib.worker.orders import Call, HeldScan, Thread
from LungTextureCADLib.worker.protocol import (
    CHUNK_BYTES,
    FAULT,
    PROGRESS,
    REFUSAL,
    RESULT,
    Cancel,
    Decoder,
    Hold,
    Reply,
    Request,
    ScanOf,
    encode,
)

PROGRESS_INTERVAL_S = 0.1


class Server:
    def __init__(self, replies: int) -> None:
        self._replies = os.fdopen(replies, "wb")
        self._sending = threading.Lock()
        self._engines = Engines()
        self._held: dict[int, HeldScan] = {}
        self._wanted: set[int] = set()
        self._clicks: deque[Request] = deque()
        self._modelOrders: SimpleQueue[Request | None] = SimpleQueue()
        self._otherOrders: SimpleQueue[Request | None] = SimpleQueue()

    def serve(self, requests: int) -> None:
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()
        threading.Thread(target=self._work, args=(self._otherOrders,), daemon=True).start()
        self._work(self._modelOrders)

    def _listen(self, requests: int) -> None:
        """Ends the process, whatever it is doing, when Slicer closes the pipe or dies."""
        try:
            decoder = Decoder()
            while chunk := os.read(requests, CHUNK_BYTES):
                self._accept(decoder.feed(chunk))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)

    def _accept(self, messages: list[Request | Cancel | Hold | i18n.Catalogue]) -> None:
        for message in messages:
            if isinstance(message, Cancel):
                self._wanted.discard(message.number)
            elif isinstance(message, Hold):
                self._hold(message)
            elif isinstance(message, i18n.Catalogue):
                i18n.use(message)
            else:
                self._queue(message)

    def _hold(self, message: Hold) -> None:
        if message.scan is None:
            del self._held[message.owner]
        else:
            self._held[message.owner] = HeldScan(message.owner, None, message.scan)

    def _queue(self, request: Request) -> None:
        """A request keeps the scans that are held now, whatever takes their place while it waits."""
        order = request.order
        arguments = tuple(self._held[given.owner] if isinstance(given, ScanOf) else given for given in order.arguments)
        request = replace(request, order=replace(order, arguments=arguments))
        self._wanted.add(request.number)
        if order.service.thread is Thread.CLICKS:
            self._clicks.append(request)
            self._modelOrders.put(None)  # This wakes that thread if it is idle.
        elif order.service.thread is Thread.MODELS:
            self._modelOrders.put(request)
        else:
            self._otherOrders.put(request)

    def _work(self, orders: SimpleQueue[Request | None]) -> None:
        while True:
            self._take(orders.get())

    def _take(self, request: Request | None) -> None:
        self._serveClicks()
        if request:
            self._run(request)

    def _serveClicks(self) -> None:
        while self._clicks and threading.current_thread() is threading.main_thread():
            self._run(self._clicks.popleft())

    def _run(self, request: Request) -> None:
        told = -math.inf

        def progress(value: Any) -> None:
            nonlocal told
            self._serveClicks()
            if request.number not in self._wanted:
                raise Cancelled
            if time.monotonic() - told > PROGRESS_INTERVAL_S:
                told = time.monotonic()
                self._send(request, PROGRESS, value)

        if request.number not in self._wanted:
            return
        call = Call(lambda: self._engines.get(request.settings), progress)
        try:
            self._send(request, RESULT, request.order.carryOut(call))
        except Cancelled:
            pass
        except LungTextureError as error:
            self._send(request, REFUSAL, error)
        except Exception as error:
            traceback.print_exc()
            self._send(request, FAULT, f"{type(error).__name__}: {error}")
        self._wanted.discard(request.number)

    def _send(self, request: Request, kind: str, value: Any) -> None:
        with self._sending:
            self._replies.writelines(encode(Reply(request.number, kind, value, self._engines.device)))
            self._replies.flush()
