"""A small library in C and C++, and ten edits that each make one of its calls about 10% slower."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Plant:
    file: str
    old: str
    new: str
    # A part of the name of the compiled function that gains the time.
    guilty: str


# Every call makes 100 steps: 70 in shared functions, and 30 in its own, which a plant makes 40.
FILES = {
    "steps.h": """\
#define KEEP __attribute__((noipa))
static inline double walk(double x, int steps) {
    for (int i = 0; i < 1000 * steps; i++) x = x * 0.999 + 1;
    return x;
}
static inline double smooth(double x) { return walk(x, 30); }
""",
    "plain.c": """\
#include <pthread.h>
#include "steps.h"
KEEP static double load(double x) { return walk(x, 25); }
KEEP static double check(double x) { return walk(x, 20); }
KEEP static double scale(double x) { return walk(x, 15); }
KEEP static double store(double x) { return walk(x, 10); }
KEEP double shared(double x) { return store(scale(check(load(x)))) + 1; }

KEEP static double tidy(double x) { return walk(x, 30); }
double static_helper(double x) { return shared(tidy(x)); }

KEEP static double filter(double x) { return smooth(x); }
double inlined_header(double x) { return shared(filter(x)); }

static const int ROUNDS[] = {3, 30, 7, 9};
KEEP static double iterate(double x, int kind) { return walk(x, ROUNDS[kind]); }
double constant_table(double x) { return shared(iterate(x, 1)); }

KEEP double quick_kernel(double x) { return walk(x, 30); }
KEEP double generic_kernel(double x) { return walk(x, 40); }
static double (*const KERNELS[])(double) = {generic_kernel, quick_kernel, quick_kernel};
KEEP static double choose(double x, int kind) { return KERNELS[kind](x); }
double dispatch(double x) { return shared(choose(x, 1)); }

KEEP static void *grind(void *x) { *(double *)x = walk(*(double *)x, 30); return 0; }
double worker_thread(double x) {
    pthread_t thread;
    pthread_create(&thread, 0, grind, &x);
    pthread_join(thread, 0);
    return shared(x);
}

KEEP static double converge(double x) {
    for (double error = 0; error < 30000.5; error += 1) x = x * 0.999 + 1;
    return x;
}
double float_literal(double x) { return shared(converge(x)); }

KEEP double untouched(double x) { return shared(walk(x, 30)); }
""",
    "shapes.hpp": """\
#include "steps.h"
struct Shape { virtual double area(double x) const = 0; };
struct Grid { int side() const { return 30; } };
""",
    "classes.cpp": """\
#include <thread>
#include "shapes.hpp"
extern "C" double shared(double);
namespace kernels {
template <typename T> KEEP T reduce(T x) { return walk(x, 30); }
struct Circle : Shape { KEEP double area(double x) const override { return walk(x, 30); } };
KEEP double measure(const Shape &shape, double x) { return shape.area(x); }
KEEP double sweep(const Grid &grid, double x) { return walk(x, grid.side()); }
KEEP void polish(double &x) { x = walk(x, 30); }
}
using namespace kernels;
extern "C" double in_template(double x) { return shared(reduce(x)); }
extern "C" double virtual_method(double x) { return shared(measure(Circle(), x)); }
extern "C" double inlined_method(double x) { return shared(sweep(Grid(), x)); }
extern "C" double std_thread(double x) {
    std::thread([&] { polish(x); }).join();
    return shared(x);
}
""",
}


def _longer(file: str, old: str, guilty: str) -> Plant:
    return Plant(file, old, old.replace("30", "40"), guilty)


# By the name of the call that each slows.
PLANTS = {
    "static_helper": _longer("plain.c", "tidy(double x) { return walk(x, 30)", "tidy"),
    "inlined_header": _longer("steps.h", "walk(x, 30)", "filter"),
    "constant_table": _longer("plain.c", "{3, 30,", "iterate"),
    "dispatch": Plant("plain.c", "quick_kernel, quick_kernel}", "generic_kernel, quick_kernel}", "generic_kernel"),
    "worker_thread": _longer("plain.c", "*)x, 30)", "grind"),
    "float_literal": _longer("plain.c", "30000.5", "converge"),
    "in_template": _longer("classes.cpp", "reduce(T x) { return walk(x, 30)", "kernels::reduce<double>"),
    "virtual_method": _longer("classes.cpp", "override { return walk(x, 30)", "kernels::Circle::area"),
    "inlined_method": _longer("shapes.hpp", "return 30", "kernels::sweep"),
    "std_thread": _longer("classes.cpp", "x = walk(x, 30)", "kernels::polish"),
}
CALLS = (*PLANTS, "untouched")
FILES["module.c"] = "\n".join(
    [
        "#include <Python.h>",
        "#define CALL(f) double f(double); \\",
        "  static PyObject *call_##f(PyObject *self, PyObject *x) { return PyFloat_FromDouble(f(1)); }",
        *(f"CALL({name})" for name in CALLS),
        "static PyMethodDef methods[] = {",
        *(f'    {{"{name}", call_{name}, METH_NOARGS}},' for name in CALLS),
        "    {NULL}};",
        'static PyModuleDef module = {PyModuleDef_HEAD_INIT, "planted", NULL, -1, methods};',
        "PyMODINIT_FUNC PyInit_planted(void) { return PyModule_Create(&module); }\n",
    ]
)
SOURCES = [name for name in FILES if name.endswith((".c", ".cpp"))]
BENCHMARKS = "import planted\n" + "".join(f"def time_{name}(): planted.{name}()\n" for name in CALLS)


def write_sources(folder: Path, *plants: Plant) -> None:
    files = dict(FILES)
    for plant in plants:
        assert files[plant.file].count(plant.old) == 1
        files[plant.file] = files[plant.file].replace(plant.old, plant.new)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
