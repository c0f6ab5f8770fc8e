from benchmarks._contract.orphans import *
