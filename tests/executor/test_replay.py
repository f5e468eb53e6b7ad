"""Which replies stay available for resumption, and for how long."""

from collections import deque

from trunkline_common.protocol.events import Reply
from trunkline_executor.replay import ReplayBuffer

MIB = 2**20


class Streams:
    def __init__(self):
        self.now, self.emptied = 0, []
        self.buffer = ReplayBuffer(600, 32 * MIB, lambda: self.now)

    def keep(self, name, *sizes, owner="a", delivered=False):
        replies = deque()
        for seq, size in enumerate(sizes, 1):
            reply = Reply(call=name, part="message", seq=seq, body=bytes(size))
            self.buffer.keep(owner, replies, reply, lambda: self.emptied.append(name))
        if delivered:
            self.buffer.presume_delivered(owner, replies)
        return replies

    def gone_at(self, now):
        self.now = now
        self.buffer.expire()
        return self.emptied


def test_with_little_kept_a_delivered_stream_stays_for_the_whole_window():
    streams = Streams()
    streams.keep("delivered", 10, 10, delivered=True)
    assert streams.gone_at(599) == []
    assert streams.gone_at(601) == ["delivered"]


def test_delivered_streams_go_after_a_minute_until_little_is_kept():
    streams = Streams()
    streams.keep("unheard", 10)
    for name in ("doubted", "first", "second"):
        streams.keep(name, 10, 3 * MIB if name == "first" else 10, delivered=True)
    streams.buffer.presume_undelivered("doubted")
    assert streams.gone_at(59) == []
    assert streams.gone_at(61) == streams.gone_at(599) == ["first"]
    assert streams.gone_at(601) == ["first", "unheard", "doubted", "second"]


def test_a_full_buffer_takes_the_oldest_of_whoever_has_the_most():
    streams = Streams()
    modest = streams.keep("modest", MIB, owner="b")
    greedy = streams.keep("greedy", 10 * MIB, 10 * MIB, 10 * MIB, delivered=True)
    streams.keep("late", 5 * MIB, owner="b")
    assert ([reply.seq for reply in greedy], len(modest)) == ([2, 3], 1)
    streams.keep("too large", 33 * MIB)
    assert streams.gone_at(61) == ["greedy", "too large"]
