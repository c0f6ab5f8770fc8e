"""A library's repository for tests, and the files of one with a C extension."""

import json
import subprocess
import textwrap

from support import Workspace

SETUP = """
    import numpy
    from setuptools import Extension, setup

    assert numpy.__version__ == "1.26.4"
    setup(name="c-relu", version="1", ext_modules=[Extension("crelu", ["crelu.c"], [numpy.get_include()])])
"""
C_SOURCE = """
    #include <numpy/arrayobject.h>
    #include <unistd.h>

    static PyObject *relu(PyObject *self, PyObject *x) {
        PyArrayObject *y = (PyArrayObject *)PyArray_NewCopy((PyArrayObject *)x, NPY_CORDER);
        float *values = PyArray_DATA(y);
        for (npy_intp i = 0, size = PyArray_SIZE(y); i < size; i++) values[i] = values[i] > 0 ? values[i] : 0;
        /* more */
        return (PyObject *)y;
    }
    static PyMethodDef methods[] = {{"relu", relu, METH_O}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "crelu", NULL, -1, methods};
    PyMODINIT_FUNC PyInit_crelu(void) { import_array(); return PyModule_Create(&module); }
"""
C_KERNELS = """
    from crelu import relu

    from ._harness import SMOKE, Case
    from .activation import Relu


    class InC(Relu):
        cases = [Case((64, 256), tier=SMOKE)]
        numpy = lambda numpy, x: relu(x)
"""
FORWARD = ("--pass", "forward", "--metric", "time", "--device", "cpu", "--factor", "1.5")


class Library(Workspace):
    """A library's repository, and the project that `init` makes for it."""

    def __init__(self, root):
        self.repo, self.folder = root / "the library", root
        self.repo.mkdir()
        self.git("init", "-q")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-C", self.repo, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, tag, files):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(exist_ok=True)
            (self.repo / name).write_text(textwrap.dedent(text))
        self.git("add", ".")
        self.git("commit", "-qm", tag)
        self.git("tag", tag)

    def init(self, env_dir, *options):
        self.output = self.run("opwatch", "init", "speed", "--repo", self.repo, *options)
        self.folder /= "speed"
        self.config = json.loads((self.folder / "asv.conf.json").read_text())
        self.configure(env_dir=env_dir)
