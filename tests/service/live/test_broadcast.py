import asyncio

from service.live.broadcast import MAX_QUEUED_ALARM_COUNT, Outbox


def test_slow_client_drops_old_statuses_but_no_alarm():
    async def drain_outbox():
        outbox = Outbox()
        for index in range(3):
            outbox.put_status("T1", f"T1 {index}")
            outbox.put_alarm(f"alarm {index}")
        return [await outbox.get_message() for _ in range(4)]

    assert asyncio.run(drain_outbox()) == ["alarm 0", "alarm 1", "alarm 2", "T1 2"]


def test_alarm_queue_overflow_is_flagged():
    outbox = Outbox()
    for _ in range(MAX_QUEUED_ALARM_COUNT):
        outbox.put_alarm("alarm")
    assert not outbox.overflowed.is_set()
    outbox.put_alarm("one too many")
    assert outbox.overflowed.is_set()
