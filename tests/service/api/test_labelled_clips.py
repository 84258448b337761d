import io
import zipfile
from datetime import UTC, datetime, timedelta

from service.alarms.records import Alarm
from service.api.labelled_clips import generate_archive
from service.store.data_directory import get_clip_path


def test_archive_labels_only_what_operators_judged(tmp_path):
    def build_alarm(alarm_id, raised_s, verdict, kind="pci-blockage", has_file=True):
        raised = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=raised_s)
        if has_file:
            get_clip_path(tmp_path, alarm_id).parent.mkdir(exist_ok=True)
            get_clip_path(tmp_path, alarm_id).write_text(alarm_id)
        fields = {"priority": "high", "message": "", "active": False, "state": "normal"}
        times = {"raised": raised, "cleared": raised + timedelta(seconds=8)}
        return Alarm(
            id=alarm_id, source="T1", kind=kind, verdict=verdict, clip=True, **fields, **times
        )

    alarms = [
        build_alarm("true", 0, "true"),
        build_alarm("beside-true", 5, "false", "pci-low"),
        build_alarm("false", 100, "false"),
        build_alarm("unjudged", 200, None),
        build_alarm("beside-unjudged", 205, "false", "pci-low"),
        build_alarm("deleted", 300, "true", has_file=False),
    ]
    archive = zipfile.ZipFile(io.BytesIO(b"".join(generate_archive(alarms, tmp_path))))
    header, *rows = (line.split(",") for line in archive.read("labels.csv").decode().splitlines())
    assert header == ["video", "kind", "start_s", "end_s"]
    assert [(archive.read(video).decode(), kind) for video, kind, _, _ in rows] == [
        ("true", "pci-blockage"),
        ("beside-true", "pci-blockage"),
        ("false", ""),
    ]
