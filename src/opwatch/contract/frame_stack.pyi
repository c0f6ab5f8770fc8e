from benchmarks._contract.frame_stack import *
