from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.program import templates
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.tree import Tree

KERNEL = """\
template <typename T> static __global__ void pick(T *data) {
    T seen[8];
    for (int i = 0; i < 8; i++) seen[i] = data[i];
    data[8] = seen[threadIdx.x];
}
template <typename T> void step4(T *data) { pick<T><<<1, 8>>>(data); }
"""


def test_templates_that_dispatch_to_each_other_are_not_followed_path_by_path(project, monkeypatch):
    steps = (f"template <typename T> void step{n}(T *p) {{ {f'step{n + 1}<T>(p); ' * 3}}}\n" for n in range(3, -1, -1))
    path = project.write("a.cu", KERNEL + "".join(steps) + "int main() { step0<float>(0); }\n")
    asked, usual = [], templates._instances
    monkeypatch.setattr(templates, "_instances", lambda *arguments: asked.append(arguments) or usual(*arguments))
    analyser = Analyser(Tree((project.folder,)), Settings(), project.folder)
    kernel = analyser.unit(str(path)).functions[0]
    found = templates.instances(analyser.program, kernel)
    assert len(asked) == 7 and [each["T"].canonical for each in found] == ["float"]
