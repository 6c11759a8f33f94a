from tests.effects.bench import bench, machine  # noqa: F401
