import pytest

from distimpute.cluster.capacity import Request, check_fits_here, default_request, widened
from distimpute.cluster.guards import check_outputs_last
from distimpute.cluster.launcher import ray_launcher
from distimpute.errors import UserError
from tests.cluster.servers import free_port

HEAD, CPUS, GPUS = {"memory": 1.0}, {"CPU": 8.0}, {"CPU": 16.0, "GPU": 4.0}


@pytest.mark.parametrize(
    ("workers", "gpu", "nodes", "expected"),
    [
        (None, None, [HEAD, CPUS, CPUS], Request(2, gpus=0, cpus=8)),
        (None, None, [HEAD, CPUS, GPUS], Request(4, gpus=1, cpus=4)),
        (None, False, [HEAD, CPUS, GPUS], Request(2, gpus=0, cpus=8)),
        (1, None, [GPUS], Request(1, gpus=1, cpus=4)),
        (3, None, [CPUS, CPUS], Request(3, gpus=0, cpus=4)),
        (None, True, [HEAD], Request(1, gpus=1, cpus=1)),
    ],
)
def test_workers_default_to_what_the_cluster_has(workers, gpu, nodes, expected):
    free = sum(node.get("CPU", 0) for node in nodes)
    assert widened(default_request(workers, gpu, nodes), nodes, free) == expected


def test_workers_leave_the_cpus_of_other_jobs_alone():
    assert widened(Request(2), [CPUS, CPUS], free_cpus=6).cpus == 3


def test_a_machine_says_what_it_lacks():
    with pytest.raises(
        UserError, match=r"2 workers of 1 CPU and 1 GPU: .* 0 of 0 GPUs.*\n.*--no-gpu"
    ):
        check_fits_here(Request(2, gpus=1), CPUS)


def test_an_output_in_a_jobs_working_directory_is_refused(tmp_path, monkeypatch):
    folder = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_0"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    check_outputs_last([str(tmp_path / "filled.csv"), "s3://bucket/filled.csv"])
    with pytest.raises(UserError, match=r"filled\.csv .* would vanish"):
        check_outputs_last(["filled.csv"])


@pytest.mark.parametrize(
    ("address", "cause"),
    [("127.0.0.1:{port}", "no Ray cluster answers"), ("http://127.0.0.1:{port}", "is a URL")],
)
def test_a_wrong_address_is_explained(address, cause):
    with (
        pytest.raises(UserError, match=cause),
        ray_launcher(address=address.format(port=free_port())),
    ):
        pass
