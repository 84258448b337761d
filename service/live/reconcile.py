"""Applies renamed and removed sources to the stored alarms and baselines."""

from collections import Counter

from drivers.urls import redact_credentials
from inference.alarms import AlarmKind, Collection, get_alarm_kinds
from service.live.source_state import SERVICE_USER, ServiceContext, end_alarms
from service.plant.cameras import Strand, Tuyere
from service.plant.schema import Plant

_IDENTITY_PREFIX = "identity/"


def reconcile_sources(plant: Plant, context: ServiceContext, user: str = SERVICE_USER) -> None:
    """Call it before the states of new or changed sources are built."""
    identities = {camera.id: _get_identity(camera) for camera in plant.cameras}
    _apply_renames(_find_renames(identities, context), context, user)
    for camera_id, identity in identities.items():
        context.recorder.save_state(_IDENTITY_PREFIX + camera_id, identity)
    for strand in plant.strands:
        _audit_recommissioning(strand, context, user)

    collections: dict[str, Collection] = {
        **{tuyere.id: "tuyeres" for tuyere in plant.tuyeres},
        **{strand.id: "strands" for strand in plant.strands},
        **{sensor.id: "soft-sensors" for sensor in plant.soft_sensors},
    }
    for source_id in context.alarm_manager.sources:
        kinds = get_alarm_kinds(collections[source_id]) if source_id in collections else ()
        detail = f"{source_id} was removed from the plant file"
        end_alarms(context, source_id, set(AlarmKind) - set(kinds), "source-removed", user, detail)
        if source_id not in collections:
            context.alarm_manager.release_source(source_id)


def _audit_recommissioning(strand: Strand, context: ServiceContext, user: str) -> None:
    """A new `commissioned` label makes the monitor discard its baseline, as a relearn does."""
    key = f"commissioned/{strand.id}"
    if context.recorder.state.get(key) not in (None, strand.commissioned):
        detail = f"commissioned changed to {strand.commissioned!r}"
        context.recorder.record_audit(user, "relearn", strand.id, detail=detail)
        end_alarms(context, strand.id, {AlarmKind.MEASUREMENT_DRIFT}, "configuration", user, detail)
    context.recorder.save_state(key, strand.commissioned)


def _get_identity(camera: Tuyere | Strand) -> str:
    """What a camera looks at, whatever its id."""
    address = redact_credentials(str(camera.source))
    return f"{type(camera).__name__} {address} {getattr(camera, 'crop', None)}"


def _find_renames(identities: dict[str, str], context: ServiceContext) -> dict[str, str]:
    """New ids by old id, for each identity that left exactly one id and has exactly one new id."""
    stored = {
        key.removeprefix(_IDENTITY_PREFIX): identity
        for key, identity in context.recorder.state.items()
        if key.startswith(_IDENTITY_PREFIX) and identity
    }
    old, new = stored.items() - identities.items(), identities.items() - stored.items()
    counts = Counter(identity for _, identity in (*old, *new))
    new_ids = {identity: camera_id for camera_id, identity in new if counts[identity] == 2}
    return {camera_id: new_ids[identity] for camera_id, identity in old if identity in new_ids}


def _apply_renames(new_ids: dict[str, str], context: ServiceContext, user: str) -> None:
    """In two passes, since cameras may exchange their ids."""
    recorder, moved_state, moved_alarms = context.recorder, {}, []
    for key, value in list(recorder.state.items()):
        # The keys are "learnt/COLLECTION/ID" and "TOPIC/ID[/...]".
        parts = key.split("/")
        index = 2 if parts[0] == "learnt" else 1
        if len(parts) > index and parts[index] in new_ids:
            parts[index] = new_ids[parts[index]]
            moved_state["/".join(parts)] = value
            recorder.save_state(key, None)
    for old_id, new_id in new_ids.items():
        detail = f"{old_id} was renamed to {new_id}"
        recorder.record_audit(user, "rename", new_id, detail=detail)
        ended = end_alarms(context, old_id, set(AlarmKind), "source-renamed", user, detail)
        moved_alarms += [(new_id, alarm) for alarm in ended]
    for key, value in moved_state.items():
        recorder.save_state(key, value)
    for new_id, alarm in moved_alarms:
        if alarm.kind not in context.alarm_manager.get_active_kinds(new_id):
            context.alarm_manager.raise_alarm(new_id, alarm.kind, alarm.message)
