from benchmarks._contract.gpu_fault import *
