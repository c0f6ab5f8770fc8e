"""asv has no stable Python API. These fail loudly when something that we hook or call has moved."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import asv
import asv_runner
import pytest
from asv.graph import Graph, GraphSet

from opwatch import asv_compat

EXPECTED = {
    "asv.util:write_json": "path data api_version compact",
    "asv.util:which": "filename paths",
    "asv.environment:get_environments": "conf env_specifiers verbose",
    "asv.environment:_parse_matrix_entries": "entries",
    "asv.environment:Environment._build_project": "self repo commit_hash build_dir",
    "asv.commands.compare:get_environments": "conf env_specifiers verbose",
    "asv.commands.asv_profiling:get_environments": "conf env_specifiers verbose",
    "asv.benchmarks:Benchmarks.discover": "conf repo environments commit_hash regex check",
    "asv.commands.run:get_existing_hashes": "results",
    "asv.commands.run:Run.run_from_conf_args": "conf args kwargs",
    "asv.commands.continuous:Continuous.run_from_conf_args": "conf args kwargs",
    "asv.commands.publish:Publish.run": "conf range_spec pull",
    "asv.commands.publish:get_repo": "conf",
    "asv.commands.publish:GraphSet": "",
    "asv.commands.publish:iter_results": "results",
    "asv.plugins.regressions:iter_results": "results",
    "asv.benchmarks:Benchmarks.load": "conf regex",
    "asv.graph:Graph": "benchmark_name params",
    "asv.graph:Graph.get_steps": "self",
    "asv.graph:Graph.save": "self html_dir",
    "asv.graph:GraphSet.get_graph": "self benchmark_name params",
    "asv.graph:GraphSet.detect_steps": "self pool dots",
    "asv.graph:GraphSet.get_summary_graphs": "self dots",
    "asv.step_detect:detect_steps": "y w",
    "asv.results:iter_results_paths": "results",
    "asv.util:get_multiprocessing_pool": "parallel",
    "asv.plugins.github:GithubPages.run": "conf no_push rewrite",
    "asv.plugins.github:Publish.run": "conf range_spec pull",
    "asv.results:Results.load": "path machine_name",
    "asv.results:Results.load_data": "self result_dir",
    "asv.runner:log_benchmark_result": "results benchmark show_stderr",
    "asv.runner:_combine_profile_data": "datasets",
    "asv.results:Results.add_result": (
        "self benchmark result started_at duration record_samples append_samples selected_idx"
    ),
    "asv_runner.discovery:disc_modules": "module_name ignore_import_errors",
    "asv_runner.discovery:disc_benchmarks": "root ignore_import_errors",
    "asv_runner.discovery:_get_benchmark": "attr_name module klass func",
    "asv_runner.discovery:get_benchmark_from_name": "root name extra_params",
    "asv_runner.benchmarks._base:code_fingerprint": "code",
    "asv_runner.benchmarks._base:Benchmark._build_params": "self",
    "asv_runner.benchmarks.time:TimeBenchmark._load_vars": "self",
    "asv_runner.benchmarks.time:TimeBenchmark._get_timer": "self param",
}


def parameters(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_hooked_name_is_where_it_was(name):
    assert parameters(pkgutil.resolve_name(name)) == EXPECTED[name].split()


def test_graphs_keep_their_state_where_ours_put_it():
    assert vars(GraphSet()).keys() == {"_graphs", "_groups"}
    assert {"_steps", "data_points", "data_weights", "n_series", "scalar_series"} <= vars(Graph("name", {})).keys()


@pytest.mark.parametrize("command", ["run", "find"])
def test_our_runner_takes_what_asvs_takes(command):
    ours = pkgutil.resolve_name("opwatch.plugin.operator_suite:OperatorSuite.run_benchmarks")
    assert parameters(ours)[1:] == parameters(pkgutil.resolve_name(f"asv.commands.{command}:run_benchmarks"))


def private_names(source):
    """Every attribute or imported name with one leading underscore, unless the file itself defines it."""
    nodes = list(ast.walk(ast.parse(source)))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {alias.name for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}
    used |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    own = {node.attr for node in nodes if isinstance(node, ast.Attribute) and is_assigned_on_self(node)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    return {name for name in used - own if re.fullmatch(r"_[a-z]\w*", name)}


def is_assigned_on_self(node):
    return isinstance(node.ctx, ast.Store) and getattr(node.value, "id", None) == "self"


def test_every_private_name_that_we_use_is_still_in_asv():
    sources = (path for package in (asv, asv_runner) for path in Path(package.__path__[0]).rglob("*.py"))
    in_asv = {word for path in sources for word in re.findall(r"\b_[a-z]\w*", path.read_text("utf-8"))}
    ours = {name for path in Path(asv_compat.__path__[0]).glob("*.py") for name in private_names(path.read_text())}
    assert {"_global_env_vars", "_skip_tuples", "_benchmark_version", "_groups"} <= ours
    assert ours - in_asv == set()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("get_environments", "asv.environment:get_environments"), ("discover", "asv.benchmarks:Benchmarks.discover")],
)
def test_a_replacement_takes_what_it_replaces_takes(ours, theirs):
    replacement = pkgutil.resolve_name(f"opwatch.plugin.operator_suite:OperatorSuite.{ours}")
    assert parameters(replacement)[1:] == parameters(pkgutil.resolve_name(theirs))
