from benchmarks._contract.own_work import *
