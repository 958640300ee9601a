from upath import UPath

import seaglass_tasks.runs.storage  # noqa: F401


def test_listings_are_not_remembered_because_workers_add_to_them():
    store = UPath("s3://bucket", endpoint_url="http://127.0.0.1:1", key="key", secret="secret").fs
    store.dircache["bucket"] = []
    assert "bucket" not in store.dircache
