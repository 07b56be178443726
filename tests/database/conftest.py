from tests.cluster.conftest import make_cluster  # noqa: F401
