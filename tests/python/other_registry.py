"""other_registry.py Apicurio|Glue: starts the real Apicurio Registry, or moto's Glue. Prints its port, then serves."""

import logging
import os
import socket
import sys
import threading

from moto.server import ThreadedMotoServer

import lab


def apicurio() -> None:
    """It takes a while to answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    print(port, flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    os.execv(lab.PROGRAM, ["lab", "apicurio", str(port)])


def glue() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    print(server.get_host_and_port()[1], flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    {"Apicurio": apicurio, "Glue": glue}[sys.argv[1]]()
