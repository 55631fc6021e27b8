"""A real Triton server on loopback, and its own clients."""

import contextlib
import importlib
import importlib.util
import re
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

HOST = "127.0.0.1"


def server_program():
    """Skips the test where it is not installed. Importing its package would need far more."""
    package = importlib.util.find_spec("pytriton")
    if not package or not importlib.util.find_spec("tritonclient"):
        pytest.skip("needs Triton and its client, which `make test-full` installs")
    return Path(package.origin).with_name("tritonserver") / "bin/tritonserver"


def free_ports(*names):
    with contextlib.ExitStack() as stack:
        return {name: stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for name in names}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Client:
    """Of one protocol, "http" or "grpc", for one thread."""

    def __init__(self, protocol, port):
        self._library = importlib.import_module(f"tritonclient.{protocol}")
        self._protocol = protocol
        self.raw = self._library.InferenceServerClient(f"{HOST}:{port}")

    def run(self, model, inputs, outputs=()):
        """An input is an array, or a list of files' contents."""
        from tritonclient.utils import np_to_triton_dtype

        given = []
        for name, value in inputs.items():
            array = np.array(value, object)[:, None] if isinstance(value, list) else value
            given.append(self._library.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
            given[-1].set_data_from_numpy(array)
        result = self.raw.infer(model, given, outputs=list(map(self._library.InferRequestedOutput, outputs)) or None)
        response = result.get_response(as_json=True) if self._protocol == "grpc" else result.get_response()
        return {name: result.as_numpy(name) for name in sorted(each["name"] for each in response["outputs"])}


class Server:
    """A context manager. A model that fails to load does not stop it."""

    def __init__(self, repository):
        self.ports = free_ports("http", "grpc")
        self._clients = []
        self._log = repository.with_suffix(".log")
        command = [server_program(), f"--model-repository={repository}", "--allow-metrics=false"]
        command += ["--exit-on-error=false", "--strict-readiness=false"]
        for protocol, port in self.ports.items():
            command += [f"--{protocol}-address={HOST}", f"--{protocol}-port={port}"]
        with open(self._log, "w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def __enter__(self):
        deadline = time.monotonic() + 120
        while not all(map(is_listening, self.ports.values())):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._process.kill()
                raise RuntimeError(f"Triton did not start:\n{self.log}")
            time.sleep(0.05)
        return self

    def __exit__(self, *_):
        # It would wait for their connections.
        for client in self._clients:
            client.raw.close()
        self._process.terminate()
        try:
            assert self._process.wait(30) == 0, self.log
        finally:
            self._process.kill()

    def client(self, protocol):
        self._clients.append(client := Client(protocol, self.ports[protocol]))
        return client

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def process_file(self, name):
        return Path(f"/proc/{self._process.pid}/{name}").read_text()

    def mebibytes(self):
        return int(re.findall(r"VmRSS:\s*(\d+)", self.process_file("status"))[0]) / 1024

    def statistics(self, model):
        return self.client("http").raw.get_inference_statistics(model)["model_stats"][0]
