from benchmarks._contract.messages import *
