import json

import pytest

from cuda_refactor.project.errors import UserError
from cuda_refactor.runtime.runner import main as runner
from cuda_refactor.verify.gpu import gpu_name

TILES = """\
static __global__ void flip(float *data) {
    __shared__ float left[32][32];
    __shared__ float right[32][32];
    left[threadIdx.y][threadIdx.x] = right[threadIdx.y][threadIdx.x] = data[threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    data[threadIdx.y * 32 + threadIdx.x] = left[threadIdx.x][threadIdx.y] + right[threadIdx.x][threadIdx.y];
}
static __global__ void pick(int *data) {
    int seen[8];
    for (int i = 0; i < 8; i++) seen[i] = data[i];
    data[8 + threadIdx.x] = seen[data[0] & 7];
}
int main() {
    float *data;
    cudaMalloc(&data, 4096);
    flip<<<1, dim3(32, 32)>>>(data);
    pick<<<1, 64>>>((int *)data);
}
"""
LEFT, RIGHT, SEEN, PRAGMA = "left[32][32 + 1]", "right[32][32 + 1]", "seen_slices", "enable_smem_spilling"
ARRAYS = ("--ignore", "spill-to-shared")
HEAP = """\
static __global__ void pick(int *data, int n) {
    int *v = new int[n];
    for (int i = 0; i < n; i++) v[i] = data[i];
    data[n + threadIdx.x] = v[data[0] % n];
    delete[] v;
}
int main(int count, char **) {
    int *data;
    cudaMalloc(&data, 4096);
    pick<<<1, 64>>>(data, count);
}
"""


def times(text, left=20, right=20, seen=-10):
    """Each change takes this much off its kernel's 100."""
    return {"flip": [100 - left * (LEFT in text) - right * (RIGHT in text)], "pick": [100 - seen * (SEEN in text)]}


def outcomes(done):
    candidates = json.loads(done.stdout)["candidates"]
    return {
        " ".join(each["label"].split("`")[1::2]) or each["label"]: (each["status"], each["reason"])
        for each in candidates
    }


@pytest.fixture
def tiles(project, gpu):
    project.write("a.cu", TILES)
    gpu.times = times
    return gpu


def test_it_prints_the_best_combination_and_says_why_others_went(project, tiles):
    done = tiles.cli("tune")
    assert done.status == 0 and project.read("a.cu") == TILES
    assert [line for line in done.stdout.splitlines() if line.startswith("+ ")] == [
        f"+    __shared__ float {LEFT};",
        f"+    __shared__ float {RIGHT};",
    ]
    rows = [" ".join(line.split()) for line in done.stderr.splitlines()]
    assert "baseline 0.1 32 64 0" in rows
    assert "pad-shared `left` (line 2) + `right` (line 3) 0.06 1.67x 32 64 0 kept: verified: made up" in rows
    assert any("0.91x" in row and "dropped: `pick` takes 1.10 times as long for 1 x 512" in row for row in rows)
    assert "Skipped 2 candidates: ptxas shows no spills." in rows
    assert rows[-1] == "This holds for a test GPU and the inputs of `a.cu`."
    assert any(LEFT in text and SEEN in text for text in tiles.built), "independent kernels share a build"
    assert not any(PRAGMA in text for text in tiles.built)
    assert not any(SEEN in text for text in tiles.verified)
    assert tiles.ran[1] != tiles.ran[2] and tiles.ran.count(TILES) == 11, "the baseline runs between the candidates"


def test_apply_writes_the_winners_of_all_kernels_and_no_wrong_candidate(project, tiles):
    tiles.times = lambda text: times(text, left=40, seen=30)
    tiles.verdict = lambda text: "different" if LEFT in text else "verified"
    done = tiles.cli("tune", "--apply", *ARRAYS)
    text = project.read("a.cu")
    assert (done.status, done.stdout) == (0, "") and RIGHT in text and SEEN in text and LEFT not in text
    assert "dropped: different: made up" in done.stderr


def test_a_candidate_that_does_not_build_spoils_no_other(tiles):
    tiles.builds = lambda text: SEEN not in text
    tiles.times = lambda text: times(text, right=0)
    found = outcomes(tiles.cli("tune", "--format", "json", *ARRAYS))
    assert found["seen"] == ("dropped", "it does not build: error: made up")
    assert found["left"][0] == "kept"
    assert found["left right"] == ("dropped", "another is faster, or as fast and smaller")


def test_no_gain_is_a_result(tiles):
    tiles.times = lambda text: {"flip": times(text, left=4, right=-10)["flip"]}
    done = tiles.cli("tune", "--format", "json", *ARRAYS)
    assert (done.status, json.loads(done.stdout)["diff"], tiles.verified) == (0, "", [])
    assert "No gain: no candidate beats the original and is verified." in done.stderr
    assert outcomes(done)["left"] == ("dropped", "it gains less than 5%")
    assert outcomes(done)["left right"] == ("skipped", "one of its parts was ruled out, wrong or slower")
    assert outcomes(done)["seen"] == ("skipped", "the run never launches `pick`")


def test_a_gain_that_cannot_be_verified_is_not_called_no_gain(tiles):
    tiles.verdict = lambda text: "inconclusive"
    done = tiles.cli("tune", "--select", "pad-shared")
    assert (done.status, done.stdout) == (3, "") and "No gain" not in done.stderr


def test_ptxas_rules_candidates_out_before_they_run(tiles):
    def ptxas(text, kernel):
        figures = {"stack": 0} if kernel == "pick" else {"spills": 8}
        return figures | {"registers": 200 if LEFT in text else 32}

    tiles.ptxas = ptxas
    found = outcomes(tiles.cli("tune", "--format", "json"))
    assert found["seen"] == ("skipped", "ptxas shows no local memory")
    assert found["left"] == ("dropped", "`flip` would need 200 registers, too many for 512 threads")
    assert found["flip"] == ("dropped", "ptxas moved no spills to shared memory")
    assert not any(LEFT in text or PRAGMA in text for text in tiles.ran)


def test_the_pragma_can_win(tiles):
    tiles.ptxas = lambda text, kernel: {"spills": 8, "shared": 64 * (PRAGMA in text)}
    tiles.times = lambda text: {"flip": [50 if PRAGMA in text else 100]}
    assert tiles.cli("tune", "--select", "spill-to-shared").stdout.count(PRAGMA) == 1


@pytest.mark.parametrize("ending", ["interrupted", "budget"])
def test_a_search_that_is_cut_short_leaves_the_best_so_far(project, tiles, ending):
    def until_the_combination(text):
        if LEFT in text and RIGHT in text:
            if ending == "interrupted":
                raise KeyboardInterrupt
            tiles.machine.cancel.set()
        return times(text, left=30)

    tiles.times = until_the_combination
    done = tiles.cli("tune", "--apply", "--format", "json", "--select", "pad-shared")
    assert json.loads(done.stdout)["ending"] == ending and LEFT in json.loads(done.stdout)["diff"]
    assert [status for status, _ in outcomes(done).values()] == ["kept", "dropped", "unfinished"]
    is_untouched = project.read("a.cu") == TILES
    assert (done.status, is_untouched) == ((130, True) if ending == "interrupted" else (0, False))


def test_the_budget_ends_the_search(tiles):
    tiles.times = lambda text: tiles.machine.cancel.wait(60) and times(text)
    done = tiles.cli("tune", "--budget", "0.01", "--select", "pad-shared")
    assert (done.status, done.stdout) == (3, "") and "The budget ran out" in done.stderr


def test_each_form_of_storage_competes_with_the_default_patch(project, gpu):
    project.write("a.cu", HEAP)
    gpu.times = lambda text: {"pick": [900 if "new int" in text else 50 if "NoStack" in text else 100]}
    done = gpu.cli("tune", "--format", "json", *ARRAYS)
    forms = {label.removeprefix("heap buffers in "): status for label, (status, _) in outcomes(done).items()}
    assert forms.pop("a workspace") == "kept"
    assert {"interleaved shared memory", "the stack"} <= forms.keys() and set(forms.values()) == {"dropped"}
    assert not any("new int" in text for text in gpu.ran)
    assert "cuda_refactor::NoStack" in json.loads(done.stdout)["diff"].partition("--- /dev/null")[0]


def test_a_bundle_runs_elsewhere_and_counts_only_for_its_sources(project, tiles, tmp_path_factory, monkeypatch):
    folder, options = tmp_path_factory.mktemp("bundle"), ("--select", "pad-shared")
    assert tiles.cli("tune", "--bundle", str(folder), *options).status == 0 and not tiles.built
    with pytest.raises(UserError, match="in the bundle first"):
        tiles.cli("tune", "--results", str(folder), *options)
    monkeypatch.setattr(runner, "__file__", str(folder / "runner/main.py"))
    monkeypatch.setattr(runner, "_find_nvcc", lambda: ["true"])
    assert runner.main([]) == 0
    assert RIGHT in tiles.cli("tune", "--results", str(folder), *options).stdout
    with pytest.raises(UserError, match="other candidates"):
        tiles.cli("tune", "--results", str(folder), "--select", "local-to-shared")
    project.write("a.cu", TILES + "// Edited.\n")
    with pytest.raises(UserError, match="is not as it was"):
        tiles.cli("tune", "--results", str(folder), *options)


def test_migrate_puts_it_in_the_patches_and_the_report(project, tiles):
    assert tiles.cli("migrate", "-o", "out", "--tune", "--select", "pad-shared").status == 0
    [patch] = (project.folder / "out").glob("*.patch")
    assert LEFT in patch.read_text() and RIGHT in patch.read_text()
    assert json.loads(project.read("out/report.json"))["tuning"]["gpu"] == "a test GPU"
    chart = project.read("out/report.html").partition('<h2 id="tuning">')[2].partition("</section>")[0]
    assert [part.partition("%")[0] for part in chart.split("width: ")[1:]] == ["100.0", "80.0", "80.0", "60.0"]


def test_kernels_without_a_program_are_not_timed_on_generated_inputs(project, gpu):
    project.write("a.cu", TILES.replace("int main", "void run"))
    done = gpu.cli("tune", "--select", "pad-shared")
    assert (done.status, gpu.built) == (3, []) and "give --build and --run" in done.stderr


@pytest.mark.skipif(bool(gpu_name()), reason="this machine has a GPU")
def test_without_a_gpu_it_points_to_bundles(project):
    project.write("a.cu", TILES)
    done = project.cli("tune")
    assert (done.returncode, done.stdout) == (3, b"") and b"--bundle" in done.stderr


def test_generated_inputs_are_not_offered(project):
    assert b"--driver" in project.cli("verify", "--help").stdout
    offered = project.cli("tune", "--help").stdout
    assert b"--rtol" in offered
    assert b"--driver" not in offered
