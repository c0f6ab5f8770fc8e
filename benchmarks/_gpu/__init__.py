"""The GPU as a worker sees it: whether kernels run, why not, and how long they take on the device.

The clock, the devices and the driver also serve a user's own work, so they run on Python 3.8.
"""
