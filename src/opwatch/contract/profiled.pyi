from benchmarks._contract.profiled import *
