"""A simulated tuyere as a camera's frames."""

import itertools
from collections.abc import Iterator

from core.frames import Frame
from simulators.tuyere.events import NEVER, Events
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import create_ordinary_scene

FPS = 15


def render_frames(renderer: Renderer, seconds: float, *, fps: float = FPS) -> Iterator[Frame]:
    """Frames from time zero. While one is out, `renderer` holds its truth."""
    for index in range(round(seconds * fps)):
        yield Frame(index / fps, renderer.render(index / fps))


def generate_live_frames(
    seed: int,
    *,
    start_s: float = 0.0,
    blocks_at_s: float | None = None,
    blocked_for_s: float | None = None,
    repeat_s: float | None = None,
) -> Iterator[Frame]:
    """Endless and unpaced. The first frame is at `start_s`, on the clock of `blocks_at_s`."""
    events = Events(
        blocks_at_s=NEVER if blocks_at_s is None else blocks_at_s,
        blocked_for_s=NEVER if blocked_for_s is None else blocked_for_s,
        repeat_s=repeat_s or NEVER,
    )
    renderer = Renderer(create_ordinary_scene(seed), events)
    for index in itertools.count():
        time_s = start_s + index / FPS
        yield Frame(time_s, renderer.render(time_s))
