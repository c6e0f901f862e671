"""Streams that do nothing until something waits for them, so that a missing wait gives a wrong result."""

import threading
from collections import deque

LOCK = threading.RLock()
LOCAL = threading.local()


class Stream:
    def __init__(self, non_blocking=False):
        self.queue = deque()
        self.queued = self.done = 0

    def __enter__(self):
        LOCAL.entered = [*getattr(LOCAL, "entered", []), self]
        return self

    def __exit__(self, *_):
        LOCAL.entered.pop()

    def defer(self, work):
        with LOCK:
            self.queue.append(work)
            self.queued += 1

    def run_until(self, position):
        with LOCK:
            while self.done < position:
                self.done += 1
                self.queue.popleft()()

    def synchronize(self):
        self.run_until(self.queued)

    def record(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        stream, position = event.place
        self.defer(lambda: stream.run_until(position))


DEFAULT = Stream()


def get_current_stream():
    return [DEFAULT, *getattr(LOCAL, "entered", [])][-1]


class Event:
    def __init__(self, disable_timing=False):
        self.place = DEFAULT, 0

    def record(self, stream):
        self.place = stream, stream.queued

    def synchronize(self):
        stream, position = self.place
        stream.run_until(position)
