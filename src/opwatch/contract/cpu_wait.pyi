from benchmarks._contract.cpu_wait import *
