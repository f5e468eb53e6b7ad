import logging

from trunkline_common.base.logs import QuietRetries


def test_only_kafkas_repeats_are_held_back_and_only_for_ten_seconds():
    quiet = QuietRetries()

    def shown(name, lineno, second):
        return quiet.filter(logging.makeLogRecord({"name": name, "lineno": lineno, "created": 1000 + second}))

    assert [shown("aiokafka.producer", 1, second) for second in (0, 1, 9, 10, 11)] == [True, False, False, True, False]
    assert shown("aiokafka.producer", 2, 11)
    assert all(shown("trunkline_gateway", 1, 11) for _ in range(2))
