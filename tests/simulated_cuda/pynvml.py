"""A stand-in for nvidia-ml-py. A test changes `device`, or gives it functions that are called for each reading."""

import os
from types import SimpleNamespace

NVML_CLOCK_SM, NVML_CLOCK_MEM = 1, 2
NVML_ERROR_NOT_SUPPORTED, NVML_ERROR_NOT_FOUND = 3, 6
nvmlClocksEventReasonSwPowerCap, nvmlClocksEventReasonHwSlowdown = 0x4, 0x8
nvmlClocksEventReasonSwThermalSlowdown, nvmlClocksEventReasonHwThermalSlowdown = 0x20, 0x40
nvmlClocksEventReasonHwPowerBrakeSlowdown = 0x80
# For a test through the command line: the first so many readings find the device too hot.
_heat = iter([nvmlClocksEventReasonHwThermalSlowdown] * int(os.environ.get("SIMULATED_HOT_READINGS", "0")))
device = SimpleNamespace(sm_mhz=lambda: 1500, reasons=lambda: next(_heat, 0), processes=lambda: [], busy=lambda: [])


class NVMLError(Exception):
    def __init__(self, value):
        self.value = value


def nvmlInit():
    pass


def nvmlShutdown():
    pass


def nvmlSystemGetDriverVersion():
    return "0.0"


def nvmlSystemGetCudaDriverVersion_v2():
    return 13000


def nvmlDeviceGetName(handle):
    return "Simulated GPU"


def nvmlDeviceGetCudaComputeCapability(handle):
    return 9, 0


def nvmlDeviceGetComputeMode(handle):
    return 0


def nvmlDeviceGetHandleByPciBusId(pciBusId):
    return device


def nvmlDeviceGetCount():
    return 1


def nvmlDeviceGetHandleByIndex(index):
    return device


def nvmlDeviceGetMaxMigDeviceCount(device):
    return 0


def nvmlDeviceGetClockInfo(handle, type):
    return handle.sm_mhz() if type == NVML_CLOCK_SM else 2600


def nvmlDeviceGetCurrentClocksEventReasons(handle):
    return handle.reasons()


def nvmlDeviceGetComputeRunningProcesses(handle):
    return [SimpleNamespace(pid=pid) for pid in handle.processes()]


def nvmlDeviceGetProcessUtilization(handle, timeStamp):
    if not (busy := handle.busy()):
        raise NVMLError(NVML_ERROR_NOT_FOUND)
    return [SimpleNamespace(pid=pid, smUtil=40) for pid in busy]
