from benchmarks._contract.facts import *
