"""The port that is chosen for the embedded Temporal."""

import socket

from trueup.local.temporal import free_port


def test_a_chosen_port_is_given_to_nobody_else_and_can_still_be_listened_on():
    chosen = {free_port() for _ in range(20)}

    for _ in range(5000):
        with socket.socket() as other:
            other.bind(("127.0.0.1", 0))
            assert other.getsockname()[1] not in chosen
    for port in chosen:
        socket.create_server(("127.0.0.1", port)).close()
