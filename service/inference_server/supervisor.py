"""The service's side of the inference server."""

import secrets
import socket
from typing import Literal

from core.errors import UserError
from inference.devices import has_nvidia_driver
from service.inference_server.status import MAX_WARM_UP_S, ServerHeartbeat, ServerStart
from service.plant.schema import Server
from service.processes.supervision import ProcessSupervisor


def select_server_device(server: Server) -> Literal["cpu", "cuda"] | None:
    """The inference server's device; None if the workers run their own networks."""
    if server.device == "cuda" or (server.device == "auto" and has_nvidia_driver()):
        return "cuda"
    return "cpu" if server.inference_server else None


class InferenceSupervisor(ProcessSupervisor[ServerHeartbeat]):
    module = "service.inference_server"
    description = "The inference server"

    def __init__(self, device: Literal["cpu", "cuda"]) -> None:
        self.device = device
        # The service holds the socket, so the address stays reserved across restarts.
        self.address = f"\0steelsight-{secrets.token_hex(8)}"
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(self.address)
        self._listener.listen(1024)
        self._exit_reason = "The inference server is starting"
        super().__init__("inference-server", (self._listener.fileno(),))

    @property
    def failures(self) -> tuple[str, ...]:
        """Why networks are running on the CPU in the workers."""
        return self.heartbeat.errors if self.heartbeat else (self._exit_reason,)

    async def require_device(self) -> None:
        """Raise `UserError` unless the first server process can use its device."""
        await self.first_start_finished.wait()
        if self.failures:
            raise UserError("\n".join(self.failures))

    def close(self) -> None:
        self._listener.close()

    def _create_start_message(self) -> ServerStart:
        return ServerStart(self._listener.fileno(), self.device)

    def _handle_message(self, message: ServerHeartbeat) -> None:
        self._record_heartbeat(message)

    def _handle_exit(self, reason: str) -> None:
        self._exit_reason = reason

    def _get_heartbeat_timeout_s(self) -> float:
        if self.heartbeat and self.heartbeat.warming_up:
            return MAX_WARM_UP_S
        return super()._get_heartbeat_timeout_s()
