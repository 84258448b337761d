"""Clients that share no code with the servers."""

import json
import os
import re
import subprocess
from pathlib import Path

NODE_MODULES = Path(__file__).parents[3] / ".tools" / "node_modules"
INSTALL_COMMAND = "npm install --prefix .tools --no-package-lock"


class ClientError(Exception):
    pass


class Mbpoll:
    def __init__(self, program, port):
        self._command = [program, "-1", "-0", "-o", "10", "-p", str(port)]

    def run_command(self, *options, values=()):
        command = [*self._command, *map(str, options), "127.0.0.1", *map(str, values)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise ClientError(result.stderr)
        return re.findall(r"^\[\d+\]:\s+(\S+)", result.stdout, re.MULTILINE)

    def read_words(self, address, count=1, table="4"):
        return [int(word) for word in self.run_command("-r", address, "-c", count, "-t", table)]

    def read_floats(self, address, count):
        return [
            float(text)
            for text in self.run_command("-r", address, "-c", count, "-t", "4:float", "-B")
        ]

    def read_float(self, address, *, high_word_first=True):
        return float(self.run_command("-r", address, "-t", "4:float", *["-B"] * high_word_first)[0])


class NodeOpcUa:
    """Each method is a command of opcua_client.js."""

    def __init__(self, node, directory):
        # Its certificates go to the directory, not to the user's home.
        home_variables = {"HOME": str(directory), "XDG_CONFIG_HOME": str(directory)}
        self._process = subprocess.Popen(
            [node, Path(__file__).with_name("opcua_client.js")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **home_variables, "NODE_PATH": str(NODE_MODULES)},
        )

    def close(self):
        self._process.communicate()

    def __getattr__(self, command):
        def send_command(**options):
            print(json.dumps({"command": command, **options}), file=self._process.stdin, flush=True)
            response = json.loads(self._process.stdout.readline())
            if "error" in response:
                raise ClientError(response["error"])
            return response.get("result")

        return send_command

    def read_node(self, name):
        return self.read(names=[name])[name]
