from benchmarks._contract.requests import *
