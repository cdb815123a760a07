"""One package per cloud, behind the protocol in `protocol.py` and the lazy registry in `registry.py`."""
