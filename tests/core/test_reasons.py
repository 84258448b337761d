import importlib
import pickle
from collections import Counter
from pathlib import Path

from core.quality import Quality
from core.reasons import ReasonCode
from inference.reading import Reading

ROOT = Path(__file__).parents[2]


def list_product_codes():
    for package in ("core", "drivers", "inference", "service"):
        for path in (ROOT / package).rglob("*.py"):
            if "(ReasonCode)" in path.read_text("utf-8"):
                importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    topics = [t for t in ReasonCode.__subclasses__() if not t.__module__.startswith("tests")]
    return [code for topic in topics for code in topic]


def test_reading_derives_its_text_and_codes_from_reasons():
    class ExampleReason(ReasonCode):
        TOO_HOT = "too-hot", "{name} is {value_k:.0f} K"

    reasons = tuple(ExampleReason.TOO_HOT.bind(name=name, value_k=1900.4) for name in ("a", "{b}"))
    reading = Reading(quality=Quality.BAD, reasons=reasons)
    assert reading.model_dump(mode="json") == {
        "quality": "bad",
        "reason": "a is 1900 K; {b} is 1900 K",
        "reason_codes": ["too-hot"],
    }


def test_codes_are_unique_and_reach_another_process():
    codes = list_product_codes()
    assert len(codes) > 20
    assert not [code for code, count in Counter(map(str, codes)).items() if count > 1]
    assert all(pickle.loads(pickle.dumps(code)) is code for code in codes)


def test_every_code_is_documented():
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    assert not [code.value for code in list_product_codes() if f"`{code}`" not in manual]
