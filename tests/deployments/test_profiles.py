import subprocess
import tomllib
from pathlib import Path

import pytest
from distributed import LocalCluster

from seaglass.errors import InputError
from seaglass_flows.dask.cluster import Profile, connecting, find_profile

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"


def certificates(folder):
    subprocess.run([DEPLOYMENTS / "make-certificates.sh", folder], check=True)
    return {f"tls_{name}": folder / f"{name}.pem" for name in ("ca", "cert", "key")}


@pytest.fixture
def profiles(tmp_path, monkeypatch):
    """The profiles' file, in a home folder that has the example's certificates."""
    (tmp_path / ".seaglass").mkdir()
    certificates(tmp_path / ".seaglass" / "tls")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SEAGLASS_CLUSTERS", str(tmp_path / "clusters.toml"))
    return tmp_path / "clusters.toml"


def test_the_example_profiles_are_valid(profiles):
    profiles.write_text(example := (DEPLOYMENTS / "clusters.toml").read_text())
    assert [find_profile(name).kind for name in tomllib.loads(example)] == [
        "local",
        "existing",
        "slurm",
        "existing",
    ]
    assert find_profile("lab").security.require_encryption


FILES = [f'tls_{name} = "~/.seaglass/tls/{name}.pem"' for name in ("ca", "cert", "key")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['kind = "existing"'], "needs an `address`"),
        (['kind = "local"', 'address = "tcp://127.0.0.1:1"'], "no other kind"),
        (['kind = "local"', "options = {cores = 1}"], "Only the kind `slurm`"),
        (['kind = "slurm"', *FILES[1:]], "together"),
        (['kind = "slurm"', *FILES[:2], 'tls_key = "absent.pem"'], "tls_key: Path does not"),
        (['kind = "existing"', 'address = "tcp://127.0.0.1:1"', *FILES], "starts with tls://"),
        (['kind = "local"', *FILES], "starts with tls://"),
    ],
)
def test_a_profile_that_would_ignore_a_line_is_refused(profiles, lines, message):
    profiles.write_text("\n".join(["[mine]", *lines]))
    with pytest.raises(InputError, match=message):
        find_profile("mine")


def test_only_the_clusters_own_certificate_opens_it(tmp_path):
    ours, theirs = certificates(tmp_path / "ours"), certificates(tmp_path / "theirs")
    with LocalCluster(
        n_workers=1,
        processes=False,
        host="127.0.0.1",
        protocol="tls://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        security=Profile(kind="slurm", **ours).security,
    ) as cluster:
        existing = {"kind": "existing", "address": cluster.scheduler_address}
        with connecting(Profile(**existing, **ours), None, 1) as client:
            assert client().submit(abs, -3).result() == 3
        stranger = Profile(**existing, **theirs | {"tls_ca": ours["tls_ca"]})
        with pytest.raises(InputError, match="TLS files"), connecting(stranger, None, 1) as client:
            client()


def test_slurm_is_refused_where_there_is_none(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with (
        pytest.raises(InputError, match="no sbatch"),
        connecting(Profile(kind="slurm"), 1, 1) as client,
    ):
        client()
