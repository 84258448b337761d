from service.plant.cameras import Strand, Tuyere
from service.plant.schema import Server
from service.workers.pool import WorkerPool


def create_tuyere(number, source=None, **keys):
    return Tuyere(id=f"T{number}", source=source or f"rtsp://camera.example/{number}", **keys)


def assign_worker_names(pool, cameras):
    assignment = pool.assign_cameras(cameras)
    pool.apply_assignment(cameras, assignment, set())
    return {camera_id: supervisor.name for camera_id, supervisor in assignment.items()}


def test_cameras_stay_in_their_workers_and_a_new_one_joins_the_least_loaded():
    pool = WorkerPool(Server(video_workers=2), 0.0, tasks=None)
    before = assign_worker_names(pool, [create_tuyere(n) for n in range(6)])
    assert list(before.values()) == ["video-1", "video-2"] * 3
    after = assign_worker_names(pool, [create_tuyere(n) for n in (9, 0, 2, 3, 4, 5)])
    assert after.pop("T9") == "video-2"
    assert after.items() < before.items()


def test_crops_of_one_source_share_a_worker():
    pool = WorkerPool(Server(video_workers=2), 0.0, tasks=None)
    crops = [
        create_tuyere(n, "rtsp://camera.example/all", crop=(n * 200, 0, n * 200 + 200, 200))
        for n in range(3)
    ]
    names = assign_worker_names(pool, [*crops, create_tuyere(3), create_tuyere(4)])
    assert list(names.values()) == ["video-1"] * 3 + ["video-2"] * 2


def test_a_genicam_camera_and_strands_never_share_with_video_streams():
    pool = WorkerPool(Server(video_workers=1), 0.0, tasks=None)
    strand = Strand(id="S1", source="sim://billet", calibration="camera.npz")
    names = assign_worker_names(pool, [create_tuyere(1), create_tuyere(2, "genicam://7"), strand])
    assert names == {"T1": "video-1", "T2": "genicam-T2", "S1": "strands-1"}
