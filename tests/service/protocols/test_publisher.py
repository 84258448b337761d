"""A new field or protocol needs no edit in the existing publishers."""

from types import SimpleNamespace
from typing import Annotated

from pydantic import BaseModel, Field

from inference.fields import FieldSpec
from service.api.probes import _PlantCollector
from service.live.status import SoftSensorStatus, StrandStatus
from service.protocols.publisher import ProtocolSettings, Publisher, SourcesChanged
from service.protocols.snapshot import SourceSnapshot
from service.protocols.tags import TagLayout, build_tags
from tests.service.harness import wait_until
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant, build_status


class Spot(BaseModel):
    peak_k: Annotated[float | None, FieldSpec(unit="K", modbus_offset=0)] = None
    is_hot: Annotated[bool | None, FieldSpec(modbus_offset=2)] = None


class ExtendedStatus(StrandStatus):
    spots: Annotated[tuple[Spot, ...] | None, FieldSpec(modbus_offset=100), Field(max_length=3)] = (
        None
    )
    region_spots: Annotated[dict[str, Spot] | None, FieldSpec()] = None


def test_nested_fields_get_tags_offsets_and_metrics():
    spot = Spot(peak_k=1400.0, is_hot=True)
    status = build_status(ExtendedStatus, "S1", spots=(spot,), region_spots={"edge": spot})
    layout = TagLayout(ExtendedStatus).include_regions({"edge": None, "centre": None})
    tags = {tag.name: tag for tag in build_tags(layout) if "spots" in tag.name}
    source = SourceSnapshot(status, {})
    assert [tags[f"spots.{index}.is_hot"].modbus_offset for index in range(3)] == [102, 106, 110]
    assert (tags["spots.0.peak_k"].unit, tags["spots.0.peak_k"].read(source)) == (
        "K",
        (1400, "good"),
    )
    assert tags["spots.1.peak_k"].read(source) == (None, "bad")
    assert tags["region_spots.edge.is_hot"].read(source) == (True, "good")
    assert tags["region_spots.centre.is_hot"].read(source) == (None, "bad")

    collector = _PlantCollector(None)
    for name in ("spots.0.peak_k", "region_spots.edge.is_hot"):
        collector._add_field(tags[name], source)
    assert [family.samples[0][:3] for family in collector._families.values()] == [
        ("steelsight_strand_spots_peak_k", {"id": "S1", "index": "0"}, 1400),
        ("steelsight_strand_region_spots_is_hot", {"id": "S1", "key": "edge"}, 1),
    ]


def test_a_soft_sensor_keeps_its_unit_while_its_reading_is_bad():
    layout = TagLayout(SoftSensorStatus).include_status(build_status(SoftSensorStatus, "X"))
    layout = layout.include_status(build_status(SoftSensorStatus, "X", quality="bad", unit=None))
    units = {tag.name: tag.unit for tag in build_tags(layout)}
    assert (units["prediction"], units["age_s"], units["model"]) == ("°C", "s", None)


def test_a_publisher_gets_every_update_although_another_fails(caplog):
    updates = []

    class ListPublisher(Publisher):
        def publish(self, update):
            updates.append((update, list(self.view.sources)))
            if self.settings.fails:
                raise RuntimeError("simulated failure")

    class ListSettings(ProtocolSettings):
        fails: bool = False

        def create_publisher(self, view):
            return ListPublisher(self, view)

    def build_plant_with_protocols(tuyeres):
        tables = vars(build_plant(tuyeres, (), ()))
        return SimpleNamespace(**tables, protocols=[ListSettings(fails=True), ListSettings()])

    with FakeRuntime(build_plant_with_protocols(["T1"])).run_publishers() as runtime:
        status, alarm = runtime.sources["T1"].get_status(), runtime.raise_alarm("T1", "pci-low")
        runtime.broadcast.publish_status(status)
        runtime.broadcast.publish_alarm(alarm)
        runtime.loop.call_soon_threadsafe(runtime.load_plant, build_plant_with_protocols(["T2"]))
        wait_until(lambda: len(updates) == 6)
    assert updates[1::2] == [(status, ["T1"]), (alarm, ["T1"]), (SourcesChanged(), ["T2"])]
    assert "ListPublisher failed" in caplog.text
