import asyncio

from trunkline_common.net.corking import CorkedTransport


class Transport:
    def __init__(self):
        self.writes, self.closed = [], False

    def write(self, data):
        assert not self.closed
        self.writes.append(data)

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True


async def test_small_writes_go_out_together_and_nothing_is_reordered_or_lost():
    transport, large = Transport(), b"x" * 2**20
    corked = CorkedTransport(transport)
    corked.write(b"head")
    corked.write(b"body")
    await asyncio.sleep(0)
    assert transport.writes == [b"headbody"]
    for data in (b"head", large, b"end"):
        corked.write(data)
    corked.close()
    await asyncio.sleep(0)
    assert transport.writes[1:] == [b"head", large, b"end"]
