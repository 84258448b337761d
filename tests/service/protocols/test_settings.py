import pytest

from core.errors import UserError
from tests.service.protocols.fake_runtime import build_plant

OFF_LOOPBACK = {"host": "0.0.0.0"}
KEYS = {"certificate": "server.pem", "private_key": "server.key"}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"server": OFF_LOOPBACK, "opcua": {}}, "give certificate, private_key and users"),
        ({"server": OFF_LOOPBACK, "opcua": KEYS}, "give users"),
        ({"server": OFF_LOOPBACK, "modbus": {}}, "requires an allow-list"),
        ({"opcua": {"users": {"dcs": "long enough"}}}, "users need certificate"),
        ({"opcua": {"certificate": "server.pem"}}, "both certificate and private_key"),
        ({"opcua": {**KEYS, "users": {"dcs": "hunter2"}}}, "at least 8"),
        ({"modbus": {"allow": "192.0.2.10"}}, "must be a list"),
        ({"modbus": {"allow": [192]}}, "must be a list"),
        ({"modbus": {"allow": ["plc.example"]}}, "not a valid IPv4 or IPv6 network"),
        ({"modbus": {"word_order": "big"}}, "ABCD"),
    ],
)
def test_unsafe_or_invalid_settings_are_rejected(tables, message):
    with pytest.raises(UserError, match=message) as error:
        build_plant(**tables)
    assert "hunter2" not in str(error.value)


def test_complete_settings_are_accepted_off_loopback():
    opcua = {**KEYS, "users": {"dcs": "long enough"}}
    plant = build_plant(server=OFF_LOOPBACK, opcua=opcua, modbus={"allow": ["192.0.2.64/28"]})
    assert plant.opcua.certificate.is_absolute()
    assert "long enough" not in repr(plant)


@pytest.mark.parametrize(
    ("other_table", "message"), [("opcua", "already in use"), ("server", "is the one in [server]")]
)
def test_serve_explains_a_port_that_is_given_twice(
    steelsight, find_free_port, tmp_path, other_table, message
):
    ports = {"server": find_free_port(), other_table: find_free_port()}
    ports["modbus"] = ports[other_table]
    plant_file = tmp_path / "plant.toml"
    plant_file.write_text("".join(f"[{table}]\nport = {port}\n" for table, port in ports.items()))
    assert f"{message}. Choose another port in [modbus]" in (
        steelsight("serve", plant_file, fails=True).stderr
    )
