from benchmarks.systems.system import PEER_PYTHON, System


class PythonPeer(System):
    """Runs from the peers' own environment."""

    package: str

    def version(self):
        code = f"from importlib.metadata import version; print(version({self.package!r}))"
        return self.run(PEER_PYTHON, "-c", code).strip()
