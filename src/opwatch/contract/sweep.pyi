from benchmarks._contract.sweep import *
