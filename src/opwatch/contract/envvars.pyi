from benchmarks._contract.envvars import *
