"""Entry point of the inference server's process."""

import socket

from service.processes.child import ServiceLink, run_child


def main(link: ServiceLink) -> None:
    from service.inference_server.server import InferenceServer
    from service.inference_server.status import ServerStart

    start: ServerStart = link.receive_message()
    listener = socket.socket(fileno=start.listener_descriptor)
    InferenceServer(listener, link.send_message, cuda=start.device == "cuda").serve_forever()


if __name__ == "__main__":
    run_child(main)
