"""asv has no stable Python API. These fail loudly when something that we hook or call has moved."""

import inspect
import pkgutil

import pytest

EXPECTED = {
    "asv.util:write_json": "path data api_version compact",
    "asv.environment:get_environments": "conf env_specifiers verbose",
    "asv.environment:_parse_matrix_entries": "entries",
    "asv.commands.compare:get_environments": "conf env_specifiers verbose",
    "asv.benchmarks:Benchmarks.discover": "conf repo environments commit_hash regex check",
    "asv.commands.run:Run.run_from_conf_args": "conf args kwargs",
    "asv.commands.continuous:Continuous.run_from_conf_args": "conf args kwargs",
    "asv.commands.publish:Publish.run": "conf range_spec pull",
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
    "asv_runner.discovery:get_benchmark_from_name": "root name extra_params",
    "asv_runner.benchmarks._base:Benchmark._build_params": "self",
    "asv_runner.benchmarks.time:TimeBenchmark._load_vars": "self",
    "asv_runner.benchmarks.time:TimeBenchmark._get_timer": "self param",
}


def parameters(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_hooked_name_is_where_it_was(name):
    assert parameters(pkgutil.resolve_name(name)) == EXPECTED[name].split()


@pytest.mark.parametrize("command", ["run", "find"])
def test_our_runner_takes_what_asvs_takes(command):
    ours = pkgutil.resolve_name("opwatch.plugin.operator_suite:OperatorSuite.run_benchmarks")
    assert parameters(ours)[1:] == parameters(pkgutil.resolve_name(f"asv.commands.{command}:run_benchmarks"))
