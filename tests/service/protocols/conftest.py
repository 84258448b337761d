import os
from contextlib import closing
from functools import partial

import pytest

from tests.service.protocols.clients import INSTALL_COMMAND, NODE_MODULES, Mbpoll, NodeOpcUa


@pytest.fixture(scope="session")
def mbpoll(program):
    """A factory that takes a port."""
    return partial(Mbpoll, program("mbpoll"))


@pytest.fixture(scope="session")
def require_node_module():
    def require_node_module(name):
        if not (NODE_MODULES / name).is_dir():
            fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
            fail_or_skip(f"{name} is not installed. Run: {INSTALL_COMMAND} {name}")

    return require_node_module


@pytest.fixture(scope="session")
def _node_opcua(program, require_node_module, tmp_path_factory):
    require_node_module("node-opcua-client")
    with closing(NodeOpcUa(program("node"), tmp_path_factory.mktemp("node-opcua"))) as client:
        yield client


@pytest.fixture
def node_opcua(_node_opcua):
    yield _node_opcua
    _node_opcua.disconnect()
