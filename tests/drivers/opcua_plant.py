"""An OPC UA server on loopback, as a separate process. Arguments: port, [key directory].

Each line on standard input is a command: `VALUE STATUS` writes Speed, `stop` and `run` switch the
heartbeat, `mute` ends data notifications but not keep-alives or reads, and `delay SECONDS` slows
the activation of sessions.
"""

import asyncio
import itertools
import sys
from pathlib import Path

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.monitored_item_service import MonitoredItemService
from asyncua.server.uaprocessor import UaProcessor

switches = {"running": True, "muted": False, "delay_s": 0.0}


class UserManager:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == ("reader", "hunter2") else None


def install_faults():
    process_message = UaProcessor._process_message
    notify = MonitoredItemService.datachange_callback
    activate_request = ua.NodeId(ua.ObjectIds.ActivateSessionRequest_Encoding_DefaultBinary)

    async def process_after_delay(self, type_id, *arguments):
        await asyncio.sleep(switches["delay_s"] if type_id == activate_request else 0)
        return await process_message(self, type_id, *arguments)

    async def notify_unless_muted(self, handle, *arguments):
        # Each new item still gets its initial value.
        notified_handles = vars(self).setdefault("notified_handles", set())
        if not (switches["muted"] and handle in notified_handles):
            notified_handles.add(handle)
            await notify(self, handle, *arguments)

    UaProcessor._process_message = process_after_delay
    MonitoredItemService.datachange_callback = notify_unless_muted


async def run_heartbeat(node):
    for count in itertools.count():
        if switches["running"]:
            await node.write_value(count, ua.VariantType.Int64)
        await asyncio.sleep(0.1)


async def main(port, key_directory=None):
    server = Server(user_manager=UserManager() if key_directory else None)
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    if key_directory:
        await server.load_certificate(Path(key_directory, "server.der"))
        await server.load_private_key(Path(key_directory, "server.pem"))
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    else:
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    index = await server.register_namespace("urn:plant")
    values = {"Speed": 1.5, "Grade": "S355", "Casting": True, "Zones": [1.0, 2.0], "Heartbeat": 0}
    nodes = {
        name: await server.nodes.objects.add_variable_with_id(
            ua.NodeId(name, index), ua.QualifiedName(name, index), ua.Variant.from_python(value)
        )
        for name, value in values.items()
    }
    async with server:
        heartbeat = asyncio.create_task(run_heartbeat(nodes["Heartbeat"]))
        print("up", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            match line.split():
                case ["stop" | "run" as command]:
                    switches["running"] = command == "run"
                case ["mute"]:
                    switches["muted"] = True
                case ["delay", seconds]:
                    switches["delay_s"] = float(seconds)
                case [value, status]:
                    code = ua.StatusCode(getattr(ua.StatusCodes, status))
                    data = ua.DataValue(ua.Variant.from_python(float(value)), code)
                    await nodes["Speed"].write_data_value(data)
        heartbeat.cancel()


install_faults()
asyncio.run(main(*sys.argv[1:]))
