from benchmarks._contract.text_enum import *
