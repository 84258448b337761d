import pytest

from core.errors import UserError
from service.plant.cameras import Strand, Tuyere
from service.plant.load import load_camera, load_plant, load_server_settings

TUYERE = '[[tuyere]]\nid = "T1"\nsource = "video/t1.mp4"\n'
STRAND = '[[strand]]\nid = "S1"\nsource = "sim://billet"\ncalibration = "c.npz"\n'


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "plant.toml").write_bytes(text.encode(encoding))
        return load_plant(tmp_path / "plant.toml")

    return write_and_load


def test_paths_are_relative_to_the_file(load_text, tmp_path):
    plant = load_text(f'{TUYERE}{STRAND}genicam.producer = "vendor.cti"\n')
    assert plant.server.data_dir == tmp_path / "data"
    assert plant.tuyeres[0].source == tmp_path / "video/t1.mp4"
    assert plant.strands[0].calibration == tmp_path / "c.npz"
    assert plant.strands[0].genicam.producer == tmp_path / "vendor.cti"
    assert plant.server.on_loopback


def test_a_file_from_notepad_reads_the_same(load_text):
    assert load_text(TUYERE.replace("\n", "\r\n"), "utf-8-sig") == load_text(TUYERE)
    with pytest.raises(UserError, match="Save it again as UTF-8"):
        load_text(TUYERE, "utf-16")


def test_secrets_come_from_the_environment(load_text, monkeypatch):
    text = '[[tuyere]]\nid = "T1"\nsource = "rtsp://ann:${CAMERA_KEY}@camera.example/1"\n'
    with pytest.raises(UserError, match="Set CAMERA_KEY"):
        load_text(text)
    monkeypatch.setenv("CAMERA_KEY", "hunter2")
    plant = load_text(text)
    assert plant.tuyeres[0].source == "rtsp://ann:hunter2@camera.example/1"
    assert "hunter2" not in repr(plant)


def test_one_table_loads_without_the_cameras_passwords(tmp_path):
    path = tmp_path / "plant.toml"
    camera = '[[tuyere]]\nid = "T1"\nsource = "rtsp://ann:${UNSET_KEY}@camera.example/1"\n'
    path.write_text(f'[server]\ndata_dir = "state"\n{camera}threshold_px = 40\n{STRAND}')
    assert load_server_settings(path).data_dir == tmp_path / "state"
    assert load_camera(path, "T1", Tuyere).threshold_px == 40
    assert load_camera(path, "S1", Strand).calibration == tmp_path / "c.npz"
    with pytest.raises(UserError, match=r"no strand with the id 'T1'\. It has: S1"):
        load_camera(path, "T1", Strand)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (f"{STRAND}emisivity = 0.8", r"\[\[strand\]\] S1: emisivity: .* did you mean emissivity"),
        (f"{TUYERE}emissivity = 0.8", "unknown key in this table"),
        (f"{STRAND}limits.low_c = 950", r"low_c: .* did you mean low_k, which is in kelvin\?"),
        (f"{STRAND}grades.A.limits.hihg_k = 1400", "did you mean high_k"),
        (f"{TUYERE}emisivity = 0.8", "emisivity: unknown key in this table$"),
        (f"{TUYERE}no_cats = 'a'", "no_cats: unknown key in this table$"),
        ("[server]\nhistory_hours = 9", "did you mean history_days, which is in days"),
        ("[[tuyeres]]", r"did you mean tuyere\?"),
        ("[server]\nport = 99999", r"\[server\]: port"),
        ('[tuyere]\nid = "T1"', "two pairs of brackets"),
        ('[[tuyere]]\nid = "T1"', "source: this key is required"),
        ('[[tuyere]]\nid = "a/b"\nsource = "x"', "letters, digits"),
        (TUYERE + TUYERE, "'T1' is given twice"),
        (f"{STRAND}limits.high_k = 1200\nlimits.low_k = 1300", "above low_k"),
        (f"{STRAND}region_limits.edge.high_k = 1200", "'edge', which is not in regions"),
        (f'{STRAND}grade_signal = "grade"', "both grade_signal and grades"),
        ('[[soft_sensor]]\nid = "A"\nmodel = "m"\nstrand = "S9"', "'S9', which is not defined"),
        ('[[tuyere]]\nid = "T1"\nsource = "sim://tuyere?sead=1"', "sead"),
        ('[[tuyere]]\nid = "T1"\nsource = "sim://billet"', "must be a video file"),
        ("[server]\nport =\u00a08080", "no-break space"),
        ("[[tuyere]]\nid = \u201cT1\u201d", "left double quotation mark"),
        ("# nothing yet", "is empty"),
        ("[server\n", "not valid TOML.*line 1"),
    ],
)
def test_validation_errors_name_the_key(load_text, text, pattern):
    with pytest.raises(UserError, match=pattern):
        load_text(text)


@pytest.mark.parametrize("prefix", ["rstp://", "rtsp:/", "rtsp//", "rtsp:", ""])
def test_a_mistyped_url_does_not_show_its_password(load_text, prefix):
    with pytest.raises(UserError, match="must be a video file") as error:
        load_text(f'[[tuyere]]\nid = "T1"\nsource = "{prefix}ann:hunter2@camera.example/1"')
    assert "hunter2" not in str(error.value)
