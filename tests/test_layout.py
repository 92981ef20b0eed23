"""Patched code is laid out as a person would leave it."""

from .support import LAUNCHER, SIZED, SMALL


def test_a_removed_last_paragraph_leaves_no_blank_line(project):
    project.write("a.cu", SMALL.replace("    delete", "\n    delete"))
    project.apply()
    assert project.read("a.cu").endswith("    *out = v[in[0]];\n}\n")


def test_a_comment_stays_with_its_statement(project):
    second = "    // the second pass\n    int *w = new int[n];\n    for (int i = 0; i < n; i++) w[i] = v[i];\n"
    project.write("a.cu", SIZED.replace("    *out = v", second + "    *out = w") + LAUNCHER)
    project.apply()
    assert "    }, v);\n    // the second pass\n    int *w" in project.read("a.cu")


def test_launch_bounds_stay_on_one_line(project):
    head = f"__global__ void pick(const int *in, int *out /* {'x' * 55} */"
    project.write("a.cu", SMALL.replace("[4]", "[40]").replace("__global__ void pick(const int *in, int *out", head))
    project.apply()
    assert "__launch_bounds__(1024, 1)\n" in project.read("a.cu")


def test_bytes_of_bool_are_its_count(project):
    project.write("a.cu", SIZED.replace("int *v = new int[n]", "bool *v = (bool *)malloc(n)") + LAUNCHER)
    project.apply()
    assert "take<bool>(n);" in project.read("a.cu")
