from dataclasses import replace

from inference.loop import InferenceLoop
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.settings import TuyereSettings
from service.reports.tuyere_analysis import Analysis
from simulators.tuyere.frames import render_frames
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import Optics, create_ordinary_scene

LOOP = InferenceLoop()


def create_scene(seed=3, size=(192, 240), plume=None, **optics):
    scene = create_ordinary_scene(seed, height_px=size[0], width_px=size[1])
    scene = replace(scene, lances=scene.lances[:1])
    return replace(scene, plume=replace(scene.plume, **(plume or {})), optics=Optics(**optics))


def generate_frames(events=None, seconds=14, view=None, fps=15):
    return render_frames(Renderer(view or create_scene(), events), seconds, fps=fps)


def create_monitor(settings=None, **options):
    return TuyereMonitor(settings or TuyereSettings(), LOOP, **options)


def analyze_frames(video, tuyere_monitor=None):
    return Analysis(tuyere_monitor or create_monitor()).run(video)


def get_only_alarm(analysis, kind):
    assert [alarm.kind for alarm in analysis.alarms] == [kind]
    return analysis.alarms[0]
