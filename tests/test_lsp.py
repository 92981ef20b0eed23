"""The language server as a client sees it. Most tests share one server, each in a workspace folder of its own."""

import asyncio
import contextlib
import json
import shutil
import signal

import psutil
import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcRequestCancelled

from cuda_refactor.lsp.actions import FIX_ALL, VERIFY

from .editor import Editor, contents
from .support import LAUNCHER, SIZED, SMALL, Project

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROTOTYPE = "__global__ void pick(const int *in, int *out, int n);\n"
RACY = "__global__ void tally(const int *in, int *count) {\n    if (in[threadIdx.x]) *count += 1;\n}\n"
ESCAPING = "__global__ void keep(int **out) {\n    int *v = new int[4];\n    *out = v;\n}\n"
BY_MACRO = SMALL.replace("new int[4]", "new int[SIZE]")
LOCAL, SLICE = ("local-array", "safe"), ("shared-slice", "safe")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_editor():
    async with Editor.running() as editor:
        yield editor


@pytest_asyncio.fixture(loop_scope="module")
async def editor(shared_editor, project):
    shared_editor.change_folders(added=[project.folder])
    shared_editor.client.messages.clear()
    yield shared_editor
    for uri in list(shared_editor.versions):
        shared_editor.close(uri)
    shared_editor.texts.clear()
    shared_editor.change_folders(removed=[project.folder])
    assert not [message for message in shared_editor.client.messages if "Error in server" in message.message]


@pytest.fixture
def applied(project, tmp_path_factory):
    """What `apply` makes of a copy of the project as it is now."""

    def run(*paths, **settings):
        copy = Project(tmp_path_factory.mktemp("copy").resolve())
        shutil.copytree(project.folder, copy.folder, dirs_exist_ok=True)
        assert copy.apply(*paths, **settings).changes
        return contents(copy.folder)

    return run


def two_files(project):
    project.write("main.cu", PROTOTYPE + LAUNCHER)
    return project.write("pick.cu", SIZED)


async def test_diagnostics_follow_the_unsaved_buffer(editor, project):
    uri = editor.open(project.write("a.cu", "int unrelated;\n"), SMALL)
    await editor.sees(uri, [LOCAL])
    (diagnostic,) = editor.client.diagnostics[uri]
    assert (editor.text_at(uri, diagnostic.range), diagnostic.source) == ("new int[4]", "cuda-refactor")
    editor.rewrite(uri, "int unrelated;\n")
    await editor.sees(uri, [])
    editor.rewrite(uri, RACY)
    await editor.sees(uri, [("racy-counter", "review")])
    editor.close(uri)
    await editor.sees(uri, [])


async def test_a_declined_site_is_a_hint_that_points_at_the_obstacle(editor, project):
    uri = editor.open(project.write("a.cu", ESCAPING))
    (diagnostic,) = await editor.settled(uri)
    assert diagnostic.severity == types.DiagnosticSeverity.Hint
    (related,) = diagnostic.related_information
    assert (related.location.uri, related.location.range.start.line) == (uri, 2)
    assert [action.title for action in await editor.actions(uri, "new")] == [f"Ignore {diagnostic.code} here"]


async def test_hover_explains_the_rule(editor, project):
    uri = editor.open(project.write("a.cu", SMALL))
    await editor.settled(uri)

    async def hover(words):
        params = types.HoverParams(types.TextDocumentIdentifier(uri), editor.range_of(uri, words).start)
        return await editor.client.text_document_hover_async(params)

    assert (await hover("int[4]")).contents.value.endswith(project.cli("explain", "local-array").stdout.decode())
    assert await hover("for") is None


async def test_headers_count_whether_open_or_not(editor, project):
    header = project.write("pick.cuh", BY_MACRO)
    size = project.write("size.h", "#define SIZE 4\n")
    uri = editor.open(project.write("a.cu", '#include "size.h"\n#include "pick.cuh"\n'))
    await editor.sees(header.as_uri(), [LOCAL])
    editor.close(uri)
    await editor.sees(header.as_uri(), [])
    assert await editor.outcomes(editor.open(header)) == [LOCAL]
    editor.open(size, "#define SIZE 4000\n")
    assert await editor.outcomes(header.as_uri()) != [LOCAL]
    editor.close(size.as_uri())
    await editor.sees(header.as_uri(), [LOCAL])


async def test_a_fix_reaches_other_files_and_adds_the_header(editor, project, applied):
    uri = editor.open(two_files(project))
    expected = applied("pick.cu")
    action = await editor.action(uri, "new", "Fix")
    assert action.is_preferred and action.edit is None
    await editor.apply(action)
    editor.save()
    assert contents(project.folder) == expected and "cuda_refactor.cuh" in expected
    await editor.sees(uri, [])


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
async def test_files_as_people_save_them(editor, project, applied, codec):
    launcher = PROTOTYPE + LAUNCHER.replace("pick<<<", "/* é€ */ pick<<<").rstrip()
    project.write("a b/máin%41.cu", launcher.replace("\n", "\r\n").encode(codec))
    kernel = "\f/* \u2028 */\n" + SIZED.replace("int *v", "/* é😀 */ int *v")
    uri = editor.open(project.write("a b/pï#k?.cu", kernel.replace("\n", "\r\n")))
    expected = applied("a b/pï#k?.cu")
    editor.replace(uri, "new int[n]", "nothing")
    editor.replace(uri, "nothing", "new int[n]")
    (diagnostic,) = await editor.settled(uri)
    assert editor.text_at(uri, diagnostic.range) == "new int[n]"
    await editor.apply(await editor.action(uri, "new", "Fix"))
    editor.save()
    assert contents(project.folder) == expected


async def test_a_quick_fix_makes_only_its_own_change(editor, project):
    uri = editor.open(project.write("a.cu", SMALL + SMALL.replace("pick", "other")))
    await editor.apply(await editor.action(uri, "new", "Fix"))
    assert editor.texts[uri].count("new int[4]") == 1 and editor.texts[uri].endswith(SMALL.replace("pick", "other"))


async def test_a_kernels_buffers_can_be_fixed_together(editor, project, applied):
    second = "    int *w = new int[n];\n    w[0] = 1;\n    out[1] = w[0];\n    delete[] w;\n}\n"
    uri = editor.open(project.write("a.cu", SIZED.removesuffix("}\n") + second + LAUNCHER))
    expected = applied()
    await editor.apply(await editor.action(uri, "new", "Fix all 2 findings in `pick`"))
    editor.save()
    assert contents(project.folder) == expected


async def test_review_fixes_are_marked_and_never_preferred(editor, project, applied):
    uri = editor.open(project.write("a.cu", RACY))
    expected = applied(unsafe=True)
    action = await editor.action(uri, "+=", "Needs review")
    assert not any(each.is_preferred for each in await editor.actions(uri, "+=", ["quickfix"]))
    assert await editor.actions(uri, only=[FIX_ALL]) == []
    await editor.apply(action)
    editor.save()
    assert contents(project.folder) == expected


async def test_fix_all_leaves_review_fixes_whatever_the_configuration_says(editor, project, applied):
    project.write("cuda-refactor.toml", "unsafe = true\n")
    uri = editor.open(project.write("a.cu", RACY + SMALL.replace("pick", "small") + SIZED + LAUNCHER))
    expected = applied("a.cu")
    (action,) = await editor.actions(uri, only=["source.fixAll"])
    assert action.kind == FIX_ALL
    await editor.apply(action)
    editor.save()
    assert contents(project.folder) == expected
    assert await editor.outcomes(uri) == [("racy-counter", "review")]


@pytest.mark.parametrize("code", [SMALL, SIZED + LAUNCHER, ESCAPING])
async def test_ignore_here_silences_the_site_for_every_rule(editor, project, code):
    uri = editor.open(project.write("a.cu", code))
    await editor.apply(await editor.action(uri, "new", "Ignore"))
    assert "{\n    // cuda-refactor: ignore[" in editor.texts[uri]
    assert await editor.settled(uri) == []


async def test_an_action_from_before_an_edit_is_refused(editor, project):
    uri = editor.open(project.write("a.cu", SMALL))
    action = await editor.action(uri, "new", "Fix")
    editor.replace(uri, "*out", "out[0]")
    with pytest.raises(JsonRpcException, match="has changed"):
        await editor.apply(action)
    editor.close(uri)
    editor.open(uri, "\n" + SMALL)  # its version is 1 again
    with pytest.raises(JsonRpcException, match="has changed"):
        await editor.apply(action)


@pytest.mark.parametrize("is_open", [True, False])
async def test_an_edit_is_made_for_the_other_file_as_it_is_now(editor, project, applied, is_open):
    uri = editor.open(two_files(project))
    action = await editor.action(uri, "new", "Fix")
    await editor.client.code_action_resolve_async(action)
    moved = "// moved\n\n" + PROTOTYPE + LAUNCHER + LAUNCHER.replace("run", "again")
    if is_open:
        editor.rewrite(editor.open(project.folder / "main.cu"), moved)
        editor.save()
    else:
        project.write("main.cu", moved)
    expected = applied("pick.cu")
    await editor.apply(action)
    editor.save()
    assert contents(project.folder) == expected


async def test_a_safe_fix_that_has_lost_its_proof_is_refused(editor, project):
    uri = editor.open(two_files(project))
    action = await editor.action(uri, "new", "Fix")
    (project.folder / "main.cu").unlink()
    with pytest.raises(JsonRpcException, match="no longer applies"):
        await editor.apply(action)
    await editor.sees(uri, [("shared-slice", "review")])


async def test_the_configuration_is_followed_as_it_comes_breaks_and_goes(editor, project):
    uri = editor.open(project.write("src/a.cu", SMALL))
    await editor.sees(uri, [LOCAL])
    config = project.write("cuda-refactor.toml", 'select = ["racy-counter"]\n')
    await editor.sees(uri, [])
    config.write_text("select = [")
    (problem,) = await editor.settled(uri)
    assert "cuda-refactor.toml" in problem.message and await editor.actions(uri, "new") == []
    config.write_text('exclude = ["src/"]\n')
    assert await editor.outcomes(uri) == []
    config.unlink()
    assert await editor.outcomes(uri) == [LOCAL]


async def test_the_compilation_database_is_found_and_reloaded(editor, project):
    def build_with(flags):
        entry = {"directory": str(project.folder), "file": "src/a.cu", "command": f"nvcc {flags} -c src/a.cu"}
        return project.write("build/compile_commands.json", json.dumps([entry]))

    uri = editor.open(project.write("src/a.cu", f"#ifdef WANTED\n{SMALL}#endif\n"))
    assert await editor.outcomes(uri) == []
    event = types.FileEvent(build_with("-DWANTED").as_uri(), types.FileChangeType.Created)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    await editor.sees(uri, [LOCAL])
    build_with("-DOTHER")
    assert await editor.outcomes(uri) == []


async def test_a_missing_header_is_reported_until_it_appears(editor, project):
    uri = editor.open(project.write("a.cu", '#include "size.h"\n' + SMALL))
    assert "'size.h' file not found" in (await editor.settled(uri))[0].message
    project.write("size.h", "\n")
    assert await editor.outcomes(uri) == [LOCAL]


async def test_a_misspelt_annotation_is_reported_where_it_stands(editor, project):
    uri = editor.open(project.write("a.cu", "int x;\nint y; // cuda-refactor: asume\n"))
    (problem,) = await editor.settled(uri)
    assert editor.text_at(uri, problem.range) == "// cuda-refactor: asume"


async def test_a_closed_buffer_gives_way_to_the_disk(editor, project):
    uri, main = editor.open(project.write("pick.cu", SIZED)), project.folder / "main.cu"
    for on_disk, status in [(None, "review"), ("int x;\n", "review"), (PROTOTYPE + LAUNCHER, "safe")]:
        if on_disk:
            main.write_text(on_disk)
        editor.open(main, "\n" + PROTOTYPE + LAUNCHER)
        assert await editor.outcomes(uri) == [SLICE]
        editor.close(main.as_uri())
        assert await editor.outcomes(uri) == [("shared-slice", status)]


async def test_a_path_that_cannot_be_looked_at_names_the_cause(editor, project):
    (problem,) = await editor.settled(editor.open(project.folder / ("y" * 300) / "a.cu", SMALL))
    assert "too long" in problem.message and "internal" not in problem.message


async def test_typing_a_kernel_in_bursts(editor, project):
    uri = editor.open(project.folder / "not yet" / "saved.cu", "")
    for length in range(0, len(SMALL), 3):
        editor.rewrite(uri, SMALL[:length])
        if length % 15 == 0:
            assert "problem" not in await editor.outcomes(uri)
    editor.rewrite(uri, SMALL + "\0")
    await editor.settled(uri)
    editor.rewrite(uri, SMALL)
    await editor.sees(uri, [LOCAL])


async def test_buffers_that_are_no_files_are_left_alone(editor, project):
    for uri in ("untitled:Untitled-1", f"git:{project.folder}/a.cu?ref=HEAD", "file:", "file:///a%00.cu", "file://["):
        assert await editor.actions(editor.open(uri, SMALL), "new") == []
        editor.replace(uri, "4", "5")
    assert await editor.outcomes(editor.open(project.write("a.cu", SMALL))) == [LOCAL]


async def test_another_projects_buffer_is_not_part_of_this_one(editor, project, tmp_path_factory):
    editor.open(tmp_path_factory.mktemp("elsewhere") / "main.cu", PROTOTYPE + LAUNCHER)
    assert await editor.outcomes(editor.open(project.write("pick.cu", SIZED))) == [("shared-slice", "review")]


async def test_an_unsaved_header_outside_the_workspace_counts(editor, project, tmp_path_factory):
    outside = Project(tmp_path_factory.mktemp("include").resolve())
    project.write("cuda-refactor.toml", f'include-dirs = ["{outside.folder}"]\n')
    editor.open(outside.write("size.h", "#define SIZE 4000\n"), "// unsaved\n#define SIZE 4\n")
    assert await editor.outcomes(editor.open(project.write("a.cu", "#include <size.h>\n" + BY_MACRO))) == [LOCAL]
    editor.close((outside.folder / "size.h").as_uri())
    await editor.sees((project.folder / "a.cu").as_uri(), [("shared-slice", "review")])
    outside.write("size.h", "#define SIZE 8\n")
    await editor.sees((project.folder / "a.cu").as_uri(), [LOCAL])


async def test_edits_keep_the_clients_way_through_a_link(editor, project, tmp_path_factory):
    two_files(project)
    link = tmp_path_factory.mktemp("links") / "project"
    link.symlink_to(project.folder)
    editor.change_folders(added=[link], removed=[project.folder])
    await editor.apply(await editor.action(editor.open(link / "pick.cu"), "new", "Fix"))
    assert set(editor.texts) == {(link / name).as_uri() for name in ("pick.cu", "main.cu", "cuda_refactor.cuh")}


async def test_a_crash_of_the_worker_costs_no_answer(editor, project):
    uri = editor.open(project.write("a.cu", SMALL))
    action = await editor.action(uri, "new", "Fix")
    (worker,) = editor.process.children()
    assert any("libclang" in part.path for part in worker.memory_maps())
    assert not any("libclang" in part.path for part in editor.process.memory_maps())
    worker.send_signal(signal.SIGKILL)
    await editor.apply(action)
    assert "new" not in editor.texts[uri]


async def test_text_that_crashes_libclang_leaves_no_stale_fix(editor, project):
    other, uri = editor.open(project.write("b.cu", RACY)), editor.open(project.write("a.cu", SMALL))
    await editor.settled(other)
    await editor.sees(uri, [LOCAL])
    editor.rewrite(uri, SMALL + "int deep = " + "-(" * 1000 + "!" * 200_000 + "1" + ")" * 1000 + ";\n")
    assert await editor.outcomes(uri) == ["problem"]
    assert await editor.actions(uri, "new") == []
    await editor.settled(other)
    workers = editor.process.children()
    editor.replace(other, "+= 1", "+= 2")
    assert await editor.outcomes(other) and await editor.outcomes(uri) == ["problem"]
    assert editor.process.children() == workers
    editor.rewrite(uri, SMALL)
    await editor.sees(uri, [LOCAL])


async def test_a_busy_worker_blocks_neither_answers_nor_cancelling(editor, project):
    uri = editor.open(project.write("a.cu", SMALL))
    await editor.settled(uri)
    (worker,) = editor.process.children()
    worker.suspend()
    try:
        editor.replace(uri, "__global__", "\n__global__")
        context = types.CodeActionContext([], [FIX_ALL])
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), editor.range_of(uri, "new"), context)
        request = editor.client.protocol.send_request_async(types.TEXT_DOCUMENT_CODE_ACTION, params, msg_id="slow")
        waiting = asyncio.ensure_future(request)
        assert await editor.actions(uri, "new") == []
        editor.client.cancel_request(types.CancelParams("slow"))
        with pytest.raises(JsonRpcRequestCancelled):
            await waiting
    finally:
        worker.resume()
    assert (await editor.settled(uri))[0].range.start.line == 2


@pytest.mark.nvcc
async def test_verify_runs_on_request_with_progress(editor, project):
    main = "int main() {\n    int *data;\n    cudaMalloc(&data, 64);\n    cudaMemset(data, 0, 64);\n"
    code = SMALL + main + "    pick<<<1, 1>>>(data, data + 8);\n    return cudaDeviceSynchronize();\n}\n"
    uri = editor.open(project.write("a.cu", ""), code)
    action = await editor.action(uri, "new", "Verify")
    assert not editor.client.progress_reports and len(editor.process.children()) == 1
    answer = await editor.execute(action)
    (program,) = answer["programs"]
    assert program["verdict"] == "verified" or "both versions build, but there is no GPU" in program["cause"]
    assert f"a.cu: {answer['verdict']}" in editor.client.messages[-1].message
    kinds = [report.kind for report in editor.client.progress_reports.popitem()[1]]
    assert kinds[:2] == ["begin", "report"] and kinds[-1] == "end"
    assert contents(project.folder) == {"a.cu": b""}


async def test_verify_can_be_cancelled(editor, project):
    action = await editor.action(editor.open(project.write("a.cu", SMALL)), "new", "Verify")
    reports = editor.client.progress_reports["mine"] = []
    running = asyncio.ensure_future(editor.execute(action, token="mine"))
    while not reports and not running.done():
        await asyncio.sleep(0.01)
    editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams("mine"))
    with pytest.raises(JsonRpcRequestCancelled):
        await running
    assert editor.client.progress_reports.pop("mine")[-1].kind == "end" and len(editor.process.children()) == 1


async def test_commands_refuse_what_was_not_offered(editor):
    for name, arguments in [(VERIFY, None), (VERIFY, [7]), (VERIFY, [{"uri": 7}]), ("other", [])]:
        with pytest.raises(JsonRpcInvalidParams):
            await editor.execute(types.Command("", name, arguments=arguments))


@pytest.mark.parametrize("client", ["bare", "emacs", "neovim"])
async def test_other_clients_get_the_same_text(project, applied, client):
    project.write("main.cu", PROTOTYPE + LAUNCHER.replace("pick<<<", "/* é😀 */ pick<<<"))
    file = project.write("pick.cu", SIZED.replace("int *v", "/* é😀 */ int *v"))
    expected = applied("pick.cu")
    async with Editor.running(types.ClientCapabilities() if client == "bare" else client) as editor:
        assert editor.encoding == {"bare": "utf-16", "emacs": "utf-32", "neovim": "utf-8"}[client]
        uri = editor.open(file)
        action = await editor.action(uri, "new", "Fix")
        assert editor.text_at(uri, action.diagnostics[0].range) == "new int[n]"
        assert (action.edit is None) == (client == "neovim")
        assert len(contents(project.folder)) == 2
        await editor.apply(action)
        assert await editor.settled(uri) == []
        editor.save()
        workers = editor.process.children()
    assert contents(project.folder) == expected
    assert workers and not any(worker.is_running() for worker in workers)


async def test_eglot_gets_no_carriage_returns_for_a_file_that_it_has_yet_to_load(project):
    file = two_files(project)
    main = project.write("main.cu", project.read("main.cu").replace("\n", "\r\n"))
    async with Editor.running("emacs", name="Eglot") as editor:
        action = await editor.action(editor.open(file), "new", "Fix")
    (change,) = [change for change in action.edit.document_changes if change.text_document.uri == main.as_uri()]
    assert change.edits[0].new_text == '#include "cuda_refactor.cuh"\n\n'


async def test_no_process_outlives_an_editor_that_dies(project):
    async with Editor.running(ends_politely=False) as editor:
        await editor.settled(editor.open(project.write("a.cu", SMALL)))
        (worker,) = editor.process.children()
        editor.client._server.stdin.close()
        await asyncio.wait_for(editor.client._server.wait(), 30)
    async with asyncio.timeout(30):
        with contextlib.suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.02)
