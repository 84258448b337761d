"""Mocks the API and the stream for the real page, for states that are slow to produce."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, unquote, urlsplit

import cv2
import numpy as np

from inference.alarms import AlarmKind
from service.alarms.records import Alarm
from service.live.furnace import build_furnace_status
from service.live.status import SoftSensorStatus, StrandStatus, TuyereStatus
from tests.service.harness import wait_until

START_TIME = datetime(2031, 5, 9, 12, tzinfo=UTC)
_JPEG = cv2.imencode(".jpg", np.zeros((240, 320), np.uint8))[1].tobytes()
_STATUS_TYPES = {"tuyeres": TuyereStatus, "strands": StrandStatus, "soft-sensors": SoftSensorStatus}
_CAMERA_FIELDS = {
    "period_s": 1,
    "frames_processed": 0,
    "frames_dropped": 0,
    "in_service": True,
    "suppressed": (),
}
_DEFAULT_FIELDS = {
    "tuyeres": _CAMERA_FIELDS
    | {"state": "flowing", "coal_area_px": 1000, "threshold_px": 250, "plume_share": 1},
    "strands": _CAMERA_FIELDS | {"surface_k": 1273.15, "uncertainty_k": 2},
    "soft-sensors": {},
}


class ScriptedService:
    """The page's clock moves only in `advance_clock`, and differs from the service's by years.

    `responses` maps a path under /v1 to its JSON, or to a function of the Playwright route.
    """

    def __init__(self, page, url, *, tuyeres=(), strands=(), soft_sensors=None, responses=None):
        self.page, self.now = page, START_TIME
        self.responses = responses or {}
        self.requests, self.image_requests = [], []
        self.sources, self.alarms = {}, {}
        self.health = {"status": "ok", "device": "cpu", "problem_details": [], "workers": []}
        for collection, ids in (("tuyeres", tuyeres), ("strands", strands)):
            for source_id in ids:
                self.add_source(collection, source_id)
        for source_id, fields in (soft_sensors or {}).items():
            self.add_source("soft-sensors", source_id, **fields)
        self._socket = None
        page.clock.install(time=datetime(2020, 1, 1, tzinfo=UTC))
        page.clock.pause_at(datetime(2020, 1, 2, tzinfo=UTC))
        page.route("**/v1/**", self._handle_request)
        page.route("**/healthz", lambda route: route.fulfill(json=self.health))
        page.route_web_socket("**/v1/stream", lambda socket: setattr(self, "_socket", socket))
        page.goto(url)
        self._wait_for_connection()

    def reload_page(self):
        self._socket = None
        self.page.reload()
        self._wait_for_connection()

    def add_source(self, collection, source_id, **fields):
        self.sources[source_id] = (collection, _DEFAULT_FIELDS[collection] | fields)

    def update_status(self, source_id, **fields):
        self.sources[source_id][1].update(fields)

    def advance_clock(self, seconds=1, *, skipped_ids=(), delay_s=0):
        for _ in range(seconds):
            self.now += timedelta(seconds=1)
            for source_id, (collection, _) in self.sources.items():
                if source_id not in skipped_ids:
                    status = self._build_status(source_id, delay_s)
                    self._send_message(collection.removesuffix("s"), status)
            self.page.clock.run_for(1000)

    def advance_until(self, predicate):
        return wait_until(lambda: self.advance_clock() or predicate(), timeout_s=30)

    def wait_for_text(self, selector, text):
        locator = self.page.locator(selector)
        try:
            self.advance_until(lambda: text in " ".join(locator.all_inner_texts()))
        except TimeoutError:
            raise AssertionError(f"{text!r} is not in {locator.all_inner_texts()}") from None

    def send_alarm(self, source, kind, **fields):
        defaults = {
            "id": source,
            "priority": AlarmKind(kind).definition.priority,
            "message": "",
            "active": True,
            "state": "unacknowledged",
            "raised": self.now,
        }
        alarm = Alarm(source=source, kind=kind, **defaults | fields)
        self.alarms[alarm.id] = alarm.model_dump(mode="json")
        self._send_message("alarm", self.alarms[alarm.id])

    def get_requests(self, method, path):
        """The JSON bodies, or else the query parameters, of the matching requests."""
        return [data for *key, data in self.requests if key == [method, path]]

    def _wait_for_connection(self):
        wait_until(lambda: self.page.evaluate("true") and self._socket, "the page to connect")
        status = self.page.locator(".connection-status")
        self.advance_until(lambda: status.inner_text().startswith("Live"))

    def _build_status(self, source_id, delay_s=0):
        collection, fields = self.sources[source_id]
        defaults = {"quality": "good", "time": self.now - timedelta(seconds=delay_s), "age_s": 0}
        return _STATUS_TYPES[collection](id=source_id, **defaults | fields).model_dump(mode="json")

    def _list_statuses(self, collection):
        ids = [key for key, source in self.sources.items() if source[0] == collection]
        return [self._build_status(source_id) for source_id in ids]

    def _send_message(self, message_type, data):
        self._socket.send(json.dumps({"type": message_type, "data": data}))

    def _handle_request(self, route):
        url = urlsplit(route.request.url)
        path = unquote(url.path).removeprefix("/v1/")
        data = route.request.post_data_json or dict(parse_qsl(url.query))
        self.requests.append((route.request.method, path, data))
        if path in self.responses:
            response = self.responses[path]
            response(route) if callable(response) else route.fulfill(json=response)
            return
        match path.split("/"):
            case [collection] if collection in _STATUS_TYPES:
                route.fulfill(json=self._list_statuses(collection))
            case [_, source_id, "picture.jpg" | "frame.jpg" | "field.png"]:
                self.image_requests.append(source_id)
                route.fulfill(body=_JPEG, content_type="image/jpeg")
            case ["strands", _, "field.npy"]:
                route.fulfill(status=204)
            case ["alarms", alarm_id] if alarm_id in self.alarms:
                route.fulfill(json=self.alarms[alarm_id])
            case ["furnace"]:
                statuses = [TuyereStatus(**status) for status in self._list_statuses("tuyeres")]
                route.fulfill(json=build_furnace_status(statuses).model_dump(mode="json"))
            case ["soft-sensors", _, "models"]:
                route.fulfill(json={"running": "model"})
            case ["history", *_] | ["soft-sensors", _, "references"]:
                route.fulfill(json=[])
            case _:
                route.continue_()


def build_history(first_s, last_s, **fields):
    """One good row per second, at times relative to START_TIME."""
    return [
        {"time": (START_TIME + timedelta(seconds=second)).isoformat(), "quality": "good", **fields}
        for second in range(first_s, last_s)
    ]
